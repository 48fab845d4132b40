"""What only the inside of the kernel knows. This runs none of the user's code, and keeps none of their objects alive.

The answers have the shape of `model.evidence.Inside`. That is not imported here, because it would slow the load.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import functools
import itertools
import multiprocessing.process
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from jupyter_hangwatch.agent import distributed, thread_deaths
from jupyter_hangwatch.agent.lines import file_of, line_of
from jupyter_hangwatch.agent.threads import unlisted_threads
from jupyter_hangwatch.model.messages import Answer, Question
from jupyter_hangwatch.model.words import function_name
from jupyter_hangwatch.platforms import this_process
from jupyter_hangwatch.platforms.this_process import clock

_INTERNAL_PACKAGES = {"ipykernel", "IPython", "debugpy", "_pydevd_bundle", "pydevd", "jupyter_hangwatch"}
_MOST_READ_THREADS = 6
_COLLECTIONS = (list, tuple, dict, set, frozenset, str, bytes, range)
_exits: collections.deque[dict[str, Any]] = collections.deque(maxlen=8)


class _Children(set[Any]):
    """Replaces multiprocessing's set of live children, in order to note how a worker died. A pool discards that."""

    def discard(self, process: Any) -> None:
        with contextlib.suppress(Exception):
            if process in self and (code := process._popen.returncode):
                _exits.append({"at": clock(), "name": process.name, "pid": process.pid, "code": code})
        super().discard(process)


def remember_worker_exits() -> None:
    children = getattr(multiprocessing.process, "_children", None)
    if type(children) is set:
        multiprocessing.process._children = _Children(children)  # type: ignore[attr-defined]


def threads() -> list[dict[str, Any]]:
    return [*map(dict, unlisted_threads)] + [
        {"tid": thread.native_id, "ident": thread.ident, "name": thread.name, "plumbing": _is_internal(thread)}
        for thread in threading.enumerate()
        if thread.native_id and thread.ident
    ]


def _is_internal(thread: threading.Thread) -> bool:
    if type(thread).__module__ == "zmq.utils.garbage":  # pyzmq starts it when a large output is first sent.
        return True
    owners = (type(thread), getattr(thread, "_target", None), getattr(thread, "function", None))  # A timer's function.
    return any(str(getattr(owner, "__module__", "")).partition(".")[0] in _INTERNAL_PACKAGES for owner in owners)


def answer(
    question: Question, namespace: dict[str, Any], task: asyncio.Task[Any] | None, run: int, is_kernel: bool = True
) -> Answer:
    innermost = sys._current_frames()
    known = threads()
    for thread in known:
        joined = _self_in(innermost.get(thread["ident"]), "/threading.py", ("join",))
        thread["joining"] = getattr(joined, "native_id", None)
        thread["has_timeout"] = _has_timeout(innermost.get(thread["ident"]))
    cell = innermost.get(threading.main_thread().ident or 0)
    chain = list(coroutine_chain(task))
    tasks = filter(_is_users_task, asyncio.all_tasks(task.get_loop()) - {task}) if task else ()
    inside = {
        "threads": known,
        "awaiting": [_describe(frame) for frame in reversed(chain)],
        "other_tasks": sum(getattr(other.get_coro(), "cr_frame", None) not in chain for other in tasks),
        "loop_blocked": _blocks_own_loop(cell, task),
        "lock_file": _lock_file(cell),
        "sized": [name for name in question.names if _is_sized(namespace.get(name))],
        "exits": [*_exits, *_unreaped_exits()],
        "dead_threads": list(thread_deaths.deaths),
        "cluster": distributed.cluster(chain or list(outward(cell))),
        "collective": distributed.last_collective(outward(cell)) if question.is_blocked else None,
    }
    values = None
    if question.expressions is not None:
        with contextlib.suppress(Exception):  # The stacks are still worth having.
            values = _value_reader(run).read(question, _users_stacks(known, innermost, chain, is_kernel), namespace)
    frames = (frame for top in innermost.values() for frame in outward(top))
    if (most := question.most_frames) is not None and any(itertools.islice(frames, most, None)):
        return Answer(inside, None, values)
    stacks = [
        {"tid": t["tid"], "name": t["name"], "frames": [_describe(f) for f in outward(innermost.get(t["ident"]))]}
        for t in known
    ]
    return Answer(inside, stacks, values)


@functools.lru_cache(maxsize=1)
def _value_reader(run: int) -> Any:
    from jupyter_hangwatch.agent.values.reader import ValueReader  # Most kernels never run a long cell.

    return ValueReader()


def _users_stacks(
    known: list[dict[str, Any]], innermost: dict[int, FrameType], awaiting: list[FrameType], is_kernel: bool
) -> dict[tuple[int, int], list[FrameType]]:
    """The frames of the cell's thread, and then of the user's other threads. The outermost frame comes first."""
    stacks = {}
    for thread in [thread for thread in known if not thread["plumbing"]][:_MOST_READ_THREADS]:
        frames = list(outward(innermost.get(thread["ident"])))[::-1]
        if thread["ident"] == threading.main_thread().ident:
            frames = awaiting or frames
            if is_kernel:
                frames = list(itertools.dropwhile(lambda frame: not runs_cell(frame), frames))[1:]
        stacks[thread["tid"], thread["ident"]] = frames
    return stacks


def runs_cell(frame: FrameType) -> bool:
    """IPython's frame, from which each statement of a cell is called."""
    return frame.f_code.co_name == "run_code" and frame.f_code.co_filename.endswith("interactiveshell.py")


def is_in_cell() -> bool:
    """Whether a cell has called the caller. Every cell pays for this three times, so it makes no call for a frame."""
    frame: FrameType | None = sys._getframe(1)
    while frame and not (frame.f_code.co_name == "run_code" and runs_cell(frame)):
        frame = frame.f_back
    return frame is not None


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _describe(frame: FrameType) -> dict[str, Any]:
    name = function_name(getattr(frame.f_code, "co_qualname", frame.f_code.co_name))
    return {"name": name, "file": file_of(frame.f_code), "line": line_of(frame)}


def _has_timeout(frame: FrameType | None) -> bool:
    is_waiting = frame and file_of(frame.f_code).endswith("/threading.py") and "timeout" in frame.f_code.co_varnames
    timeout = frame.f_locals.get("timeout") if frame and is_waiting else 0
    return timeout is not None and not (type(timeout) is int and timeout == -1)


def _self_in(frame: FrameType | None, file: str, names: Iterable[str]) -> Any:
    """`self` in a library's waiting method. The user's frames are never asked: `f_locals` would pin their variables."""
    for each in outward(frame):
        if file in file_of(each.f_code) and each.f_code.co_name in names:
            return each.f_locals.get("self")
    return None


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


def _blocks_own_loop(cell: FrameType | None, task: asyncio.Task[Any] | None) -> bool:
    """Whether the future that the cell waits for is to be resolved by a callback queued on the cell's own loop."""
    future = _self_in(cell, "/concurrent/futures/_base.py", ("result", "exception"))
    for handle in list(getattr(task.get_loop(), "_ready", ())) if task and future else ():
        callback = getattr(handle, "_callback", None)
        if getattr(callback, "__qualname__", "").startswith("run_coroutine_threadsafe"):
            with contextlib.suppress(ValueError):
                if any(variable.cell_contents is future for variable in getattr(callback, "__closure__", ())):
                    return True
    return False


def _lock_file(cell: FrameType | None) -> str | None:
    libraries = {"/filelock/": "lock_file", "/file_baton.py": "lock_file_path", "/portalocker/": "filename"}
    for file, attribute in {**libraries, "/fasteners/": "path"}.items():
        path = getattr(_self_in(cell, file, ("acquire", "wait")), attribute, None)
        if isinstance(path, (str, bytes, os.PathLike)):
            return os.path.abspath(os.fsdecode(path))
    return None


def _is_sized(value: object) -> bool:
    kind = type(value)
    return kind in _COLLECTIONS or (kind.__module__.startswith(("numpy", "pandas")) and hasattr(kind, "__len__"))


def _unreaped_exits() -> Iterator[dict[str, Any]]:
    """Workers that have died without anyone noticing."""
    for process in list(getattr(multiprocessing.process, "_children", ())):
        with contextlib.suppress(OSError, ValueError, TypeError):
            if code := this_process.uncollected_exit_code(process.pid):
                yield {"at": 0.0, "name": process.name, "pid": process.pid, "code": code}
