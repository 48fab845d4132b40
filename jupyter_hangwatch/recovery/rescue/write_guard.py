"""Keeps the user's files as they are while the user's code runs for a save: `__reduce__`, imports, `__setstate__`.

There are two layers. Python's file functions are redirected to a scratch folder, so that such code still works.
Whatever gets past them is refused, by the system if it can, and otherwise by an audit hook.
"""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import io
import os
import pathlib
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from typing import Any

from jupyter_hangwatch.platforms import this_process

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_LARGEST_COPY = 16 << 20  # Bytes. A larger file that is opened for an update can only be read.
# For each audit event that changes a file, the positions of the paths that it changes.
_EVENTS = {
    **dict.fromkeys(("os.remove", "os.rmdir", "os.mkdir", "os.truncate", "os.chmod", "os.chown", "os.utime"), (0,)),
    **dict.fromkeys(("os.setxattr", "os.removexattr", "shutil.rmtree", "sqlite3.connect"), (0,)),
    **dict.fromkeys(("os.rename", "os.link"), (0, 1)),
    **dict.fromkeys(("os.symlink", "_winapi.CopyFile2"), (1,)),
}
_PROGRAMS = {"subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.startfile"}
replaced: dict[int, tuple[str, str]] = {}  # By the id of each redirected function: its module and its name.
_unread: dict[str, str] = {}  # By its stand-in, each file that has been written and not read again.
_own_folders: dict[threading.Thread, list[str]] = {}


def guard_process(scratch: str) -> None:
    """For a process that is thrown away afterwards. It cannot be undone."""
    sys.dont_write_bytecode = True
    tempfile.tempdir = os.environ["TMPDIR"] = scratch = tempfile.mkdtemp(dir=scratch)
    if not this_process.forbid_writes(scratch):
        sys.addaudithook(functools.partial(_refuse_writes, [scratch]))
    _Redirection(scratch).install()


def guard_thread() -> None:
    """For a thread of the kernel itself, where no function may be replaced. It can write only new temporary files."""
    if not _own_folders:
        sys.addaudithook(_refuse_threads_writes)
    _own_folders[threading.current_thread()] = []


def take_unread() -> list[str]:
    """The files that code has written since the last call, and may expect to find when its object is loaded."""
    paths = [path for stand_in, path in _unread.items() if os.path.isfile(stand_in)]
    _unread.clear()
    return paths


def _refuse_threads_writes(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" or event in _EVENTS or event in _PROGRAMS or event.startswith("tempfile."):
        for thread, folders in list(_own_folders.items()):
            if thread.ident == threading.get_ident() and thread.is_alive():
                _refuse_writes(folders, event, arguments)


def _refuse_writes(allowed: list[str], event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        paths = arguments[:1] if arguments[2] & _WRITES else ()
    elif event in _EVENTS:
        paths = tuple(arguments[index] for index in _EVENTS[event])
    elif event in _PROGRAMS:
        raise PermissionError(errno.EACCES, "No program may be started during a save")
    else:
        if event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
            allowed.append(os.fsdecode(arguments[0]))
        return
    for path in (os.fsdecode(path) for path in paths if not isinstance(path, int)):
        is_nothing = path in (os.devnull, ":memory:", "") or (event == "open" and os.path.isdir(path))
        # `rmtree` has been let in already, and then names each entry relative to a descriptor.
        is_entry = event in ("os.remove", "os.rmdir") and arguments[-1] not in (None, -1)
        if not is_nothing and not is_entry and not any(_is_within(os.path.abspath(path), each) for each in allowed):
            raise PermissionError(errno.EACCES, "No file may be changed during a save", path)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


class _Redirection:
    """A file that is written gets a stand-in under the scratch folder, which is also what is read from then on."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._stand_ins: set[str] = set()

    def install(self) -> None:
        wrappers: dict[Callable[..., Any], tuple[str, ...]] = {}
        wrappers[self._open_descriptor], wrappers[self._make_folder] = ("open",), ("mkdir",)
        wrappers[self._move], wrappers[self._look] = ("rename", "replace", "link"), ("stat", "lstat", "listdir")
        wrappers[self._change] = ("remove", "unlink", "rmdir", "truncate", "chmod", "chown", "utime")
        for wrapper, names in wrappers.items():
            for name in filter(vars(os).__contains__, names):
                _replace(os, name, wrapper)
        _replace(shutil, "rmtree", self._remove_tree)
        _replace(io, "open", self._open)
        builtins.open = io.open

    def _stand_in(self, path: Any, options: dict[str, Any]) -> str | None:
        """None for what is not redirected."""
        if not isinstance(path, (str, bytes, os.PathLike)) or any(
            options[k] is not None for k in options if "_fd" in k
        ):
            return None
        whole = os.path.abspath(os.fsdecode(path))
        if _is_within(whole, self._scratch) or os.fsdecode(path) == os.devnull:
            return None
        return os.path.join(self._scratch, "files", whole.replace(":", "").lstrip(os.sep))

    def _for_reading(self, path: Any, options: dict[str, Any]) -> Any:
        stand_in = self._stand_in(path, options) if self._stand_ins else None
        return stand_in if stand_in in self._stand_ins else path

    def _for_writing(self, path: Any, options: dict[str, Any], keeps_contents: bool) -> Any:
        """None if the contents matter, and are too large to copy."""
        if not (stand_in := self._stand_in(path, options)):
            return path
        if stand_in not in self._stand_ins:
            if os.path.isdir(path):  # A file with no name is to be made there.
                return self._scratch
            os.makedirs(os.path.dirname(stand_in), exist_ok=True)
            if keeps_contents and os.path.isfile(path):
                if os.path.getsize(path) > _LARGEST_COPY:
                    return None
                shutil.copyfile(path, stand_in)
            self._stand_ins.add(stand_in)
        return stand_in

    def _open(self, real: Any, /, file: Any, mode: str = "r", *more: Any, **options: Any) -> Any:
        if options.get("opener"):  # It will call `os.open`.
            return real(file, mode, *more, **options)
        if not set(mode) & set("wax+"):
            _unread.pop(stand_in := self._for_reading(file, {}), None)
            return real(stand_in, mode, *more, **options)
        if (stand_in := self._for_writing(file, {}, "+" in mode and "w" not in mode)) is None:
            return real(file, "rb" if "b" in mode else "r", *more, **options)
        if stand_in in self._stand_ins and "a" not in mode:  # What is appended is a log, not the object's state.
            _unread[stand_in] = os.fsdecode(file)
        return real(stand_in, mode, *more, **options)

    def _open_descriptor(self, real: Any, /, path: Any, flags: int, *more: Any, **options: Any) -> Any:
        if not flags & _WRITES:
            return real(self._for_reading(path, options), flags, *more, **options)
        if (stand_in := self._for_writing(path, options, not flags & os.O_TRUNC)) is None:
            return real(path, flags & ~_WRITES, *more, **options)
        return real(stand_in, flags, *more, **options)

    def _make_folder(self, real: Any, /, path: Any, *more: Any, **options: Any) -> Any:
        if self._stand_in(path, options) and os.path.exists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), path)
        return real(self._for_writing(path, options, False), *more, **options)

    def _move(self, real: Any, /, src: Any, dst: Any, **options: Any) -> Any:
        source = self._for_writing(src, options, True)
        if source not in (None, self._scratch):
            real(source, target := self._for_writing(dst, options, False), **options)
            if target in self._stand_ins:
                _unread[target] = os.fsdecode(dst)

    def _look(self, real: Any, /, path: Any = ".", **options: Any) -> Any:
        return real(self._for_reading(path, options), **options)

    def _change(self, real: Any, /, path: Any, *more: Any, **options: Any) -> Any:
        stand_in = self._stand_in(path, options)
        if stand_in is None or stand_in in self._stand_ins:
            real(stand_in or path, *more, **options)
        elif real.__name__ in ("remove", "unlink"):
            os.lstat(path)  # It raises if there is no such file.
            self._for_writing(path, options, False)  # The stand-in is never made, so the file seems to be gone.

    def _remove_tree(self, real: Any, /, path: Any, *more: Any, **options: Any) -> None:
        if (stand_in := self._stand_in(path, options)) and stand_in not in self._stand_ins and os.path.isdir(path):
            os.makedirs(stand_in, exist_ok=True)
            self._stand_ins.add(stand_in)
        real(stand_in or path, *more, **options)


def _replace(module: Any, name: str, wrapper: Callable[..., Any]) -> None:
    real = getattr(module, name)
    substitute = functools.update_wrapper(_Substitute(wrapper, real), real)
    replaced[id(real)] = module.__name__, name
    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        with contextlib.suppress(KeyError):
            abilities.remove(real)
            abilities.add(substitute)
    setattr(module, name, substitute)
    if getattr(accessor := getattr(pathlib, "_NormalAccessor", None), name, None) is real:  # Only Python 3.10 has it.
        setattr(accessor, name, substitute)


class _Substitute:
    """A function would become a method in a class that stores it, which a built-in one does not."""

    def __init__(self, wrapper: Callable[..., Any], real: Callable[..., Any]) -> None:
        self._call = functools.partial(wrapper, real)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(*arguments, **options)
