"""The shapes of small charts. The templates draw them as inline SVG."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from jupyter_hangwatch.model.report import Link, Report
from jupyter_hangwatch.model.words import clip
from jupyter_hangwatch.views import text

_MOST_STEPS, _LONGEST_LABEL = 6, 40
_LEFT, _BOX, _STEP, _LETTER = 16, 22, 48, 7.3  # Pixels.


class Sparkline(NamedTuple):
    caption: str
    width: int
    height: int
    shapes: list[tuple[str, str]]  # For each unbroken stretch, the points of its area and of its line.


def sparkline(
    points: Sequence[tuple[float, float | None]], seconds: float, caption: str, width: int = 150, height: int = 26
) -> Sparkline:
    """Values over the whole run, on a scale of at least 100. An unknown value is a gap, not a zero."""
    top = max([100.0, *(value for _, value in points if value is not None)])
    shapes = []
    for known, run in itertools.groupby(points, lambda point: point[1] is not None):
        xy = [(width * at / max(seconds, 1e-3), height - 1 - (height - 3) * (value or 0) / top) for at, value in run]
        if known:
            line = " ".join(f"{x:.1f},{y:.1f}" for x, y in xy)
            shapes.append((f"{xy[0][0]:.1f},{height} {line} {xy[-1][0]:.1f},{height}", line))
    return Sparkline(caption, width, height, shapes)


class Ring(NamedTuple):
    """The waiters one below another. An arrow leads from each to the next, and from the last back to the first."""

    width: int
    height: int
    lines: str
    steps: list[tuple[int, str, str]]  # The top of each box, its text, and that of the arrow below it.
    left: int = _LEFT
    box: int = _BOX


def ring(cycle: Sequence[Link]) -> Ring:
    links = list(cycle)
    if len(links) > _MOST_STEPS:
        links[_MOST_STEPS - 1 :] = [Link(f"{len(links) - _MOST_STEPS + 1} more", links[-1].awaited)]
    steps = [
        (1 + index * _STEP, clip(link.waiter, _LONGEST_LABEL), clip(f"waits for {link.awaited}", _LONGEST_LABEL))
        for index, link in enumerate(links)
    ]
    x, height = _LEFT + 18, len(steps) * _STEP
    down = [f"M{x} {y + _BOX}V{y + _STEP - 1}m-4 -6l4 6l4 -6" for y, *_ in steps[:-1]]
    back = f"M{x} {steps[-1][0] + _BOX}V{height - 2}H2V{1 + _BOX // 2}H{_LEFT - 1}m-6 -4l6 4l-6 4"
    longest = max(len(each) for _, *texts in steps for each in texts)
    return Ring(round(_LEFT + 32 + _LETTER * longest), height, "".join([*down, back]), steps)


def for_card(report: Report) -> list[Sparkline]:
    if not text.has_charts(report):
        return []
    cpu, gpu = text.chart_captions(report)
    captions = {"cpu": cpu, "gpu": gpu, "memory": text.memory_caption(report)}
    return [sparkline(_series(report, name), report.elapsed, caption) for name, caption in captions.items() if caption]


def for_page(report: Report) -> dict[str, Sparkline]:
    """By label. A quantity that was never known is left out."""
    found = {}
    for label, name, unit in (("CPU", "cpu", "%"), ("GPU", "gpu", "%"), ("Memory", "memory", " MiB")):
        points = _series(report, name)
        if known := [value for _, value in points if value is not None]:
            caption = f"{known[-1]:,.0f}{unit} at the end, {max(known):,.0f}{unit} at most"
            found[label] = sparkline(points, report.elapsed, caption, width=440, height=44)
    return found


def _series(report: Report, name: str) -> list[tuple[float, float | None]]:
    return [(point.at, getattr(point, name)) for point in report.timeline]
