"""Patterns that find, in earlier cells, code on which a diagnosis may depend."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.loops import endless, structure
from jupyter_hangwatch.analysis.source import syntax

WIDGET_CALLBACK = re.compile(r"\.(?:on_click|observe|on_submit|mpl_connect)\(")
# Another process can write to shared memory, and a callback can come from native code.
OUTSIDE_CHANGE = re.compile(r"shared_memory|memmap|mmap|frombuffer|as_array|callback")


def rebinding(names: Iterable[str]) -> re.Pattern[str]:
    """Finds the code by which a function could assign one of these variables of an outer scope."""
    declared = rf"\b(?:global|nonlocal)\b[^\n#]*\b(?:{'|'.join(map(re.escape, names))})\b"
    return re.compile(rf"{declared}|\b(?:globals|locals|vars)\(\)|\buser_ns\b|\bimport __main__|\bsys\.modules\[")


def binding(name: str) -> re.Pattern[str]:
    """Finds the lines that could give this name its meaning."""
    return re.compile(
        rf"(?m)^[ \t]*(?:(?:def|class) {name}\b|{name} *=(?!=)|(?:from \S+ )?import .*(?:\b{name}\b|\*)).*"
    )


def is_in_any_source(thread: ThreadView, pattern: re.Pattern[str]) -> bool:
    return any(pattern.search(source.code) for source in thread.process.evidence.sources.values())


def wanted(cell: ThreadView) -> Iterator[re.Pattern[str]]:
    user_code, frames = cell.process.code, cell.stack.user_frames
    for call in user_code.calls(frames) if cell.in_one_call else ():  # Such as a compiled regular expression.
        yield from (re.compile(rf"(?m)^{n.id} *=") for n in ast.walk(call.func) if isinstance(n, ast.Name))
    for frame in frames if cell.is_busy else ():
        iterators = (call for call in syntax.calls(user_code.code_of(frame), frame.line) if syntax.is_endless(call))
        yield from (
            binding(name) for call in iterators if (name := structure.root_name(call.func)) != "itertools" and name
        )
    for _, loop in user_code.loops(frames):
        calls = (
            (node for node in ast.walk(loop.iter) if isinstance(node, ast.Call)) if isinstance(loop, ast.For) else ()
        )
        # Any of these may be a generator with no end.
        yield from (re.compile(rf"(?m)^def {call.func.id}\(") for call in calls if isinstance(call.func, ast.Name))
    for state in cell.process.evidence.loops:
        if state.fixed_since is not None or state.receding_since is not None:
            loops = syntax.loops(user_code.code_of(state.frame), state.frame.line)
            yield from (rebinding(endless.deciding_names(each)) for each in loops if isinstance(each, ast.While))
            yield from (WIDGET_CALLBACK, OUTSIDE_CHANGE)
