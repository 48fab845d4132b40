"""What a task is waiting for. Call these only on the thread of its event loop, where no task can move meanwhile."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Iterator
from types import FrameType
from typing import Any

from jupyter_hangwatch.agent.lines import file_of

_MOST_FOLLOWED = 64  # Tasks. A force stop traces every frame of the chain, again after each time that it raises.


def futures_below(task: asyncio.Future[Any]) -> set[asyncio.Future[Any]]:
    """Those that it waits for, directly or through `gather`, and so on down."""
    found: set[asyncio.Future[Any]] = set()
    pending = [task]
    while pending:
        each = pending.pop()
        below = {getattr(each, "_fut_waiter", None), *getattr(each, "_children", ())}
        pending += (new := [future for future in below if future is not None and future not in found])
        found.update(new)
    return found


def suspended_frames(task: asyncio.Task[Any]) -> Iterator[FrameType]:
    """Outermost first, and on into the task that this one waits for."""
    followed: set[asyncio.Task[Any]] = set()
    others = _users_tasks(task.get_loop())
    current: asyncio.Task[Any] | None = task
    while current and len(followed) < _MOST_FOLLOWED and not getattr(current.get_coro(), "cr_running", True):
        followed.add(current)
        coroutine: Any = current.get_coro()
        in_asyncio = False
        while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
            yield frame
            in_asyncio = "/asyncio/task" in file_of(frame.f_code) and frame.f_code.co_name != "sleep"
            coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
        waiter = getattr(current, "_fut_waiter", None)
        # `gather` keeps its children. `wait` and a task group wait on a bare future, so any other task may be theirs.
        candidates = itertools.chain(getattr(waiter, "_children", [waiter]), others if in_asyncio else ())
        tasks = (each for each in candidates if isinstance(each, asyncio.Task))
        current = next((each for each in tasks if not each.done() and each not in followed), None)


def _users_tasks(loop: asyncio.AbstractEventLoop) -> Iterator[asyncio.Task[Any]]:
    for task in sorted(asyncio.all_tasks(loop), key=lambda task: task.get_name()):
        code = getattr(task.get_coro(), "cr_code", None)
        if not (code and "/ipykernel/" in file_of(code)):
            yield task
