"""The tasks and timers of the running event loops. There can be very many, so they are read a chunk at a time."""

from __future__ import annotations

import _asyncio
import asyncio
import contextlib
import functools
import gc
import operator
import sys
import types
import weakref
from collections.abc import Generator, Iterable
from typing import Any, NamedTuple

from jupyter_hangwatch.agent.tasks import CHUNK, awaited_runners, is_pending, registry
from jupyter_hangwatch.agent.waits.futures import is_task, items_of, readable
from jupyter_hangwatch.live import frames
from jupyter_hangwatch.live import objects as live
from jupyter_hangwatch.live.frames import Frame
from jupyter_hangwatch.live.objects import Live, stored_in
from jupyter_hangwatch.live.paths import Path, UnreadableError, identities, lacks_type, prepared

_MOST_DEPTH, _MOST_WRAPPERS = 100, 4
_MOST_REFERENCES = 40_000  # New ones. More would start the cycle collector on our thread.
_WAKERS = {"_set_result_unless_cancelled", "_release_waiter"}  # These only end the wait on their argument.


async def _nothing() -> None:
    pass


_ENDED = _nothing()
_WRAPPER = type(_ENDED.__await__())
_ENDED.close()


class Listing(NamedTuple):
    """The unfinished tasks, by their identities."""

    references: dict[int, Any]  # Weak ones.
    threads: dict[int, int]  # The thread of each one's loop.
    groups: dict[object, list[int]]  # Those that are in the same coroutines.

    def path(self, task: int) -> Path:
        return Path.returned_by(self.references[task]).without(None)


def list_tasks(loops: dict[int, tuple[int, Live]]) -> Generator[None, None, Listing]:
    found, references = Listing({}, {}, {}), _references(loop for _, loop in loops.values())
    for start in range(0, len(references), CHUNK):
        chunk = references[start : start + CHUNK]
        alive = Path.over(chunk).call(weakref.ref.__call__)
        by_identity = dict(zip(identities(alive).read(), chunk, strict=True))
        for tasks in filter(is_task, live.by_kind(alive)):
            pending = readable(tasks, "_state", "_loop", "_coro").where(is_pending)
            for key, loop, names in pending.rows(identities, lambda p: identities(stored_in(p, "_loop")), _coroutines):
                if loop in loops and key in by_identity:
                    found.references[key], found.threads[key] = by_identity[key], loops[loop][0]
                    found.groups.setdefault(names, []).append(key)
        yield
    return found


def _references(loops: Iterable[Live]) -> list[Any]:
    if sys.version_info < (3, 14):
        return Path.over([registry().data]).flat().take_out()
    if registry().data or _asyncio.Task.__subclasses__():  # `all_tasks` would call the `done` of the user's class.
        return []
    paths = (loop.path.call(_asyncio.all_tasks).flat().slice(0, _MOST_REFERENCES) for loop in loops)
    return [reference for path in paths for reference in path.call(weakref.ref).take_out()]


def _is_suspended(coroutines: Path) -> Path:
    return coroutines.call(getattr, "cr_running").call(operator.not_)


def _or_ended(values: Path) -> Path:
    return values.replace(lacks_type(types.CoroutineType), lambda p: p.constant(_ENDED))


@prepared
def _coroutines(tasks: Path) -> Path:
    """A number for the names of each task's three outermost coroutines. Their lines would need a frame for each."""

    def names(depth: int, coroutines: Path) -> Path:
        if not depth:
            return coroutines.call(getattr, "__qualname__")
        inner = functools.partial(names, depth - 1)
        return coroutines.tuples(lambda p: names(0, p), lambda p: inner(_or_ended(p.call(getattr, "cr_await"))))

    outermost = _or_ended(stored_in(tasks, "_coro"))
    return names(2, outermost.replace(lambda p: p.call(getattr, "cr_running"), lambda p: p.constant(_ENDED))).call(hash)


def frames_of_task(task: Live) -> list[Frame]:
    """Innermost first. A task that is running has none here, because they are on its thread's stack."""
    found: list[Frame] = []
    start = live.stored(task, "_coro", is_native=True)
    with contextlib.suppress(UnreadableError):
        for _ in range(_MOST_WRAPPERS):
            runners = start.only(types.CoroutineType).where(_is_suspended).follow(awaited_runners, _MOST_DEPTH)
            found += frames.frames_of(runners)
            # What `__await__` returns, as in aiohttp's `await session.get(...)`, hides the coroutine.
            wrappers = runners.only(types.CoroutineType).call(getattr, "cr_await").only(_WRAPPER)
            start = live.weakly(Path.rooted_at(wrappers.call(gc.get_referents)).flat())
    return found[::-1]


def still_pending(futures: list[Any]) -> list[bool]:
    """Whether each of these weak references leads to a future that has not ended, all at one moment."""
    return is_pending(Path.over(futures).call(weakref.ref.__call__)).read()


def timed_out(loop: Live) -> Generator[None, None, set[int] | None]:
    """The identities of the futures and tasks that a timer will wake or cancel. None if it could be any."""
    found: set[int] = set()
    try:
        timers = items_of(live.attribute(loop, "_scheduled"))
        for start in range(0, timers.call(len).one(), CHUNK):
            handles = timers.flat().slice(start, start + CHUNK).only(asyncio.TimerHandle)
            arguments = handles.call(getattr, "_args").only(tuple).flat()
            callbacks = handles.call(getattr, "_callback")
            names = set(callbacks.only(types.FunctionType).call(getattr, "__qualname__").read())
            if names - _WAKERS or callbacks.only(functools.partial).constant(True).read():
                return None
            owners = callbacks.only(types.MethodType, types.BuiltinMethodType).call(getattr, "__self__")
            found.update(identities(arguments).read(), identities(owners).read())
            for each in live.by_kind(owners):  # Such as asyncio's `Timeout`, or anyio's `CancelScope`.
                found.update(*(identities(live.stored(each, name)).read() for name in ("_task", "_host_task")))
            yield
    except UnreadableError:
        return None
    return found
