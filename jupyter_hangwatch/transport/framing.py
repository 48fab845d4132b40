"""Messages that are named tuples, sent as one JSON array a line: the name of the class, and then its fields."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, Generic, TypeVar, get_args

M = TypeVar("M")
_encode = json.JSONEncoder(default=str, check_circular=False).encode


def pack(message: tuple[Any, ...], flatten: Callable[[Any], Any] = tuple) -> bytes:
    """Pass `msgspec.to_builtins` as `flatten` if the fields hold records."""
    return _encode([type(message).__name__, *flatten(message)]).encode() + b"\n"


def _construct(fields: list[Any], kind: Any) -> Any:
    return kind(*fields)


class Decoder(Generic[M]):
    def __init__(self, kinds: Any, build: Callable[[list[Any], Any], M] = _construct) -> None:
        """`kinds` is a message class or a union of them. Pass `msgspec.convert` as `build` to validate the fields."""
        self._kinds = {kind.__name__: kind for kind in get_args(kinds) or [kinds]}
        self._build = build
        self._partial = bytearray()

    @property
    def has_partial(self) -> bool:
        return bool(self._partial)

    def feed(self, data: bytes) -> list[M]:
        self._partial += data
        if b"\n" not in data:
            return []
        *lines, self._partial = self._partial.split(b"\n")
        decoded = []
        for line in lines:
            try:
                name, *fields = json.loads(line)
            except ValueError:  # An interrupt cut a write in two.
                continue
            decoded.append(self._build(fields, self._kinds[name]))
        return decoded
