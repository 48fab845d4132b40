"""`numpy.memmap`: it comes back mapped to its file, and from a saved copy if that file has gone."""

from __future__ import annotations

import importlib
import mmap
import os
from typing import Any

from jupyter_hangwatch.model.exact_types import is_a, is_known
from jupyter_hangwatch.platforms import this_process
from jupyter_hangwatch.recovery.rescue.special_values import UnsavableError

_ALWAYS_COPIED, _COMPARED = 64 << 20, 1 << 20  # Bytes.


def is_mapping(root: Any) -> bool:
    return is_known(root, "numpy", "memmap") and type(root.base) is mmap.mmap


def file_of(root: Any) -> str | None:
    """The file that an array's memory shows. None if it has been deleted, or the array keeps its changes to itself."""
    owner = root.base.obj if type(root.base) is memoryview else root.base
    if type(owner) is not mmap.mmap or (is_a(root, "numpy", "memmap") and root.mode == "c"):
        return None
    return this_process.mapped_path(root.__array_interface__["data"][0], os.fspath(getattr(root, "filename", "") or ""))


def needs_copy(root: Any, path: str) -> bool:
    """A temporary file may go with the kernel. Any other large one is not worth the time and the disk."""
    is_temporary = any(part.lower().startswith(("tmp", "temp", "shm")) for part in path.split(os.sep))
    return bool(root.nbytes <= _ALWAYS_COPIED or is_temporary)


def open_again(path: str, mode: str, offset: int, shape: Any, dtype: Any, order: str) -> Any:
    numpy = importlib.import_module("numpy")
    needed = offset + int(numpy.prod(shape, dtype="int64")) * dtype.itemsize
    if not os.path.isfile(path):
        raise UnsavableError(f"its file {path} has gone")
    if os.path.getsize(path) < needed:  # NumPy would lengthen it.
        raise UnsavableError(f"its file {path} has become shorter")
    return numpy.memmap(path, dtype, mode, offset, shape, order)


def compare(path: str, mapped: Any, copy: Any) -> str | None:
    """What to say if the file no longer holds what was saved. Raises if it holds nothing, as after mode "w+"."""
    numpy = importlib.import_module("numpy")
    now, saved = _bytes_of(mapped), numpy.frombuffer(copy, "uint8")
    pieces = (slice(start, start + _COMPARED) for start in range(0, len(now), _COMPARED))
    if all(numpy.array_equal(now[piece], saved[piece]) for piece in pieces):
        return None
    if not now.any():
        raise UnsavableError(f"its file {path} now holds only zeros")
    return (
        f"{path} has changed since the save, and the memmap shows it as it is now; "
        "for the saved contents, move that file away and restore with --overwrite"
    )


def _bytes_of(array: Any) -> Any:
    return importlib.import_module("numpy").asarray(array).reshape(-1, order="A").view("uint8")


def make_view(is_memmap: bool, shape: Any, dtype: Any, root: Any, offset: int, strides: Any) -> Any:
    numpy = importlib.import_module("numpy")
    kind = type(root) if is_memmap else numpy.ndarray
    if root.dtype.hasobject:  # NumPy does not lend the memory of objects.
        first = numpy.asarray(root).reshape(-1, order="A")[offset // root.itemsize :]
        return numpy.lib.stride_tricks.as_strided(first, shape, strides)
    memory = _bytes_of(root) if root.dtype.kind in "mM" else root
    view = numpy.ndarray.__new__(kind, shape, dtype, memory, offset, strides)
    if kind is not numpy.ndarray:
        view.__array_finalize__(root)  # It takes the file's name from there.
    return view
