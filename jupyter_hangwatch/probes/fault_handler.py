"""The cell's Python stack without ptrace and without the GIL: the kernel's `faulthandler` writes it on a signal."""

from __future__ import annotations

import os
import re
import time

from ..core.evidence import Frame, Stack, Unavailable
from . import context, procfs, syscalls

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))")
_NO_ANSWER = Unavailable("The kernel did not write its stack when asked.")


def dump(pid: int, number: int, log: str) -> tuple[Stack, ...] | Unavailable:
    # With no handler, the signal would kill the kernel.
    if not number or not context.has_signal(procfs.table(f"/proc/{pid}/status"), "SigCgt", number):
        return _NO_ANSWER
    try:
        os.truncate(log, 0)
    except OSError:
        return _NO_ANSWER
    if not syscalls.signal_thread(pid, pid, number):
        return _NO_ANSWER
    text = ""
    for _ in range(20):
        time.sleep(0.025)
        before, text = text, procfs.read_or_empty(log)
        if text and text == before:
            break
    frames = tuple(Frame(_unescape(name), _unescape(file), int(line)) for file, line, name in _FRAME.findall(text))
    return (Stack(pid, "MainThread", frames),) if frames else _NO_ANSWER


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[match.lastindex or 1], 16)), text)
