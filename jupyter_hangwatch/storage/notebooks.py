"""Tells whether a notebook is one that was seen before. A path cannot: it changes, and is then given to another."""

from __future__ import annotations

import functools
import os
import re
import stat
from typing import NamedTuple

from jupyter_hangwatch.platforms import processes

_RANDOM_ID = re.compile(r"[\w-]{8,64}")  # Some tools number the cells, so that all notebooks have the same ids.
_REUSED_NAME = re.compile(r"Untitled\d*\.ipynb")
_MOST_CELLS = 200


class Sighting(NamedTuple):
    """A notebook as its kernel knew it. This is stored, so a name never changes and a new field has a default."""

    path: str | None
    since: float  # The Unix time at which the path is known to have been this notebook's.
    birth: tuple[int, float] | None = None
    cells: tuple[str, ...] = ()  # Their ids.
    last_cell: str | None = None  # The one that ran last.

    def is_at(self, path: str) -> bool:
        birth = _birth(path)
        if birth and birth == self.birth:
            return True
        cells = cell_ids(path) if self.cells else frozenset()
        if not cells.isdisjoint(self.cells):
            if not self.path or path == self.path:
                return True
            # A rename keeps the file, so another file under another name is a copy.
            return not (birth and self.birth) and cell_ids(self.path).isdisjoint(self.cells)
        if cells or path != self.path:
            return False
        # Editors and version control replace a file too, so a newer one is another only if Jupyter chose its name.
        return not (birth and birth[1] > self.since and _REUSED_NAME.fullmatch(os.path.basename(path)))


class KernelsNotebook:
    """Follows a running kernel's notebook. The kernel is told its path once, and never of a rename."""

    def __init__(self, pid: int, path: str | None) -> None:
        self._pid, self._path = pid, path
        self._file = processes.path_in(pid, os.path.expanduser(path)) if path else ""
        self._birth, self._started = _birth(self._file), processes.start_time(pid)
        if self._birth and self._birth[1] > self._started:
            self._birth = None  # It took the name after the kernel's own notebook was renamed.
        self._cells: tuple[str, ...] = ()

    def note_run(self, cell: str | None) -> None:
        if cell and _RANDOM_ID.fullmatch(cell):
            self._cells = (cell, *(other for other in self._cells if other != cell))[:_MOST_CELLS]

    def sighting(self) -> Sighting:
        run, on_disk = self._cells, cell_ids(self._file)
        is_ours = (self._birth and self._birth == _birth(self._file)) or not on_disk.isdisjoint(run)
        cells = (*run, *sorted(on_disk.difference(run) if is_ours else ()))[:_MOST_CELLS]
        birth = _birth(self._file) if is_ours else self._birth  # An editor may have replaced the file.
        return Sighting(self._path, self._started, birth, cells, run[0] if run else None)


def _birth(path: str) -> tuple[int, float] | None:
    return processes.file_birth(os.path.expanduser(path))


def cell_ids(path: str) -> frozenset[str]:
    """Empty for anything but a notebook of format 4.5 or later."""
    path = os.path.expanduser(path)
    try:
        status = os.stat(path)
        return _read_ids(path, status.st_mtime_ns, status.st_size) if stat.S_ISREG(status.st_mode) else frozenset()
    except (OSError, ValueError):
        return frozenset()


@functools.lru_cache(maxsize=64)
def _read_ids(path: str, *version: int) -> frozenset[str]:
    import msgspec  # It passes over the outputs without building them. Most kernels never get here.

    cell = msgspec.defstruct("Cell", [("id", str, "")])
    notebook = msgspec.defstruct("Notebook", [("cells", list[cell])])  # type: ignore[valid-type]
    with open(path, "rb") as file:
        try:
            cells = msgspec.json.decode(file.read(), type=notebook).cells  # type: ignore[attr-defined]
        except (msgspec.DecodeError, RecursionError):
            return frozenset()
    return frozenset(each.id for each in cells if _RANDOM_ID.fullmatch(each.id))
