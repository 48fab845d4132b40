"""Marks the running servers that do not take a card's updates for kernel activity."""

from __future__ import annotations

import contextlib
from pathlib import Path

from jupyter_hangwatch.platforms import processes
from jupyter_hangwatch.storage.files import make_private, runtime_folder


def _path(pid: int) -> Path:
    return runtime_folder() / "servers" / str(processes.identity(pid))


def mark(pid: int) -> None:
    with contextlib.suppress(OSError):
        make_private(_path(pid).parent)
        _path(pid).touch(0o600)


def unmark(pid: int) -> None:
    with contextlib.suppress(OSError):
        _path(pid).unlink()


def is_marked(pid: int) -> bool:
    try:
        return _path(pid).exists()
    except OSError:
        return False
