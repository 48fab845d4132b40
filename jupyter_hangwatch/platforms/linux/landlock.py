"""Has Linux itself refuse writes, which also binds native code and the programs that a process starts."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _SET_NO_NEW_PRIVILEGES = 1, 1, 38
_WRITE, _REMOVE_FILE, _MAKE_FILE, _MOVE, _TRUNCATE = 1 << 1, 1 << 5, 1 << 8, 1 << 13, 1 << 14
_MAKE_OR_REMOVE_ANYTHING = (1 << 13) - (1 << 4)


def forbid_writes(but_in: str) -> bool:
    """For this thread and all that it starts, for good. False if the system cannot, as before Linux 5.13."""
    libc = ctypes.CDLL(None)

    def call(*arguments: int | bytes) -> int:
        return int(libc.syscall(*(each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments)))

    if (version := call(_CREATE_RULESET, 0, 0, _ASK_VERSION)) < 1:
        return False
    rights = _WRITE | _MAKE_OR_REMOVE_ANYTHING | _MOVE * (version >= 2) | _TRUNCATE * (version >= 3)
    if (ruleset := call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)) < 0:
        return False
    # Making one of multiprocessing's locks takes a file in /dev/shm.
    allowed = {but_in: rights, os.devnull: _WRITE, "/dev/shm": _WRITE | _MAKE_FILE | _REMOVE_FILE}
    for path, granted in allowed.items():
        with contextlib.suppress(OSError):
            place = os.open(path, os.O_PATH)
            call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", granted, place), 0)
            os.close(place)
    libc.prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
    is_in_force = call(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_in_force
