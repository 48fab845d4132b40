"""Which objects must stay one object when several variables hold them."""

from __future__ import annotations

import enum
import functools
import pickle
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jupyter_hangwatch.model.exact_types import is_a

_STATELESS = (type, types.ModuleType, types.BuiltinFunctionType, enum.Enum, pickle.PickleBuffer)
_FUNCTIONS = (types.FunctionType, functools._lru_cache_wrapper)


def has_identity(value: Any) -> bool:
    """Whether it matters that two variables hold this very object, as a model and its optimiser hold tensors."""
    kind = type(value)
    if issubclass(kind, _FUNCTIONS):
        return bool(value.__module__ == "__main__" or getattr(value, "__closure__", None))
    if issubclass(kind, _STATELESS):
        return False
    if issubclass(kind, (tuple, frozenset, str, bytes)) and kind.__hash__ is not None:
        return not issubclass(kind, (str, bytes)) and any(map(has_identity, value))
    by_identity = getattr(kind.__hash__, "__qualname__", "") in ("object.__hash__", "Tensor.__hash__")
    return kind.__hash__ is None or by_identity or kind.__module__ == "__main__"


def holds_state(value: Any) -> bool:
    """Of an object with identity: whether a change made through one holder would have to reach the others."""
    kind = type(value)
    if kind in (tuple, frozenset):
        return any(has_identity(part) and holds_state(part) for part in value)
    if issubclass(kind, _FUNCTIONS):
        return bool(getattr(value, "__closure__", None))
    return not (is_a(value, "logging", "Logger") or is_a(value, "pandas", "Index"))


def with_several_holders(parts: list[Any], ours: int) -> Iterator[Any]:
    """Empties the list, which has each holder before what it holds. `ours` counts our other references to each."""
    parts.append([[]])
    parts.append(parts[-1][0])
    part = parts.pop()
    one_holder = sys.getrefcount(part) + ours  # It is measured, because it depends on Python's version.
    parts.pop()
    parts.reverse()
    while parts:
        part = parts.pop()
        if sys.getrefcount(part) > one_holder:
            yield part


def connected(names: Iterable[str], ties: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """The variables that share with one of `names`, directly or through others. Each is given with that one."""
    neighbours: dict[str, list[str]] = {}
    for name, others in ties.items():
        for other in others:
            neighbours.setdefault(name, []).append(other)
            neighbours.setdefault(other, []).append(name)
    origins = {name: name for name in names}
    pending = list(origins)
    for name in pending:
        for other in neighbours.get(name, ()):
            if other not in origins:
                origins[other] = origins[name]
                pending.append(other)
    return {name: origin for name, origin in origins.items() if name != origin}
