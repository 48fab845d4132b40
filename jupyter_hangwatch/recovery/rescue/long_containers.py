"""Pickles a long list or dict a piece at a time, each in a fork that ends with its piece.

Pickling writes to every object's count of references, so a copy of the kernel comes to own every page that it saves. It
also keeps a table of all those objects. A fork for each piece gives both back as it goes.
"""

from __future__ import annotations

import ctypes
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

from jupyter_hangwatch.platforms import this_process

LONG = 100_000  # Items.
_MOST_PIECES, _SHORTEST_PIECE = 32, 10_000
_SILENCE = 15  # Seconds.
_BLOCK = 1 << 20


class Pickled(NamedTuple):
    blocks: Iterator[bytes]
    shares_with: list[str]


class _Spool:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: Any) -> None:
        this_process.end_unless_renewed(_SILENCE)
        self._file.write(data)


def pickle_in_pieces(
    container: Any, dump: Callable[[list[Any], Any], list[str]], on_step: Callable[[], None]
) -> list[Pickled | list[Any]]:
    """A piece that cannot stand alone is returned as it is: a list's items, or a dict's keys and values in turn.

    `dump` writes a piece to a file and empties it, and returns the variables that it shares with. Or else it raises.
    """
    step = max(_SHORTEST_PIECE, -(-len(container) // _MOST_PIECES))
    starts = range(0, len(container), step)
    spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    pieces: list[Pickled | list[Any]] = []
    status = 0
    for start in starts:
        end = None if start == starts[-1] else start + step

        def work(start: int = start, end: int | None = end) -> None:
            this_process.end_unless_renewed(_SILENCE)
            with open(spool.fileno(), "wb", closefd=False) as file:
                trailer = json.dumps(dump(_items(container, start, end), _Spool(file))).encode()
                file.write(trailer + len(trailer).to_bytes(4, "big"))

        on_step()
        first = spool.seek(0, os.SEEK_END)
        # After a crash or a hang, the rest is left to the copy, so that the watcher learns of it.
        if status >= 0 and (status := this_process.run_in_fork(work, on_step)) == 0:
            last = spool.seek(-4, os.SEEK_END)
            length = int.from_bytes(spool.read(4), "big")
            spool.seek(last - length)
            pieces.append(Pickled(_blocks(spool, first, last - length), json.loads(spool.read(length))))
        else:
            pieces.append(_items(container, start, end))
    return pieces


def _blocks(spool: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    for place in range(start, end, _BLOCK):
        spool.seek(place)
        yield spool.read(min(_BLOCK, end - place))


def _items(container: Any, start: int, end: int | None) -> list[Any]:
    if type(container) is list:
        return container[start:end]
    # An iterator would touch every item on its way to the start. These positions count deleted entries too.
    take = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyDict_Next", ctypes.pythonapi))
    position, key, value = ctypes.c_ssize_t(start), ctypes.py_object(), ctypes.py_object()
    addresses = tuple(map(ctypes.addressof, (position, key, value)))
    items: list[Any] = []
    while take(container, *addresses) and (end is None or position.value <= end):
        items += key.value, value.value
    return items
