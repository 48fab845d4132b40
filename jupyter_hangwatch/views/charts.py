"""Small charts, as inline SVG."""

from __future__ import annotations

import itertools
from collections.abc import Sequence


def sparkline(
    points: Sequence[tuple[float, float | None]], seconds: float, label: str, width: int = 150, height: int = 26
) -> str:
    """Values over the whole run, on a scale of 100 at least. An unknown value is a gap, not a zero.

    `label` must be escaped already.
    """
    top = max([100.0, *(value for _, value in points if value is not None)])
    shapes = []
    for known, run in itertools.groupby(points, lambda point: point[1] is not None):
        xy = [(width * at / max(seconds, 1e-3), height - 1 - (height - 3) * (value or 0) / top) for at, value in run]
        if known:
            line = " ".join(f"{x:.1f},{y:.1f}" for x, y in xy)
            area = f"{xy[0][0]:.1f},{height} {line} {xy[-1][0]:.1f},{height}"
            shapes.append(f'<polygon points="{area}"/><polyline points="{line}"/>')
    return f'<svg role="img" aria-label="{label}" width="{width}" height="{height}">{"".join(shapes)}</svg>'
