"""What stands in a restored value for a part that could not be saved or loaded."""

from __future__ import annotations

import collections
import contextlib
import gc
import types
from collections.abc import Collection, Iterator
from typing import Any

_MOST_VISITED, _MOST_PLACES = 2_000_000, 20


class Missing:
    def __init__(self, what: str, why: str, is_leftover: bool = False) -> None:
        self.what, self.why, self.is_leftover = what, why, is_leftover

    def __repr__(self) -> str:
        return f"<missing {self.what}: {self.why}>"


def places_in(name: str, value: object, own: Collection[Missing], namespace: object) -> dict[str, str]:
    """The placeholders that matter, such as "results[17]", each with its reason.

    Only its `own` count. A widget or a logger leads to the live kernel, and from there to every other variable.
    """
    found: dict[str, str] = {}
    pending, seen = collections.deque([(name, value)]), {id(namespace)}
    while own and pending and len(seen) < _MOST_VISITED and len(found) < _MOST_PLACES:
        place, value = pending.popleft()
        if type(value) is Missing:
            found |= {place: value.why} if value in own else {}
        elif id(value) not in seen:
            seen.add(id(value))
            pending += ((place + step, part) for step, part in _parts(value) if gc.is_tracked(part))
    return found


def _parts(value: Any) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, dict):
        for key, part in dict.items(value):
            yield f"[{repr(key)[:40] if type(key) in (str, int, float, tuple) else '…'}]", part
            yield " (a key)", key
    elif issubclass(kind, (list, tuple, collections.deque)):
        yield from ((f"[{index}]", part) for index, part in enumerate(value))
    elif issubclass(kind, (set, frozenset)):
        yield from ((" (a member)", part) for part in value)
    if not issubclass(kind, (type, types.ModuleType)):
        with contextlib.suppress(AttributeError):
            yield from ((f".{key}", part) for key, part in object.__getattribute__(value, "__dict__").items())
