"""What `os.stat` does not say of a file."""

from __future__ import annotations

import ctypes
import os
import struct

_AT_FDCWD, _STATX_INO, _STATX_BTIME = -100, 0x100, 0x800
_STATX = struct.Struct("=I28xQ40xqI164x")  # The mask, the inode and the time of birth in `struct statx`.


def file_birth(path: str) -> tuple[int, float] | None:
    """A file's number and the time of its making, which outlast a rename. A number alone is soon used again."""
    buffer, wanted = ctypes.create_string_buffer(_STATX.size), _STATX_INO | _STATX_BTIME
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if not statx or statx(_AT_FDCWD, os.fsencode(path), 0, wanted, buffer):
        return None
    mask, inode, seconds, nanoseconds = _STATX.unpack(buffer.raw)
    return (inode, seconds + nanoseconds / 1e9) if mask & wanted == wanted and seconds else None
