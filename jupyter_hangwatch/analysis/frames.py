"""Tells whether a frame belongs to the user, a library, Jupyter or the system."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Sequence

from jupyter_hangwatch.model.selection import INSTALLED_CODE
from jupyter_hangwatch.model.stacks import Frame
from jupyter_hangwatch.model.words import basename
from jupyter_hangwatch.model.workers import DYNAMIC_CODE

_INSTALLED = re.compile(INSTALLED_CODE)
# Our code that runs in the kernel. Stored snapshots may come from a release in which it was all in `kernel`.
_OURS = re.compile(r"/jupyter_hangwatch/(?:agent|integrations|live|platforms|recovery|transport|kernel)/")
_JUPYTER = re.compile(rf"/(?:IPython|ipykernel|jupyter_client|debugpy|google/colab)/|{_OURS.pattern}")
_SYSTEM = re.compile(r"lib(?:c|m|dl|rt|pthread|gcc_s|stdc\+\+)[.-]|ld-|linux-vdso|\[vdso")
_INTERPRETER = re.compile(r"(?:lib)?python")


@functools.lru_cache(maxsize=1024)
def is_users_file(path: str) -> bool:
    if path == DYNAMIC_CODE:
        return True
    return bool(path) and not path.startswith("<") and not (_INSTALLED.search(path) or _OURS.search(path))


def is_jupyter(frame: Frame) -> bool:
    return frame.library is None and not is_users_file(frame.file) and bool(_JUPYTER.search(frame.file))


def library_name(frame: Frame) -> str:
    return basename(frame.library or "")


def is_ctypes(frame: Frame) -> bool:
    return library_name(frame).startswith(("libffi", "_ctypes."))


def is_system(frame: Frame) -> bool:
    """A native frame that never explains anything: the C library, or the glue that ctypes calls through."""
    return is_ctypes(frame) or bool(_SYSTEM.match(library_name(frame)))


def is_interpreter(frame: Frame) -> bool:
    return bool(_INTERPRETER.match(library_name(frame)))


def is_unnamed(frame: Frame) -> bool:
    return frame.name.startswith("0x")


def short_path(path: str) -> str:
    return _INSTALLED.split(path)[-1].removeprefix("site-packages/").removeprefix("dist-packages/")


def python_only(frames: Iterable[Frame]) -> tuple[Frame, ...]:
    return tuple(frame for frame in frames if frame.library is None)


def within_cell(frames: Sequence[Frame]) -> tuple[Frame, ...]:
    """The frames inside IPython's call of the cell, or all of them if there is no such call."""
    for i in reversed(range(len(frames))):
        if frames[i].function == "run_code" and is_jupyter(frames[i]):
            return tuple(frames[:i])
    return tuple(frames)


@functools.lru_cache(maxsize=8192)
def _has(pattern: str, path: str) -> bool:
    return bool(re.search(pattern, path))


def find(frames: Iterable[Frame], file: str, name: str = ".*") -> Frame | None:
    """The innermost frame whose file (or library) contains the first pattern, and whose whole name is the second."""
    for frame in frames:
        if _has(file, frame.library or frame.file) and re.fullmatch(name, frame.function):
            return frame
    return None
