"""Runs the check of a new rescue, and starts it again without any variable that crashes or hangs it."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from jupyter_hangwatch.platforms.this_process import clock, is_readable
from jupyter_hangwatch.recovery.rescue import memory_guard, rescue_format
from jupyter_hangwatch.recovery.rescue.memory_guard import MemoryGuard, ShortOfMemoryError
from jupyter_hangwatch.recovery.rescue.messages import FromCheck, NotLoaded, Plan, SaveFinished, VariableBegun
from jupyter_hangwatch.transport.framing import Decoder, pack
from jupyter_hangwatch.transport.programs import python_command

_SECONDS = 90.0  # For one variable, which may have to import a large library from a slow disk.


class CheckError(Exception):
    """The check itself could not run."""


class Checked(NamedTuple):
    missing: dict[str, str]  # The variables, and the places within variables, that do not load.
    dangerous: dict[str, str]  # The variables that must never be loaded.
    untested: list[str]  # Those for which there was too little memory.


def check(
    path: Path, kernel: int, folder: str, on_variable: Callable[[VariableBegun], None], check_wanted: Callable[[], None]
) -> Checked:
    """`folder` is a private one, for whatever the user's modules write."""
    with rescue_format.opened(path) as (_, manifest):
        variables = manifest.variables
    dangerous: dict[str, str] = {}
    untested: list[str] = []
    while True:
        missing: dict[str, str] = {}
        try:
            with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
                plan = Plan(str(path), dangerous, None, scratch, tuple(untested))
                failure = _run(plan, MemoryGuard(kernel), missing, on_variable, check_wanted)
        except ShortOfMemoryError as error:
            if error.variable is None:
                return Checked({}, dangerous, [name for name in variables if name not in dangerous])
            untested.append(error.variable)
            for other, variable in variables.items():  # Loading these would load it too.
                if other not in untested and any(each in untested for each in variable.shares_with or ()):
                    untested.append(other)
            continue
        if not failure:
            return Checked(missing, dangerous, untested)
        name, reason = failure
        if name is None:
            raise CheckError(f"it could not be tested in a fresh process: {reason}")
        dangerous[name] = reason


def _run(
    plan: Plan,
    guard: MemoryGuard,
    missing: dict[str, str],
    on_variable: Callable[[VariableBegun], None],
    check_wanted: Callable[[], None],
) -> tuple[str | None, str] | None:
    """None if it ran to its end. Otherwise the variable at which it failed, and how."""
    # The kernel's GPU may be stuck or full, so the check keeps away from it.
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "MPLBACKEND": "agg"}
    command, pipe = python_command("jupyter_hangwatch.recovery.rescue.check"), subprocess.PIPE
    child = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment)
    assert child.stdin and child.stdout
    decoder, name, deadline = Decoder[FromCheck](FromCheck, msgspec.convert), None, clock() + _SECONDS
    with child:
        try:
            child.stdin.write(pack(plan))
            child.stdin.close()
            while clock() < deadline:
                check_wanted()
                guard.look(name)
                if not is_readable(child.stdout, memory_guard.INTERVAL):
                    continue
                if not (data := child.stdout.read(1 << 16)):
                    return name, "loading it crashed, or ran out of memory"
                for message in decoder.feed(data):
                    if isinstance(message, SaveFinished):
                        return None
                    if isinstance(message, NotLoaded):
                        missing[message.place] = message.reason
                    else:
                        name, deadline = message.name, clock() + _SECONDS
                        on_variable(message)
            return name, "loading it did not finish"
        finally:
            child.kill()
