"""Facts about the calling process."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import time
from typing import NoReturn

from jupyter_hangwatch.platforms.descriptor import Descriptor

_PIDFD_OPEN = 434  # We make the system call ourselves, because conda's builds of Python lack `os.pidfd_open`.


def clock() -> float:
    """Seconds on a clock that all processes share, and that keeps counting while the machine is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@functools.cache
def own_handle() -> Descriptor | None:
    """A descriptor through which a watcher can learn how this process ended, even if it starts after that end."""
    number = ctypes.CDLL(None).syscall(*map(ctypes.c_long, (_PIDFD_OPEN, os.getpid(), 0)))
    with contextlib.suppress(OSError):
        return Descriptor.taking(number) if number >= 0 else None
    return None


def environ_address() -> int:
    """The address of the C library's `environ`, or 0."""
    with contextlib.suppress(ValueError):
        return ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(None), "environ"))
    return 0


def become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """Runs a program in this process's place, so that its signals, streams and exit status need no passing on."""
    os.execve(command[0], command, environment)


def main_thread_id() -> int:
    # `threading` still gives the parent's id in a process that was forked.
    return os.getpid()


def working_directory() -> str:
    """Unlike `os.getcwd`, this works after the directory has been deleted."""
    return os.path.realpath("/proc/self/cwd")


def uncollected_exit_code(child: int) -> int | None:
    """The code of a child that has ended, negative for a signal. The child is left for its owner to collect."""
    status = os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if not status:
        return None
    return status.si_status if status.si_code == os.CLD_EXITED else -status.si_status
