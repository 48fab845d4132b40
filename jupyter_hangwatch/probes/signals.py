"""Signals for a kernel and for its own children. Nothing calls these unless the user has asked."""

from __future__ import annotations

import contextlib
import os
import signal
import time

import psutil

from . import context, process, procfs

_GRACE_SECONDS = 1.0


def interrupt(kernel: int) -> None:
    """Only the kernel is signalled, so the cell's background children live on."""
    targets = [kernel]
    with contextlib.suppress(OSError):
        # `os.system` ignores the signal while it waits, and leaves it to the command.
        wait = process.thread(kernel, kernel).wait
        if wait and wait.child and context.sigint(procfs.table(f"/proc/{kernel}/status")) == "ignored":
            targets += [wait.child, *process.descendants(wait.child)]
    for pid in targets:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGINT)


def end_child(kernel: int, pid: int, started: float) -> None:
    """Unless that PID is by now another process's. `started` is in seconds since boot."""
    with contextlib.suppress(psutil.Error, OSError):
        child = psutil.Process(pid)  # Its methods check again that the PID has not been reused.
        is_same = abs(procfs.seconds(procfs.stat(f"/proc/{pid}")[22]) - started) < 0.05
        if is_same and pid in process.descendants(kernel):
            child.terminate()
            deadline = time.monotonic() + _GRACE_SECONDS
            while not procfs.has_ended(pid) and time.monotonic() < deadline:
                time.sleep(0.02)
            child.kill()
