"""Keeps Python's cycle collector off our thread.

It runs on whichever thread allocates when it is due, and so do the finalizers of the program's garbage. Those of Tk
and Qt crash on any thread but their own. So its threshold is raised for the milliseconds in which our thread is awake.
`gc.disable` would not do, because programs switch that off and on themselves.
"""

from __future__ import annotations

import gc
import os

_ROOM = 50_021  # Objects. An answer about a thousand threads needs a third of that. No program would choose it.
_HIGHEST = 2**31 - _ROOM
_usual: dict[int, int] = {}  # For each raised value. A program may save one, and put it back much later.


def postpone() -> None:
    """Neither this nor `resume` allocates anything that the collector counts."""
    threshold = gc.get_threshold()[0]
    if 0 < threshold < _HIGHEST and threshold not in _usual:  # Zero means that the program wants no collections.
        _usual[threshold + _ROOM] = threshold
        gc.set_threshold(threshold + _ROOM)


def resume() -> None:
    if usual := _usual.get(gc.get_threshold()[0]):  # Otherwise the program has set its own meanwhile.
        gc.set_threshold(usual)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=resume)
