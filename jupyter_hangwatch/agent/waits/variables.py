"""What the user's frames of one thread or task hold: their locks, their arguments, and all that they refer to."""

from __future__ import annotations

import contextlib
import re
import types
from collections.abc import Iterator, Sequence
from typing import Any

from jupyter_hangwatch.agent.lines import described, file_of
from jupyter_hangwatch.agent.values.descriptions import describe
from jupyter_hangwatch.agent.values.evaluation import Evaluator, names_in
from jupyter_hangwatch.agent.values.reader import look_up
from jupyter_hangwatch.agent.waits.blocked import lock_in, owner_of
from jupyter_hangwatch.live import objects as live
from jupyter_hangwatch.live.frames import Frame
from jupyter_hangwatch.live.objects import Live
from jupyter_hangwatch.live.paths import UnreadableError
from jupyter_hangwatch.model.selection import INSTALLED_CODE

_NOT_THE_USERS = re.compile(rf"{INSTALLED_CODE}|^<frozen|/jupyter_hangwatch/(?:agent|integrations)/")
_MOST_FRAMES, _MOST_NAMES, _MOST_ARGUMENTS, _MOST_ATTRIBUTES = 6, 60, 4, 12


def users_frames(frames: Sequence[Frame]) -> list[Frame]:
    """The innermost few and the outermost."""
    found = [frame for frame in frames if not _NOT_THE_USERS.search(file_of(frame.code))]
    return found[: _MOST_FRAMES - 1] + found[_MOST_FRAMES - 1 :][-1:]


def locks_in(
    waiter: int, frames: Sequence[Frame], wanted: dict[str, list[str]], owners: dict[int, int]
) -> Iterator[dict[str, Any]]:
    """Each has the fields of a `LockIdentities`. `owners` gains Python's id of the thread that owns each `RLock`."""
    for frame in reversed(frames):
        if expressions := wanted.get(f"{file_of(frame.code)}:{frame.line}"):
            names = list({name: None for expression in expressions for name in names_in(expression)})
            evaluator, found = Evaluator([look_up(names, [frame])], {}), [0] * len(expressions)
            for index, expression in enumerate(expressions):
                with contextlib.suppress(Exception):
                    if type(lock := lock_in(evaluator.evaluate(expression))) is Live:
                        found[index] = lock.identity
                        owners.update({lock.identity: owner} if (owner := owner_of(lock)) else {})
            yield {"tid": waiter, "frame": described(frame), "identities": found}


def arguments_of(frames: Sequence[Frame]) -> dict[str, dict[str, Any]]:
    for frame in frames[-1:]:
        names = frame.code.co_varnames[: min(frame.code.co_argcount, _MOST_ARGUMENTS)]
        with contextlib.suppress(UnreadableError):
            return {name: describe(_text_of_path(value) or value) for name, value in frame.variables(names).items()}
    return {}


def _text_of_path(value: object) -> str | None:
    """A path keeps its text once it has been used."""
    text = live.attribute_or(value, "_str") if live.is_a(value, "pathlib", "PurePath") else None
    return text if type(text) is str else None


def objects_named_in(frames: Sequence[Frame]) -> dict[int, str]:
    """By identity, the objects that these frames name. The name in the innermost frame wins."""
    found: dict[int, str] = {}
    for frame in reversed(frames):
        names = frame.code.co_names[:_MOST_NAMES]
        with contextlib.suppress(UnreadableError):
            values = frame.globals(names) | frame.variables(frame.names[:_MOST_NAMES])
            if type(owner := values.get("self")) is Live:
                values |= {f"self.{name}": live.attribute_or(owner, name) for name in names[:_MOST_ATTRIBUTES]}
            for name, value in values.items():
                if live.is_exactly(value, types.MethodType):
                    value, name = live.attribute(value, "__self__"), ""
                elif name == "self.function" and live.is_exactly(value, types.BuiltinMethodType):  # That of a timer.
                    value, name = live.attribute(value, "__self__", is_native=True), ""
                if type(value) is Live:
                    found[value.identity] = name
    return found
