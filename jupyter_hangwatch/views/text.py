"""A report as plain text. It says all that the HTML says."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator

from ..core.report import Report, ShownStack

NO_MATCH = "No known cause matches."
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def as_of(report: Report) -> str:
    return time.strftime("as of %H:%M:%S %Z", time.localtime(report.time))


def chart_captions(report: Report) -> tuple[str, str]:
    if not report.timeline:
        return "CPU unknown", f"GPU {report.gpu_note}"
    last = report.timeline[-1]
    gpu = f"{last.gpu:.0f}% · {report.gpu_note}" if last.gpu is not None else report.gpu_note
    if last.gpu is None and report.gpu_note not in ("unknown", "not in use"):
        gpu = f"use unknown · {gpu}"
    recent = report.timeline[-4:]
    # CPU time is counted in hundredths of a second, so finer steps would only flicker.
    return f"CPU {5 * round(sum(point.cpu for point in recent) / len(recent) / 5)}%", f"GPU {gpu}"


def render(report: Report, notice: str = "", folded: bool = True) -> str:
    """`folded` includes the stacks that a card folds away."""
    # A terminal would obey control characters in a source line or a thread's name.
    return _CONTROL.sub("\ufffd", "\n".join(_lines(report, notice, folded)))


def _lines(report: Report, notice: str, folded: bool) -> Iterator[str]:
    yield f"{report.headline} ({as_of(report)})"
    for place in report.where:
        yield f"  {place.label}: {place.text}"
    for cause in report.causes:
        yield ""
        yield f"{cause.title} ({cause.confidence.value}; {cause.outlook.value}; {cause.id})"
        yield from (f"  {sentence}" for sentence in cause.seen)
        yield from (f"  - {step}" for step in cause.fix)
    if report.facts:
        yield ""
        yield NO_MATCH
        yield from (f"  {fact}" for fact in report.facts)
    yield ""
    yield from filter(None, [notice])
    yield "; ".join(chart_captions(report))
    yield from (f"{missing.reason} {missing.remedy}".strip() for missing in report.missing)
    for stack in report.stacks:
        if folded or not stack.folded:
            yield from _stack(stack)


def _stack(stack: ShownStack) -> Iterator[str]:
    yield ""
    yield f"{stack.title}: {stack.status}"
    for row in stack.rows:
        marker = {"user": ">", "folded": "…"}.get(row.kind, " ")
        yield (
            f"  {marker} {row.name}" + (f" ({row.place})" if row.place else "") + (f": {row.text}" if row.text else "")
        )
