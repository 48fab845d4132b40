"""Keeps Python's cycle collector off our thread.

It runs on whichever thread allocates when it is due, and so do the finalizers of the program's garbage. Those of Tk
and Qt crash on any thread but their own. So its threshold is raised for the milliseconds in which our thread is awake.
`gc.disable` would not do, because programs switch that off and on themselves.
"""

from __future__ import annotations

import gc
import os

_ROOM = 50_000  # Objects. An answer about a thousand threads needs a third of that.
_HIGHEST = 2**31 - _ROOM
_usual = _raised = 0


def postpone() -> None:
    """Neither this nor `resume` allocates anything that the collector counts."""
    global _usual, _raised
    threshold = gc.get_threshold()[0]
    # The program may have saved our value and put it back. Zero means that it wants no collections.
    if 0 < threshold < _HIGHEST and threshold != _raised:
        _usual, _raised = threshold, threshold + _ROOM
        gc.set_threshold(_raised)


def resume() -> None:
    if _raised and gc.get_threshold()[0] == _raised:  # Otherwise the program has set its own meanwhile.
        gc.set_threshold(_usual)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=resume)
