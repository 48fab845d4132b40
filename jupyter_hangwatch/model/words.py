"""Numbers and names as people read them."""

from __future__ import annotations

import re
from collections.abc import Iterable

CODE_SPAN = re.compile(r"(`+) ?(.+?) ?\1(?!`)", re.DOTALL)


def code(value: object) -> str:
    """A Markdown code span that the text inside cannot close."""
    text = str(value)
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence, pad = "`" * (longest + 1), " " * bool(longest)
    return f"{fence}{pad}{text}{pad}{fence}"


def clip(text: str, limit: int = 160) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def tail(text: str, limit: int) -> str:
    """The end of an output, from the start of a line or else of a word. Half of a secret would not be recognised."""
    if len(text) <= limit:
        return text
    start = re.search(r"[\r\n](?=\s*\S)", end := text[-limit - 1 :]) or re.search(r"\s", end)
    return end[start.end() :] if start else ""


def duration(seconds: float) -> str:
    minutes, whole = divmod(int(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {whole} s" if minutes else f"{whole} s"


def rough_duration(seconds: float) -> str:
    """For an estimate, which is never good to the second."""
    for limit, unit, name in ((90, 1, "s"), (5400, 60, "min"), (172_800, 3600, "h"), (6e7, 86_400, "days")):
        if seconds < limit:
            return f"{max(1, round(seconds / unit))} {name}"
    return f"{seconds / 31_557_600:,.0f} years"


def size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def series(items: Iterable[str], limit: int = 6) -> str:
    """Such as "a, b and c"."""
    listed = list(items)
    if len(listed) > limit:
        listed[limit - 1 :] = [f"{len(listed) - limit + 1} more"]
    return " and ".join(filter(None, [", ".join(listed[:-1]), *listed[-1:]]))


def cores(percent: float) -> str:
    if percent < 3:
        return "CPU idle"
    if percent < 90:
        return f"CPU at {percent:.0f}% of a core"
    return "one core at 100%" if percent < 115 else f"{percent / 100:.1f} cores busy"


def basename(path: str) -> str:
    return path.rpartition("/")[2]


def printable(text: str) -> str:
    """A terminal would obey control characters in a source line or a thread's name."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)


def function_name(name: str) -> str:
    """IPython 7 gives each statement of a cell a name of its own."""
    return "<module>" if name.startswith("<cell line") else name
