"""Real frames, for code that runs on the program's own thread or in a forked copy, where holding them does no harm."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from jupyter_hangwatch.agent.lines import file_of, runs_cell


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


def coroutine_chain(task: asyncio.Task[Any] | None) -> Iterator[FrameType]:
    """Outermost first, and on into the task that this one waits for."""
    followed = set()
    while task and not task.done() and task not in followed and not getattr(task.get_coro(), "cr_running", True):
        followed.add(task)
        coroutine: Any = task.get_coro()
        in_asyncio = False
        while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
            yield frame
            in_asyncio = "/asyncio/task" in file_of(frame.f_code) and frame.f_code.co_name != "sleep"
            coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
        waiter = getattr(task, "_fut_waiter", None)
        # `gather` keeps its children. `wait` and a task group wait on a bare future, so any other task may be theirs.
        others = filter(_is_users_task, asyncio.all_tasks(task.get_loop()) - followed) if in_asyncio else ()
        candidates = [*getattr(waiter, "_children", [waiter]), *sorted(others, key=lambda other: other.get_name())]
        task = next((each for each in candidates if isinstance(each, asyncio.Task) and not each.done()), None)


def awaited_tasks(task: asyncio.Future[Any]) -> list[asyncio.Future[Any]]:
    """What a task waits for, directly or through `gather`, and so on down."""
    found = [task]
    for each in found:
        below = [getattr(each, "_fut_waiter", None), *getattr(each, "_children", ())]
        found += [future for future in below if future is not None and future not in found]
    return found[1:]


def _is_users_task(task: asyncio.Task[Any]) -> bool:
    code = getattr(task.get_coro(), "cr_code", None)
    return not (code and "/ipykernel/" in file_of(code))
