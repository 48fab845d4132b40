"""Private, atomic files in Jupyter's runtime directory, by which watchers tell the command line what they see."""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from jupyter_core.paths import jupyter_runtime_dir


def folder() -> Path:
    return Path(jupyter_runtime_dir()) / "hangwatch"


def write_private(path: Path, text: str) -> None:
    """A reader sees the old file or the new one, and only its owner can read it."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def _identity(pid: int) -> str | None:
    """Tells this process from any that had its PID before, or has it on a machine that shares the home directory."""
    try:
        started = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
        return f"{os.uname().nodename}-{pid}-{started}"
    except (OSError, IndexError):
        return None


class KernelRecord:
    """One kernel's entry. A full or read-only disk loses the entry, and nothing else."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.path = folder() / f"{_identity(pid)}.json"

    def write(self, status: dict[str, Any]) -> None:
        with contextlib.suppress(OSError):
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            write_private(self.path, json.dumps({"pid": self.pid, **status}))

    def read(self) -> dict[str, Any] | None:
        try:
            status = json.loads(self.path.read_bytes())
        except (OSError, ValueError):
            return None
        return status if isinstance(status, dict) else None

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()


def remove_stale() -> None:
    """Entries of this machine whose watcher was killed along with its kernel."""
    with contextlib.suppress(OSError):
        for path in folder().glob("*-*-*.json"):
            host, pid, _ = path.stem.rsplit("-", 2)
            if host == os.uname().nodename and pid.isdigit() and path.stem != _identity(int(pid)):
                path.unlink(missing_ok=True)


def live_kernels() -> list[dict[str, Any]]:
    pids = {path.stem.split("-")[-2] for path in folder().glob("*-*-*.json")}
    records = (KernelRecord(pid).read() for pid in sorted(int(pid) for pid in pids if pid.isdigit()))
    return [record for record in records if record]
