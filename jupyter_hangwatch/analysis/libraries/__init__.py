"""What is known about particular libraries: the positions of their loops, their retries and their slow calls.

Each module here has a table named `ENTRIES`, and is found automatically.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from jupyter_hangwatch.analysis.frames import find
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.libraries.entries import Advice, Entry, Position, Retry, Shown
from jupyter_hangwatch.analysis.loops import structure
from jupyter_hangwatch.analysis.loops.queries import PositionQuery
from jupyter_hangwatch.analysis.source.user_code import UserCode
from jupyter_hangwatch.model.stacks import Frame
from jupyter_hangwatch.model.values import Values

_RECENT_DUMPS = 8


@functools.cache
def entries() -> tuple[Entry, ...]:
    modules = (importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return tuple(entry for module in modules for entry in getattr(module, "ENTRIES", ()))


@functools.lru_cache(maxsize=4096)
def _entries_for(file: str, function: str) -> tuple[Entry, ...]:
    return tuple(each for each in entries() if each.file and find([Frame(function, file)], each.file, each.function))


def expressions(frame: Frame) -> list[str]:
    return [expression for entry in _entries_for(frame.file, frame.function) for expression in entry.expressions]


def position_queries(frame: Frame) -> list[PositionQuery]:
    return [entry.query for entry in _entries_for(frame.file, frame.function) if isinstance(entry, Position)]


def retry_in(frame: Frame) -> Retry | None:
    return next((entry for entry in _entries_for(frame.file, frame.function) if isinstance(entry, Retry)), None)


def shown_in(frame: Frame) -> list[str]:
    return [entry.expression for entry in _entries_for(frame.file, frame.function) if isinstance(entry, Shown)]


def conditions(values: Values) -> Iterator[tuple[str, bool]]:
    """The name of each piece of advice whose condition could be read, and whether that holds."""
    for scope in values.scopes:
        for entry in _entries_for(scope.frame.file, scope.frame.function):
            if isinstance(entry, Advice) and entry.when in scope.values:
                yield entry.name, scope.values[entry.when].is_true


def advice_for(thread: ThreadView) -> list[Advice]:
    """The advice about the calls in which the thread spends a fair share of its time."""
    process, stack = thread.process, thread.stack
    stacks = [stack.awaiting] if stack.awaiting else [stack.frames_in(dump) for dump in process.dumps[-_RECENT_DUMPS:]]
    counts = Counter(advice for frames in stacks for advice in set(_matches(process.code, frames)))
    frequent = (each for each in entries() if isinstance(each, Advice) and 4 * counts[each] >= max(len(stacks), 1))
    return [each for each in frequent if not each.when or each.name in process.evidence.conditions]


def _matches(user_code: UserCode, frames: Sequence[Frame]) -> Iterator[Advice]:
    frames = list(dict.fromkeys(frames))  # A recursion repeats a few frames thousands of times.
    loops = user_code.loops(frames)
    found = [entry for frame in frames for entry in _entries_for(frame.file, frame.function)]
    statements = [user_code.text_of(frame) for frame in user_code.user_frames(frames)[:1]]
    statements += [user_code.text_of(frame, structure.line_of(loop)) for frame, loop in loops]
    found += [entry for entry in entries() if not entry.file]
    for entry in found:
        is_typed = isinstance(entry, Advice) and any(re.search(entry.typed, text) for text in statements or [""])
        if isinstance(entry, Advice) and is_typed and (loops or not entry.in_loop):
            yield entry
