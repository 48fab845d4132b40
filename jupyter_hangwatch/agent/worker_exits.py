"""Remembers how multiprocessing's workers have died. A pool discards that."""

from __future__ import annotations

import collections
import contextlib
import multiprocessing.process
from collections.abc import Iterator
from typing import Any

from jupyter_hangwatch.live import objects as live
from jupyter_hangwatch.live.paths import Path, UnreadableError, has_identity
from jupyter_hangwatch.platforms import this_process
from jupyter_hangwatch.platforms.this_process import clock

_exits: collections.deque[dict[str, Any]] = collections.deque(maxlen=8)


class _Children(set[Any]):
    """Replaces multiprocessing's set of live children."""

    def discard(self, process: Any) -> None:
        before = len(self)
        super().discard(process)
        with contextlib.suppress(Exception):
            if len(self) < before and (code := live.attribute(process, "_popen", "returncode")):
                _exits.append(_exit(process, live.attribute(process, "_popen", "pid"), code, clock()))


def remember() -> None:
    children = getattr(multiprocessing.process, "_children", None)
    if type(children) is set:
        multiprocessing.process._children = _Children(children)  # type: ignore[attr-defined]


def exits() -> list[dict[str, Any]]:
    """Each has the fields of an `evidence.WorkerExit`."""
    return [*_exits, *_unreaped()]


def _unreaped() -> Iterator[dict[str, Any]]:
    """Workers that have died without anyone noticing."""
    children = Path.over([vars(multiprocessing.process)]).call(dict.get, "_children").call(set.__iter__).flat()
    for of_a_kind in live.by_kind(children):
        for handles in live.by_kind(live.stored(of_a_kind, "_popen")):
            for handle, pid in live.table(handles, ["pid"]):
                with contextlib.suppress(OSError, ValueError, TypeError, UnreadableError):
                    if code := this_process.uncollected_exit_code(pid):
                        yield _exit(_owner(of_a_kind, handle), pid, code, 0.0)


def _owner(processes: live.Live, handle: int) -> Any:
    readable = processes.path.unless(live.computed(processes.kind, "_popen"))
    return live.find(readable.where(lambda p: has_identity(handle)(live.stored_in(p, "_popen"))))


def _exit(process: object, pid: int, code: int, at: float) -> dict[str, Any]:
    name = live.attribute_or(process, "_name")
    return {"at": at, "name": name if type(name) is str else "", "pid": pid, "code": code}
