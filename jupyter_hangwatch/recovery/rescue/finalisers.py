"""Keeps a restore from running finalisers, which may delete a file or write old state over a newer one."""

from __future__ import annotations

import ctypes
import types
import weakref
from collections.abc import Collection
from typing import Any

from jupyter_hangwatch.recovery.rescue import arrays, leftovers

REMARK = "a restored object's `__del__` will not run"
_finalise = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_CallFinalizer", ctypes.pythonapi))
_replaced: dict[int, Any] = {}


def defining_class(value: Any) -> Any:
    """The class whose `__del__` it has, if that is written in Python. A widget is made anew, so it keeps its own."""
    for base in type.__getattribute__(type(value), "__mro__"):
        if "__del__" in vars(base):
            is_python = type(vars(base)["__del__"]) is types.FunctionType
            return base if is_python and not leftovers.belongs_to_process(value) else None
    return None


def disable(values: Collection[Any]) -> None:
    """Python finalises an object only once. So that is done now, with a `__del__` that passes over this object."""
    examples = {id(type(value)): value for value in values}
    owners = {key: owner for key, example in examples.items() if (owner := defining_class(example)) is not None}
    for value in values if owners else ():
        if (owner := owners.get(id(type(value)))) is not None:
            _finalise_idly(value, owner)


def _finalise_idly(value: Any, owner: Any) -> None:
    real, spared = vars(owner)["__del__"], id(value)
    owner.__del__ = lambda other: id(other) == spared or real(other)
    try:
        _finalise(ctypes.py_object(value))
    finally:
        owner.__del__ = real


def postpone(replaced: Collection[Any], remaining: Collection[Any]) -> None:
    """What has a finaliser, and has lost its last name to a restore, lives until the kernel ends."""
    found = {id(part): part for part in arrays.reachable(replaced, arrays.MOST_OF_ONE) if _may_delete(part)}
    for part in arrays.reachable(remaining, arrays.MOST_OF_ONE) if found else ():
        found.pop(id(part), None)
    _replaced.update(found)


def _may_delete(value: Any) -> bool:
    if defining_class(value) is not None:  # What buffers its writes must close now. Later, they would be out of date.
        return not hasattr(type(value), "sync") and not hasattr(type(value), "flush")
    references = weakref.getweakrefs(value)
    return any(type(ref) is weakref.ref and type(ref.__callback__) is weakref.finalize for ref in references)
