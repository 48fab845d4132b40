"""Real frames, for code that runs on the program's own thread or in a forked copy, where holding them does no harm."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType

from jupyter_hangwatch.agent.lines import runs_cell


def is_in_cell() -> bool:
    """Whether a cell has called the caller. Every cell pays for this three times, so it makes no call for a frame."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not (frame.f_code.co_name == "run_code" and runs_cell(frame.f_code)):
        frame = frame.f_back
    return frame is not None


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
