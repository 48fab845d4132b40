"""Tells a Jupyter kernel from any other process."""

from __future__ import annotations

import contextlib
import itertools
import re
from pathlib import Path

from jupyter_hangwatch.model.words import basename
from jupyter_hangwatch.platforms import processes

_OPTIONS_WITH_A_VALUE = ("-X", "-W")


def connection_file(pid: int) -> Path | None:
    """None unless the process is an ipykernel. `ssh`, `srun` and the like only have one's command in their own."""
    arguments = processes.arguments(pid)
    names = [re.sub("^--?f=", "", each) for each in arguments if each.endswith(".json")]
    if not (names and any("ipykernel" in each for each in arguments) and is_python(pid)):
        return None
    # A profiler or a debugger is the program, but runs the kernel in its own process.
    is_kernel = "ipykernel" in _program(arguments) or _uses_zmq(pid)
    return Path(processes.path_in(pid, names[-1])) if is_kernel else None


def _program(arguments: list[str]) -> str:
    """The module, script or code that a Python command line runs."""
    for before, each in itertools.pairwise(arguments):
        if before == "-c" or (each.startswith("-m") and each != "-m"):
            return each
        if not each.startswith("-") and before not in _OPTIONS_WITH_A_VALUE:
            return basename(each)
    return ""


def _uses_zmq(pid: int) -> bool:
    with contextlib.suppress(*processes.FAILURES):
        threads = processes.process(pid, 0, processes.ThreadCache()).threads
        return any(thread.name.startswith("ZMQbg") for thread in threads)
    return False


def kernel_under(pid: int) -> int | None:
    """The process itself, or the kernel that it has started if it is a wrapper such as `conda run`."""
    kernels = [each for each in (pid, *processes.descendants(pid)) if connection_file(each)]
    # A forked worker has the same command line as its kernel, so keep only the first process with each.
    commands = {processes.command(each): each for each in reversed(kernels)}
    same_file = [each for each in commands.values() if _name(each) == _name(kernels[0])]
    return max(same_file, key=kernels.index, default=None)


def runs_elsewhere(pid: int) -> bool:
    """For a process that was started as a Python kernel: whether it is only a wrapper, with no kernel under it."""
    if processes.has_ended(pid) or kernel_under(pid):
        return False
    return not any(map(_uses_zmq, (pid, *processes.descendants(pid))))  # There are other kernels, such as xeus-python.


def _name(pid: int) -> str | None:
    path = connection_file(pid)
    return path.name if path else None


def is_python(pid: int) -> bool:
    """A process can change its command line, but not the files that it has mapped."""
    names = [processes.arguments(pid)[0]]
    with contextlib.suppress(OSError):
        names += processes.mapped_files(pid)
    return any(basename(name).lower().startswith(("python", "libpython", "pypy")) for name in names)
