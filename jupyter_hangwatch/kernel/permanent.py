"""What is set up once per process and outlives an unload, because taking it back would not be safe."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import faulthandler
import functools
import os
import shutil
import signal
import tempfile

from .. import protocol

_LONGEST_FOLDER = 70  # A Unix socket's whole path must fit in 107 bytes.


@functools.cache
def folder() -> str:
    """Private to the user, and on a local disk, which a home directory often is not."""
    parent = tempfile.gettempdir()
    path = tempfile.mkdtemp(prefix="hangwatch-", dir=parent if len(os.fsencode(parent)) <= _LONGEST_FOLDER else "/tmp")
    atexit.register(_remove, path, os.getpid())
    return path


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker runs exit handlers too.
        shutil.rmtree(path, ignore_errors=True)


@functools.cache
def stack_signal() -> int:
    """A signal on which a thread writes its own Python stack, for where ptrace is denied. 0 if none is free."""
    candidates = range(signal.SIGRTMIN + 4, signal.SIGRTMIN + 12)
    number = next((each for each in candidates if signal.getsignal(each) == signal.SIG_DFL), 0)
    if number:
        log = os.open(os.path.join(folder(), protocol.FAULT_LOG), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        # Dumping all threads can crash the process.
        faulthandler.register(number, log, all_threads=False)
    return number


def environ_address() -> int:
    with contextlib.suppress(ValueError):
        return ctypes.addressof(ctypes.c_void_p.in_dll(ctypes.CDLL(None), "environ"))
    return 0
