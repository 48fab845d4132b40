"""Starting our own threads in a watched process."""

from __future__ import annotations

import _thread
import ctypes
import sys
import threading
from collections.abc import Callable
from typing import Any

from jupyter_hangwatch.platforms import this_process


def _hide_from_profilers() -> None:
    """From Python 3.12 cProfile follows every thread with one stack, so our calls would upset the program's times."""
    if sys.version_info >= (3, 11):
        state = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_Get", ctypes.pythonapi))()
        ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThreadState_EnterTracing", ctypes.pythonapi))(state)


def start_thread(work: Callable[[], None], name: str) -> threading.Thread:
    """Debuggers leave the thread alone. It takes no signals, because one would make it wait for the GIL."""

    def run() -> None:
        this_process.block_signals()
        _hide_from_profilers()
        work()

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.pydev_do_not_trace = thread.is_pydev_daemon_thread = True  # type: ignore[attr-defined]
    thread.start()
    return thread


unlisted_threads: list[dict[str, Any]] = []  # Each has the fields of an `evidence.PythonThread`.


def start_unlisted_thread(work: Callable[[], None], name: str) -> None:
    """`threading` does not learn of it, because a script may wait until `threading.active_count()` is 1."""

    def run() -> None:
        this_process.block_signals()
        _hide_from_profilers()
        entry = {"tid": threading.get_native_id(), "ident": threading.get_ident(), "name": name, "plumbing": True}
        unlisted_threads.append(entry)
        try:
            work()
        finally:
            unlisted_threads.remove(entry)

    _thread.start_new_thread(run, ())
