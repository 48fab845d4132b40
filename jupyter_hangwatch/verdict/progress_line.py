"""The calm line under a long cell: where it is, how far it has got, and what might speed it up."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from jupyter_hangwatch.analysis import libraries, memory_trend, progress, time_spent, waiting
from jupyter_hangwatch.analysis.frames import find
from jupyter_hangwatch.analysis.inspection.children import SUBPROCESS_LIBRARIES
from jupyter_hangwatch.analysis.inspection.process import as_surveyed
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.loops import estimates, structure
from jupyter_hangwatch.analysis.source.user_code import UserCode
from jupyter_hangwatch.model.evidence import Evidence
from jupyter_hangwatch.model.report import LineTime, Progress, Report
from jupyter_hangwatch.model.stacks import Frame
from jupyter_hangwatch.model.values import Track
from jupyter_hangwatch.model.words import basename, code, duration, rough_duration, size
from jupyter_hangwatch.verdict import engine, gpu_remarks, places, shown_values
from jupyter_hangwatch.verdict.worker_causes import StuckWorker

_RECENT_DUMPS, _MOST_LINES, _MOST_ADVICE = 6, 6, 2
_MEMORY_HORIZON = 3600.0  # Seconds. Growth that could go on for longer than this is not worth a word.


def added_to(report: Report, cell: ThreadView) -> Report:
    evidence = cell.process.evidence
    after, now = evidence.run.progress_after, evidence.now
    if after is None or now < after or evidence.dismissed is not None or waiting.is_at_prompt(cell):
        return report
    notes = (*gpu_remarks.remarks(cell), *advice(cell), *_remarks(cell))
    if now - evidence.outputs.get(progress.OWN_BAR, -after) < after and not notes:
        return report  # The cell's own bar says it already.
    (line, where), (made, words) = places.where(cell), position(evidence, can_end=not _stuck_workers(cell))
    return replace(
        report,
        headline=f"Running for {duration(now)}{_activity(cell)}",
        line=line,
        where=where,
        values=shown_values.chosen(cell),
        progress=made,
        position=words,
        notes=notes,
        line_times=_line_times(cell.process.code),
        has_progress_line=True,
    )


def _activity(cell: ThreadView) -> str:
    process, stack = cell.process, cell.stack
    stacks = [stack.awaiting] if stack.awaiting else [stack.frames_in(dump) for dump in process.dumps[-_RECENT_DUMPS:]]
    calls = [time_spent.library_call(process.code, frames) for frames in stacks]
    if not calls:
        return ""
    if commands := as_surveyed(cell).awaited_leaves if find(stack.frames, SUBPROCESS_LIBRARIES) else []:
        return f", waiting for {code(commands[-1].program)} (process {commands[-1].pid})"
    call = max(reversed(calls), key=calls.count)
    if process.code.loops(stack.frames) and not stack.awaiting and (len(set(stacks)) > 1 or not cell.is_parked):
        return f", mostly in {call}" if call else ""
    statement = stack.user_frames[-1:]
    lasted = process.now - stack.held_since(lambda frames: process.code.user_frames(frames)[-1:] == statement)
    place = f"in {calls[-1]}" if calls[-1] else "asleep" if waiting.is_asleep(cell) else ""
    if stack.awaiting or lasted > 0.9 * process.now - 2:
        return f", {place}" if place else ""
    return f", the last {duration(lasted)} {place or 'on this line'}"


def position(evidence: Evidence, can_end: bool = True) -> tuple[Progress | None, str]:
    """Of the outermost loop whose position is known. The words add the innermost while the outer has no rate yet."""
    if not (tracks := estimates.known_tracks(evidence)):
        return None, ""
    outer, estimate = tracks[0], estimates.estimate(tracks[0], evidence.now)
    estimate = estimate if can_end else estimate._replace(left=None)
    words = _in_words(outer, estimate)
    if outer is evidence.file_track:
        words = f"{code(basename(outer.key))}: {words}"
    if estimate.rate is None and len(tracks) > 1:
        words += f"; in this one, {_in_words(tracks[-1], estimates.estimate(tracks[-1], evidence.now))}"
    eta = None if estimate.is_slowing or estimate.left is None else round(estimate.left, 1)
    if outer.knows_only_what_is_left:
        return Progress(outer.points[-1][1] - outer.points[0][1], None, eta), words
    return Progress(outer.points[-1][1], outer.total, eta), words


def _in_words(track: Track, estimate: estimates.Estimate) -> str:
    def amount(number: float) -> str:
        if track.unit == "bytes":
            return size(int(number)) if number >= 1 << 20 else f"{number / 1024:,.0f} KiB"
        return f"{number:,.0f}" if number >= 100 or number == int(number) else f"{number:.3g}"

    done, unit = track.points[-1][1], "" if track.unit in ("bytes", "") else f" {track.unit}"
    if track.knows_only_what_is_left:
        parts = [f"{amount(abs(done))}{unit.removesuffix('s') if done == -1 else unit} to go"]
    else:
        parts = [" of ".join(amount(each) for each in (done, track.total) if each is not None) + unit]
    if rate := estimate.rate:
        parts.append(f"{amount(rate)} a second" if rate >= 1 else f"{rough_duration(1 / rate)} each")
        parts[-1] += " and slowing down" if estimate.is_slowing else ""
    if estimate.left is not None:
        bound = "more than" if estimate.is_slowing else "up to" if track.may_end_early else "about"
        parts.append(f"{bound} {rough_duration(estimate.left)} left")
    return ", ".join(parts)


def advice(cell: ThreadView) -> tuple[str, ...]:
    found = (each for thread in (cell, *cell.awaited_threads[:1]) for each in libraries.advice_for(thread))
    return tuple(dict.fromkeys(each.text for each in found if not each.never_ends))[:_MOST_ADVICE]


def _stuck_workers(cell: ThreadView) -> list[StuckWorker]:
    return [each for each in engine.stuck_workers(cell) if each.cause.stalled]


def _remarks(cell: ThreadView) -> Iterator[str]:
    evidence, user_code = cell.process.evidence, cell.process.code
    for worker in _stuck_workers(cell)[:1]:
        yield f"One worker seems stuck while the others go on. {worker.cause.title}. {worker.summary}"
    for task in (evidence.cluster.running if evidence.cluster else ())[:1]:
        if task.seconds and task.seconds >= evidence.run.patience:
            yield f"The longest task, {code(task.name)}, has run for {duration(task.seconds)} on {code(task.worker)}."
    if problem := evidence.unavailable.get("cluster"):
        yield problem.reason
    if (trend := memory_trend.growth(evidence)) and trend.seconds_left is not None:
        ends = (estimates.estimate(track, evidence.now).left for track in estimates.known_tracks(evidence)[:1])
        if trend.seconds_left < (next(ends, None) or _MEMORY_HORIZON):
            yield memory_trend.describe(evidence, trend)
    for frame, loop in user_code.loops(cell.stack.frames)[-1:]:
        if structure.is_forever(loop):
            yield (
                f"{user_code.quote(frame, structure.line_of(loop))} has no `break`, so only an error or an "
                "interrupt ends it."
            )


def _line_times(user_code: UserCode) -> tuple[LineTime, ...]:
    times = user_code.evidence.line_times
    found = []
    for key in sorted(times, key=lambda key: -times[key])[:_MOST_LINES]:
        file, _, line = key.rpartition(":")
        frame = Frame("", file, int(line))
        found.append(
            LineTime(times[key] / max(sum(times.values()), 1e-3), user_code.place(frame), user_code.text_of(frame))
        )
    return tuple(each for each in found if each.share >= 0.01)
