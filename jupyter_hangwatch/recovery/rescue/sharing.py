"""Which objects must stay one object when several variables hold them."""

from __future__ import annotations

import enum
import functools
import itertools
import pickle
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from jupyter_hangwatch.model.exact_types import is_a
from jupyter_hangwatch.recovery.rescue import arrays

_STATELESS = (type, types.ModuleType, types.BuiltinFunctionType, enum.Enum, slice, pickle.PickleBuffer)
_MOST_OF_ONE = 1000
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


class Incidental:
    """What a library shares among its objects of its own accord. It does not tie one variable to another."""

    def __init__(self) -> None:
        self.ids: set[int] = set()
        self._is_pandas: dict[int, bool] = {}  # By the id of each class that has been met.

    def note(self, value: Any) -> None:
        kind = type(value)
        if id(kind) not in self._is_pandas:
            self._is_pandas[id(kind)] = is_a(value, "pandas", "NDFrame", "Index")
            for base in (base for base in kind.__mro__ if base.__module__ != "__main__"):
                self.ids.update(map(id, vars(base).values()))  # Such as a default, or a marker for no value.
                self.ids.update(map(id, list(getattr(sys.modules.get(base.__module__), "__dict__", {}).values())))
        if self._is_pandas[id(kind)]:  # A frame that was derived from another shares with it only until one changes.
            for part in itertools.islice(arrays.reachable([value], _MOST_OF_ONE), 1, None):
                self.ids.add(id(part))
                self.ids.update([id(arrays.root_of(part))] if arrays.is_array(part) else [])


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


def groups(ties: Mapping[str, Iterable[str]]) -> list[list[str]]:
    """The variables that share state, directly or through others. `ties` gives each with the earlier ones."""
    group_of = {name: [name] for name in ties}
    for name, others in ties.items():
        for other in others:
            if other in group_of and (joining := group_of[name]) is not (group := group_of[other]):
                group += joining
                group_of.update(dict.fromkeys(joining, group))
    return list({id(group): group for group in group_of.values() if len(group) > 1}.values())
