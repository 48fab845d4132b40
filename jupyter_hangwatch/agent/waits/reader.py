"""Takes one reading of the waits after another, each spread over as many questions as it needs.

The program goes on meanwhile. So a task counts only if its future is still pending when the reading ends, and the
watcher uses what was read of a thread only if that thread has not run since the reading began.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import time
import weakref
from collections.abc import Generator, Sequence
from typing import Any

from jupyter_hangwatch.agent.lines import described, file_of, runs_cell
from jupyter_hangwatch.agent.waits import blocked, event_loops, variables
from jupyter_hangwatch.agent.waits.futures import Futures, in_turns, pinned
from jupyter_hangwatch.live import objects as live
from jupyter_hangwatch.live.frames import Frame
from jupyter_hangwatch.live.paths import Path, UnreadableError
from jupyter_hangwatch.model.primitives import Awaited
from jupyter_hangwatch.platforms.this_process import clock

Json = dict[str, Any]
Steps = Generator[None, None, Any]
_MOST_THREADS, _MOST_TASKS, _MOST_FOLLOWED, _MOST_FRAMES = 128, 64, 8, 16
_TURN_SECONDS = 0.1  # The watcher does not wait much longer for an answer.
_LONGEST_REST, _REST_PER_WORK = 30.0, 100
# Whatever is being read can end or change, and a library's variables may not be the ones that we know.
_CHANGED = (UnreadableError, LookupError, TypeError, ValueError)


class WaitReader:
    """There is one for each run."""

    def __init__(self) -> None:
        self._latest: Json | None = None
        self._reading: Steps | None = None
        self._locks: dict[str, list[str]] = {}
        self._awaited: dict[int, tuple[Any, float]] = {}
        self._count, self._work, self._next_at = 0, 0.0, 0.0

    def news(self, known: float | None) -> Json | None:
        """`known` is the time of the reading that the watcher has."""
        if self._latest and self._latest["at"] != known:
            return self._latest
        return {"is_unfinished": True} if self._reading else None

    def go_on(
        self, threads: list[Json], stacks: dict[int, list[Frame]], task: int, locks: dict[str, list[str]]
    ) -> None:
        """`locks` has the expressions to work out, by "file:line"."""
        began, work = clock(), time.thread_time()
        self._locks.update(locks)
        if not self._reading and began < self._next_at:
            return
        reading = self._reading or _Reading(threads, stacks, task, self._locks, self._awaited).take()
        self._reading = None  # After an error the next reading starts afresh.
        try:
            while clock() - began < _TURN_SECONDS:
                next(reading)
        except StopIteration as end:
            self._latest, self._count = end.value, self._count + 1
            # The first readings follow each other closely, since each tells the watcher what to ask next.
            rest = (self._work + time.thread_time() - work) * min(self._count**3, _REST_PER_WORK)
            self._work, self._next_at = 0.0, clock() + min(rest, _LONGEST_REST)
        else:
            self._reading, self._work = reading, self._work + time.thread_time() - work


class _Reading:
    def __init__(
        self,
        threads: list[Json],
        stacks: dict[int, list[Frame]],
        task: int,
        locks: dict[str, list[str]],
        awaited: dict[int, tuple[Any, float]],
    ) -> None:
        """`awaited` has a weak reference to each task's future, and since when. It lasts from reading to reading."""
        self._at, self._cell, self._locks, self._awaited = clock(), task, locks, awaited
        self._stacks = {each["tid"]: stacks.get(each["ident"], []) for each in threads if not each["plumbing"]}
        self._tids = {each["ident"]: each["tid"] for each in threads}
        self._futures, self._some_tasks = Futures(), Path.over(())
        self._waiters: dict[int, Json] = {}
        self._named: dict[int, dict[int, str]] = {}
        self._owners: dict[int, int] = {}

    def take(self) -> Steps:
        groups: dict[object, list[int]] = {}
        for tid, frames in self._stacks.items():
            groups.setdefault(tuple((frame.code.co_name, frame.offset) for frame in frames), []).append(tid)
        ordered = list(in_turns(list(groups.values())))
        chosen = ordered[:_MOST_THREADS]
        self._futures.has_unread_workers = any(_is_worker(f) for t in ordered[_MOST_THREADS:] for f in self._stacks[t])
        for tid in chosen:
            self._note_roles(tid)
            yield
        listing = yield from event_loops.list_tasks(self._futures.loops)
        self._futures.tasks = set(listing.references)
        some = [listing.references[key] for key in itertools.islice(in_turns(list(listing.groups.values())), 64)]
        self._some_tasks = Path.over(some).call(weakref.ref.__call__).without(None)
        for tid in chosen:
            frames = _inside_cell(self._stacks[tid])
            wait = yield from self._wait_of_thread(frames)
            self._add(tid, frames, wait)
            yield
        yield from self._read_tasks(listing)
        awaited = {each["wait"].get("identity") for each in self._waiters.values() if each["wait"]}
        awaited |= {each["identities"][-1] for waiter in self._waiters.values() for each in waiter.get("locks", ())}
        waiters = [self._completed(each, awaited) for each in self._waiters.values()]
        return {"at": self._at, "waiters": waiters, "cell_task": self._cell}

    def _note_roles(self, tid: int) -> None:
        for frame in self._stacks[tid]:
            with contextlib.suppress(*_CHANGED):
                if _is_worker(frame):
                    self._futures.note_worker(tid, frame)
                elif _runs_loop(frame, "run_forever", "run_until_complete"):
                    loop = pinned(frame.variables(["self"])["self"])
                    self._futures.loops[loop.identity] = tid, loop

    def _wait_of_thread(self, frames: Sequence[Frame]) -> Steps:
        with contextlib.suppress(*_CHANGED):
            if frames and frames[0].code.co_name in ("select", "_poll"):
                for frame in (each for each in frames[:6] if _runs_loop(each, "run_until_complete")):
                    own = frame.variables(["future", "f"])
                    return (yield from self._futures.wait_for(pinned(own.get("f") or own["future"])))
            return (yield from blocked.in_frames(frames, self._futures, self._tids, self._some_tasks))
        return None

    def _add(self, key: int, frames: Sequence[Frame], wait: Json | None) -> Json:
        own = variables.users_frames(frames)
        timer = [frame for frame in frames if frame.code.co_name == "run" and "function" in frame.code.co_names]
        waiter: Json = {"id": key, "wait": wait, "arguments": variables.arguments_of(own)}
        self._waiters[key] = waiter
        waiter["may_cancel"] = any("cancel" in frame.code.co_names for frame in own)
        self._named[key] = variables.objects_named_in(own or timer)
        with contextlib.suppress(*_CHANGED):
            waiter["locks"] = list(variables.locks_in(key, frames, self._locks, self._owners))
        return waiter

    def _read_tasks(self, listing: event_loops.Listing) -> Steps:
        """Those that anyone waits for come first, and then some of each kind."""
        wanted = collections.deque([self._cell, *(key for each in self._waiters.values() for key in _first(each))])
        others, earlier = in_turns(list(listing.groups.values())), dict(self._awaited)
        self._awaited.clear()
        tried: set[int] = set()
        while len(tried) < _MOST_TASKS and (key := wanted.popleft() if wanted else next(others, None)) is not None:
            if key in listing.references and key not in tried:
                tried.add(key)
                with contextlib.suppress(*_CHANGED):
                    yield from self._read_task(key, listing, earlier.get(key))
                    wanted += _first(self._waiters[key]) if len(tried) < _MOST_TASKS / 2 else ()
                yield
        for group in listing.groups.values():
            for key in [key for key in tried.intersection(group) if key in self._waiters][-1:]:
                self._waiters[key]["alike"] = len(group) - len(tried.intersection(group))
        yield from self._check_tasks(listing)

    def _read_task(self, key: int, listing: event_loops.Listing, earlier: tuple[Any, float] | None) -> Steps:
        task, wait = live.find(listing.path(key)), None
        # The future comes first. While that is pending, nothing else of the task can change.
        future = live.stored(task, "_fut_waiter", is_native=True).without(None)
        references = [reference for (reference,) in future.rows(references=lambda p: p)]
        frames = event_loops.frames_of_task(task)
        if key != self._cell and frames and "/ipykernel/" in file_of(frames[-1].code):
            return
        frames = _inside_cell(frames)
        for reference in references:
            awaited = live.find(Path.returned_by(reference).without(None))
            if not live.computed(awaited.kind, "_state", is_native=True).read():
                self._awaited[key] = earlier if earlier and earlier[0] is reference else (reference, self._at)
            with contextlib.suppress(*_CHANGED):
                wait = yield from blocked.in_frames(frames, self._futures, self._tids, self._some_tasks)
                wait = wait or (yield from self._futures.wait_for(awaited))
        waiter = self._add(key, frames, wait)
        kept = frames if len(frames) <= _MOST_FRAMES else [*frames[: _MOST_FRAMES - 4], *frames[-4:]]
        waiter |= {"loop_thread": listing.threads[key], "frames": list(map(described, kept))}
        waiter["future"] = live.identity(awaited) if references else 0

    def _check_tasks(self, listing: event_loops.Listing) -> Steps:
        timed: dict[int, set[int] | None] = {}
        for tid, loop in self._futures.loops.values():
            timed[tid] = yield from event_loops.timed_out(loop)
        are_pending = event_loops.still_pending([reference for reference, _ in self._awaited.values()])
        since = {key: at for (key, (_, at)), holds in zip(self._awaited.items(), are_pending, strict=True) if holds}
        for key, waiter in self._waiters.items():
            if (future := waiter.pop("future", None)) is not None:
                targets = timed[listing.threads[key]]
                waiter["since"] = since.get(key)
                waiter["has_timeout"] = targets is None or not targets.isdisjoint((key, future))

    def _completed(self, waiter: Json, awaited: set[int]) -> Json:
        key, named = waiter["id"], self._named[waiter["id"]]
        if wait := waiter["wait"]:
            everyone = wait.get("releasers", ())
            read = [each for each in everyone if each in self._waiters or each in self._stacks][:_MOST_THREADS]
            wait |= {"releasers": read, "has_others": wait.get("has_others", False) or len(read) < len(everyone)}
            wait |= {
                "kind": Awaited(wait["kind"]).value,
                "name": wait.get("name") or named.get(wait.get("identity"), ""),
            }
        waiter["owns"] = [lock for lock, ident in self._owners.items() if self._tids.get(ident) == key]
        waiter["refers_to"] = [each for each in named if each in awaited]
        return waiter


def _first(waiter: Json) -> list[int]:
    return list((waiter["wait"] or {}).get("releasers", ())[:_MOST_FOLLOWED])


def _inside_cell(frames: Sequence[Frame]) -> list[Frame]:
    return list(itertools.takewhile(lambda frame: not runs_cell(frame.code), frames))


def _is_worker(frame: Frame) -> bool:
    return frame.code.co_name == "_worker" and file_of(frame.code).endswith("/concurrent/futures/thread.py")


def _runs_loop(frame: Frame, *functions: str) -> bool:
    return frame.code.co_name in functions and file_of(frame.code).endswith(("/base_events.py", "/nest_asyncio.py"))
