"""How the calling process lets itself be interrupted, and writes its stack, while the GIL is held."""

from __future__ import annotations

import _thread
import contextlib
import ctypes
import faulthandler
import functools
import os
import signal
import sys
import threading
import time

from jupyter_hangwatch.platforms.programs import find_program

INTERRUPT_EVENT = "Local\\hangwatch-interrupt-{pid}"
_FROZEN_SECONDS = 1.5
_IN_WAIT_THREAD = 4


def free_signal() -> int:
    """Only the process itself ever raises it. On Windows, nothing else can raise SIGTERM."""
    number = signal.SIGTERM if sys.platform == "win32" else signal.SIGUSR2
    return int(number) if signal.getsignal(number) == signal.SIG_DFL else 0


def raise_in_main_thread(number: int) -> None:
    if sys.platform == "win32":
        _thread.interrupt_main(signal.Signals(number))
    elif callable(signal.getsignal(number)):
        signal.pthread_kill(threading.main_thread().ident or 0, number)


def block_signals() -> None:
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


@functools.cache
def accept_interrupts() -> None:
    """ipykernel's interrupt on Windows needs the GIL. This event makes a thread of the system call C's `raise`."""
    if sys.platform == "win32":
        windows, pointer = ctypes.WinDLL("kernel32"), ctypes.c_void_p
        windows.CreateEventW.restype = pointer
        event = pointer(windows.CreateEventW(None, False, False, INTERRUPT_EVENT.format(pid=os.getpid())))
        callback, argument = ctypes.CDLL("ucrtbase")["raise"], pointer(signal.SIGINT)
        windows.RegisterWaitForSingleObject(ctypes.byref(pointer()), event, callback, argument, -1, _IN_WAIT_THREAD)


@functools.cache
def dump_stack_on_signal(log: int) -> int:
    """The signal is one that does nothing if a cell removes its handler. Windows has none, and relies on py-spy."""
    if sys.platform == "win32":
        if not find_program("py-spy"):
            threading.Thread(target=dump_stacks_when_frozen, args=[log], name="hangwatch timer", daemon=True).start()
        return 0
    if _has_handler(signal.SIGURG):
        return 0
    faulthandler.register(signal.SIGURG, log, all_threads=False)
    return int(signal.SIGURG)


def dump_stacks_when_frozen(log: int, seconds: float = _FROZEN_SECONDS) -> None:
    """Keeps postponing `faulthandler`'s timer. So it fires only if one call keeps the GIL, and no stack can move."""
    while True:
        postponed = time.monotonic()
        with contextlib.suppress(RuntimeError, OSError):
            faulthandler.dump_traceback_later(seconds, file=log)
        time.sleep(seconds / 4)
        if time.monotonic() - postponed >= seconds:
            with contextlib.suppress(OSError):
                os.ftruncate(log, 0)  # Those stacks are out of date now.


@functools.cache
def dump_stack_at_death(log: int) -> None:
    # A runtime such as the JVM handles crashes as part of its normal work, so its handlers must stay.
    if not faulthandler.is_enabled() and (sys.platform == "win32" or not _has_handler(signal.SIGSEGV)):
        faulthandler.enable(log, all_threads=False)


def _has_handler(number: int) -> bool:
    """`signal.getsignal` does not know those of native code. A `struct sigaction` begins with the handler."""
    action = (ctypes.c_void_p * 32)()
    ctypes.CDLL(None).sigaction(number, None, action)
    return bool(action[0])
