"""Loops that keep trying, and that only something outside can end."""

from __future__ import annotations

import itertools
import re

from jupyter_hangwatch.analysis import libraries, phrases, progress
from jupyter_hangwatch.analysis.frames import short_path
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.loops import structure
from jupyter_hangwatch.model.processes import WaitKind
from jupyter_hangwatch.model.report import Confidence, Finding
from jupyter_hangwatch.model.words import code
from jupyter_hangwatch.rules.registry import Family, rule

_FEWEST_TURNS = 3
_STATUS_ADVICE = {
    r"\b429\b|RateLimit|Too Many Requests": "The server refuses for a rate limit or a quota. If the quota is used up, "
    "no retry can succeed: check the account.",
    r"\b40[13]\b|Authentication|PermissionDenied": "The server refuses the credentials, which no retry will change.",
    r"\b40[04]\b|\b422\b": "The server rejects the request itself, which no retry will change.",
    r"^(?:Key|Name|Type|Attribute|Index|Value|ZeroDivision)Error": "This looks like a mistake in the code or the data. "
    "Catch only the errors that a retry can cure.",
    r"Connect|refused|resol": "Check that the server is up, and that its address is right.",
}


@rule("polling-loop", Family.SPINS, order=8, while_active=True)
def retry_loop(thread: ThreadView) -> Finding | None:
    """Quiet: a loop of yours, or a library's, keeps catching an error and gets no further. The card quotes the error
    and says how often it came."""
    process = thread.process
    failure = next((each for each in process.evidence.failures if each.tid == thread.tid), None)
    if not failure or failure.times < 2 or failure.last_at == failure.first_at:
        return None
    frame, is_users = failure.frame, process.code.is_users(failure.frame)
    # Libraries also use exceptions for their ordinary work. One that retries sleeps in between.
    sleeps = any(s.thread.wait and s.thread.wait.kind is WaitKind.SLEEP for s in process.evidence.samples[-6:])
    if not (is_users or sleeps or libraries.retry_in(frame)) or failure.text.startswith(
        ("Empty", "BlockingIO", "Stop")
    ):
        return None
    catcher = (
        f"The loop around {process.code.place(frame)}" if is_users else code(short_path(frame.file).partition("/")[0])
    )
    error = code(failure.text) if failure.text else "an error, which it does not keep,"
    specific = (advice for pattern, advice in _STATUS_ADVICE.items() if re.search(pattern, failure.text))
    warning, advice = phrases.swallow_warning(thread)
    return Finding(
        "The same attempt keeps failing",
        "retrying after an error",
        (f"{catcher} has met {error} at least {failure.times} times, and tries again.", *warning),
        (*itertools.islice(specific, 1), "Limit the number of attempts, so that the error is raised.", *advice),
        since=failure.first_at,
        opening="Repeating",
    )


@rule("polling-loop", Family.SPINS, order=35, fallback=True, while_active=True)
def active_polling(thread: ThreadView) -> Finding | None:
    """Quiet: a `while` loop keeps asking, by a request or a command, while none of its variables changes and
    it prints nothing new."""
    evidence, user_code = thread.process.evidence, thread.process.code
    running = {(f.file, structure.line_of(loop)): loop for f, loop in user_code.loops(thread.stack.frames)}
    for state in reversed(evidence.loops):
        loop = running.get((state.frame.file, state.frame.line))
        if not loop or state.tid != thread.tid or state.turns < _FEWEST_TURNS or structure.is_forever(loop):
            continue
        # While the kernel's own threads are at work, the wait for them is healthy.
        helpers = [evidence.signs.get(sign, 0.0) for sign in (progress.THREADS, progress.FILES, progress.GPU)]
        if thread.peers.busy or any(child.main.is_busy for child in thread.process.children.workers):
            return None
        # What its test reads may move although no variable does, as an item of an array can.
        own = (track for track in evidence.tracks if track.key.startswith(f"{state.frame.file}:{state.frame.line}:"))
        helpers += [at for track in own for at, _ in track.points[1:]]
        warning, advice = phrases.swallow_warning(thread)
        return Finding(
            "A loop keeps checking for something that has not happened",
            "polling",
            (f"{user_code.quote(state.frame)} keeps asking, and its variables stay the same.", *warning),
            ("Check that whatever it waits for is still on its way, and give the loop a deadline.", *advice),
            Confidence.POSSIBLE,
            since=max(state.unchanged_since, evidence.outputs.get(progress.NEW_OUTPUT, 0.0), *helpers),
            opening="Repeating",
        )
    return None
