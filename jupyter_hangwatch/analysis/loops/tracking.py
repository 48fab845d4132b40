"""Follows the position of each loop, and of each library call that works through a known number of things."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from jupyter_hangwatch.analysis import libraries
from jupyter_hangwatch.analysis.loops import scopes, structure
from jupyter_hangwatch.analysis.loops.queries import PositionQuery, queries_for
from jupyter_hangwatch.analysis.source.user_code import UserCode
from jupyter_hangwatch.model.processes import Look
from jupyter_hangwatch.model.values import Scope, Track, Values
from jupyter_hangwatch.model.waits import Waits
from jupyter_hangwatch.model.workers import Cluster

_MOST_POINTS = 24
_UNITS = {"DataLoader": "batches", "DataFrameGroupBy": "groups", "SeriesGroupBy": "groups"}
_UNITS |= dict.fromkeys(("TextIOWrapper", "BufferedReader", "FileIO"), "bytes")
_SMALLEST_FILE = 1 << 20


class _Candidate(NamedTuple):
    key: str
    scope: Scope
    queries: Sequence[PositionQuery]
    is_certain: bool  # Its values cannot be left over from some earlier code.
    may_end_early: bool = False


def follow(user_code: UserCode, values: Values) -> tuple[Track, ...]:
    known = {(track.tid, track.key): track for track in user_code.evidence.tracks}
    tracks: dict[tuple[int, str], Track] = {}
    for tid, of_thread in scopes.by_thread(values).items():
        for depth, candidate in enumerate(_candidates(user_code, of_thread)):
            old = known.get((tid, candidate.key))
            if (tid, candidate.key) not in tracks and (track := _updated(old, candidate, values.at, depth) or old):
                tracks[tid, candidate.key] = track
    # Between two rounds of an inner loop the thread is elsewhere. What was learned of that loop still holds.
    left = [
        replace(t, points=(), restarts=t.restarts + bool(t.points)) for key, t in known.items() if key not in tracks
    ]
    return (*tracks.values(), *left[:8])


def _candidates(user_code: UserCode, of_thread: Sequence[Scope]) -> Iterator[_Candidate]:
    for caller, scope in zip([None, *of_thread], of_thread, strict=False):
        frame, source = scope.frame, user_code.code_of(scope.frame)
        if not source and (found := libraries.position_queries(frame)):
            # Where a library's count began may be known only to the function that has called this one.
            starts = {q.start: caller.values[q.start] for q in found if caller and q.start in caller.values}
            with_starts = replace(scope, values={**starts, **scope.values})
            yield _Candidate(f"{frame.file}:{frame.name}", with_starts, found, is_certain=True)
        for loop in scopes.loops_of(user_code, scope, of_thread):
            heading = loop.test if isinstance(loop, ast.While) else loop.target
            is_in_body = isinstance(loop, ast.For) and frame.line > (loop.iter.end_lineno or 0)
            key = f"{frame.file}:{heading.lineno}:{heading.col_offset}"
            yield _Candidate(key, scope, queries_for(source, loop), is_in_body, structure.has_way_out(loop, False))


def _updated(old: Track | None, candidate: _Candidate, at: float, depth: int) -> Track | None:
    values = candidate.scope.values

    def number(expression: str) -> int | float | None:
        return values[expression].number if expression in values else None

    for query in candidate.queries:
        done, total, remaining = map(number, (query.done, query.total, query.remaining))
        if type(remaining) is int:
            done, total = -remaining, 0
        start = number(query.start) if query.start else None
        if start and done is not None:
            done, total = done - start, None if total is None else total - start
        if done is None or (done < 0 and not query.remaining) or (total is not None and done > total):
            continue
        unit = _UNITS.get(values[query.kind].text.strip("'"), query.unit) if query.kind in values else query.unit
        is_outermost = not depth and (candidate.is_certain or bool(old and old.is_outermost))
        new = Track(
            candidate.key, candidate.scope.tid, unit, total, ((at, done),), is_outermost, candidate.may_end_early
        )
        has_unknown_start = start is None and query.start != ""
        return _continued(old, replace(new, pace=query.pace, has_unknown_start=has_unknown_start))
    return None


def _continued(old: Track | None, new: Track) -> Track:
    if not old or not old.points:
        return replace(new, restarts=old.restarts if old else 0)
    (_, last), [point] = old.points[-1], new.points
    if point[1] < last or new.total != old.total:
        return replace(new, restarts=old.restarts + 1)
    points = old.points if point[1] == last else (*old.points, point)
    if len(points) > _MOST_POINTS:
        # Drop the point that is closest to its neighbours, which keeps the spacing even.
        i = min(range(1, len(points) - 1), key=lambda i: points[i + 1][0] - points[i - 1][0])
        points = points[:i] + points[i + 1 :]
    return replace(new, points=points, restarts=old.restarts)


def follow_file(old: Track | None, look: Look, tid: int) -> Track | None:
    """The largest file that the kernel is partway through. This works even while a native reader holds the GIL."""
    files = [file for file in look.kernel.files if (file.size or 0) > max(_SMALLEST_FILE, file.position)]
    if not (file := max(files, key=lambda file: file.size or 0, default=None)):
        return None
    new = Track(file.target, tid, "bytes", file.size, ((look.at, file.position),))
    return _continued(old if old and old.key == file.target else None, new)


def follow_cluster(old: Track | None, cluster: Cluster, tid: int, at: float) -> Track | None:
    if not cluster.total:
        return None
    # Tasks may be added as others end. What has been done so far still counts then.
    new = Track(cluster.engine, tid, "tasks", cluster.total, ((at, cluster.done),), is_outermost=True)
    return replace(_continued(old and replace(old, total=new.total), new), restarts=0)


def follow_batch(old: Track | None, waits: Waits, tid: int) -> Track | None:
    """`gather` has no frame whose variables could be read, so its position comes with the waits."""
    batch = next((each.wait for each in waits.waiters if each.id == waits.cell_task), None)
    if not batch or not batch.total or batch.left is None:
        return None
    return _continued(old, Track("batch", tid, "tasks", batch.total, ((waits.at, batch.total - batch.left),), True))


def is_reliable(track: Track) -> bool:
    """A short loop that starts again and again is found at random positions, and a few of them may rise by chance."""
    if track.is_outermost and not track.restarts:
        return bool(track.points)
    return len(track.points) >= (6 if track.restarts else 3)


def has_just_advanced(track: Track, at: float) -> bool:
    return is_reliable(track) and len(track.points) > 1 and track.points[-1][0] == at
