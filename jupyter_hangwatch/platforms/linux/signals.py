"""Signals for a kernel and for its own children. Nothing calls these unless the user has asked."""

from __future__ import annotations

import contextlib
import os
import signal
import time

from jupyter_hangwatch.model.processes import InterruptHandling
from jupyter_hangwatch.platforms.linux import context, process, procfs, syscalls

_GRACE_SECONDS = 1.0
_SETTLE_SECONDS = 0.5


def interrupt(kernel: int) -> None:
    """Only the kernel is signalled, so the cell's background children live on."""
    targets = []
    with contextlib.suppress(OSError):
        if command := _system_command(kernel):
            targets += [command, *process.descendants(command)]
    # A signal for the whole process goes to another thread if py-spy has just paused the main one. Python would then
    # note it, but the main thread would sleep on.
    if not syscalls.signal_thread(kernel, kernel, signal.SIGINT):
        targets.insert(0, kernel)
    for pid in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGINT)


def _system_command(kernel: int) -> int | None:
    """`os.system` ignores the signal while it waits, and leaves it to the command."""
    deadline = time.monotonic() + _SETTLE_SECONDS
    while (
        context.interrupt_handling(procfs.table(f"/proc/{kernel}/status")) is InterruptHandling.IGNORED
        and time.monotonic() < deadline
    ):
        if wait := process.thread(kernel, kernel).wait:
            return wait.child
        time.sleep(0.005)  # A thread that py-spy has just paused needs a moment to get back to its wait.
    return None


def kill(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def may_signal(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def end_child(kernel: int, pid: int, started: float) -> None:
    """Ends a descendant of the kernel, unless its PID has been reused. `started` is on `clock`."""
    import psutil  # It would add to the memory of every watcher, and few ever end a child.

    with contextlib.suppress(psutil.Error, OSError):
        child = psutil.Process(pid)  # Its methods check again that the PID has not been reused.
        is_same = abs(procfs.seconds(procfs.stat(f"/proc/{pid}")[22]) - started) < 0.05
        if is_same and pid in process.descendants(kernel):
            child.terminate()
            deadline = time.monotonic() + _GRACE_SECONDS
            while not procfs.has_ended(pid) and time.monotonic() < deadline:
                time.sleep(0.02)
            child.kill()


def give_up_first(pid: int) -> None:
    """If memory runs out, the system should kill this helper of ours, and not the kernel."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/oom_score_adj", "w") as score:
        score.write("1000")
