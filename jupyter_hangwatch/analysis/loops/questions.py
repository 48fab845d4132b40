"""Chooses the expressions that the kernel is asked to work out."""

from __future__ import annotations

import ast
import functools

from jupyter_hangwatch.analysis import libraries, lock_identities
from jupyter_hangwatch.analysis.frames import within_cell
from jupyter_hangwatch.analysis.loops import endless, queries, structure
from jupyter_hangwatch.analysis.source import locks, syntax
from jupyter_hangwatch.analysis.source.user_code import UserCode
from jupyter_hangwatch.model.messages import INNERMOST
from jupyter_hangwatch.model.stacks import Frame

_RECENT_DUMPS, _MOST_EXPRESSIONS, _MOST_FRAMES = 4, 60, 60


def expressions(user_code: UserCode) -> dict[str, list[str]]:
    """By "file:function", for the frames that were seen lately."""
    evidence = user_code.evidence
    internal = {thread.tid for thread in evidence.inside.threads if thread.is_internal}
    stacks = [s.frames for dump in evidence.dumps[-_RECENT_DUMPS:] for s in dump.stacks[:12] if s.tid not in internal]
    # The newest come first, so that they survive the limits.
    frames = (frame for stack in reversed([*stacks, evidence.inside.awaiting]) for frame in within_cell(stack))
    wanted: dict[str, dict[str, None]] = {}
    for frame in dict.fromkeys(frames):
        source = user_code.code_of(frame)
        if found := _for_users_frame(source, frame) if source else libraries.expressions(frame):
            wanted.setdefault(f"{frame.file}:{frame.function}", {}).update(dict.fromkeys(found))
    for frame, *callers in filter(None, stacks):
        source = user_code.code_of(frame)
        if locks.wanted(source, frame.line) and any(each.name == frame.name for each in callers):
            key = f"{frame.file}:{frame.function}{INNERMOST}"
            wanted[key] = dict.fromkeys(lock_identities.expressions(source, frame.line))
    return {key: list(found)[:_MOST_EXPRESSIONS] for key, found in list(wanted.items())[:_MOST_FRAMES]}


@functools.lru_cache(maxsize=256)
def _for_users_frame(source: str, frame: Frame) -> tuple[str, ...]:
    found = lock_identities.expressions(source, frame.line)
    for loop in structure.loops_in(source, frame):
        found += [expression for query in queries.queries_for(source, loop) for expression in query.expressions]
        if isinstance(loop, ast.While):
            for proof in endless.proofs_for(loop):
                found += [*filter(None, (proof.is_fixed, proof.is_receding, proof.is_unaliased)), *proof.deciding]
            found += endless.conditions_passed(loop, frame.line)
        found += structure.state_names(loop)
    return (*found, *structure.caught_names(source, frame.line), *names_on_line(source, frame.line))


def names_on_line(source: str, line: int) -> list[str]:
    statements = [node for node in syntax.around(source, line) if isinstance(node, ast.stmt)]
    parts = (child for each in statements[-1:] for child in ast.iter_child_nodes(each))
    return structure.names(part for part in parts if isinstance(part, (ast.expr, ast.withitem)))[:8]
