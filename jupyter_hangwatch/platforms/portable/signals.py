"""Signals for a kernel and its children, and how a kernel ended."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import signal
import sys
import time

import psutil

from jupyter_hangwatch.model.processes import Signal, SignalKind
from jupyter_hangwatch.platforms.linux import vocabulary
from jupyter_hangwatch.platforms.portable.handlers import INTERRUPT_EVENT
from jupyter_hangwatch.platforms.portable.process import ThreadCache, descendants, has_ended, process

# Snapshots store a signal by its number on Linux, so Windows' statuses become those too. Jupyter ends a kernel with 1.
_WINDOWS_STATUSES = {
    0xC0000005: SignalKind.SEGMENTATION_FAULT,
    0xC00000FD: SignalKind.SEGMENTATION_FAULT,
    0xC000001D: SignalKind.ILLEGAL_INSTRUCTION,
    0xC0000094: SignalKind.ARITHMETIC_ERROR,
    0xC0000409: SignalKind.ABORT,
    0xC000013A: SignalKind.INTERRUPT,
    1: SignalKind.TERMINATE,
    15: SignalKind.TERMINATE,
}
_SYNCHRONIZE_AND_QUERY, _EVENT_MODIFY_STATE = 0x101000, 2


def signal_numbered(number: int) -> Signal:
    return vocabulary.signal_numbered(number)


def signal_of_kind(kind: SignalKind) -> Signal:
    return vocabulary.signal_of_kind(kind)


def interrupt(kernel: int) -> None:
    if sys.platform == "win32":
        import _winapi

        windows = ctypes.WinDLL("kernel32")
        windows.OpenEventW.restype = ctypes.c_void_p
        if event := windows.OpenEventW(_EVENT_MODIFY_STATE, False, INTERRUPT_EVENT.format(pid=kernel)):
            windows.SetEvent(ctypes.c_void_p(event))
            _winapi.CloseHandle(event)
    else:
        with contextlib.suppress(OSError):
            os.kill(kernel, signal.SIGINT)


def signal_thread(pid: int, tid: int, number: int) -> bool:
    """Only the request for a stack is sent. It goes to the process, whose main thread takes it as a rule."""
    if sys.platform == "win32" or number != signal.SIGURG:
        return False
    with contextlib.suppress(OSError):
        os.kill(pid, number)
        return True
    return False


def kill(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        psutil.Process(pid).kill()


def may_signal(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process().username() in ("root", psutil.Process(pid).username())
    return False


def end_child(kernel: int, pid: int, started: float) -> None:
    with contextlib.suppress(psutil.Error, OSError):
        child = psutil.Process(pid)
        is_same = abs(process(pid, 0.0, ThreadCache()).started - started) < 0.5
        if is_same and pid in descendants(kernel):
            child.terminate()
            if not wait_for_end(pid, None, 1.0):
                child.kill()


def is_ending(pid: int) -> bool:
    """It is asked about the group marker. There is none here, so any kill may have been Jupyter's."""
    return True


@functools.cache
def _handle(pid: int) -> int | None:
    """Windows keeps an exit status for as long as somebody holds this."""
    if sys.platform == "win32":
        import _winapi

        with contextlib.suppress(OSError):
            return _winapi.OpenProcess(_SYNCHRONIZE_AND_QUERY, False, pid)
    return None


def wait_for_end(pid: int, pidfd: int | None, seconds: float) -> bool:
    if sys.platform == "win32" and (handle := _handle(pid)):
        import _winapi

        return _winapi.WaitForSingleObject(handle, int(1000 * seconds)) == _winapi.WAIT_OBJECT_0
    deadline = time.monotonic() + seconds
    while not (is_over := has_ended(pid)) and time.monotonic() < deadline:
        time.sleep(0.01)
    return is_over


def exit_code(pid: int, pidfd: int | None) -> int | None:
    """Known only on Windows."""
    if sys.platform == "win32" and (handle := _handle(pid)):
        import _winapi

        kind = _WINDOWS_STATUSES.get(status := _winapi.GetExitCodeProcess(handle))
        return -signal_of_kind(kind).number if kind else status
    return None


def give_up_first(pid: int) -> None:
    """The system does not ask."""
