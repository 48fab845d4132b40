"""The memory through which a watcher learns what a dying kernel was doing. It stays after an unload."""

from __future__ import annotations

import functools
import os

from jupyter_hangwatch.platforms import this_process
from jupyter_hangwatch.platforms.this_process import Descriptor
from jupyter_hangwatch.transport import addresses, crash_buffer
from jupyter_hangwatch.transport.crash_buffer import CrashBuffer


@functools.cache
def shared_crash_buffer() -> tuple[CrashBuffer, Descriptor | None]:
    """Under a small limit on file size it cannot be shared, and a death is then explained in less detail."""
    descriptor = this_process.memory_file("hangwatch crash buffer")
    try:
        os.ftruncate(descriptor.number, crash_buffer.SIZE)
    except OSError:
        return CrashBuffer(-1), None
    return CrashBuffer(descriptor.number), descriptor


@functools.cache
def fault_log() -> Descriptor:
    """The file to which `faulthandler` writes stacks."""
    return this_process.memory_file("hangwatch stacks", appends=True)


def crash_descriptors() -> dict[str, Descriptor]:
    """Those that a watcher inherits, by name."""
    shared = {
        addresses.CRASH_BUFFER: shared_crash_buffer()[1],
        addresses.FAULT_LOG: fault_log(),
        addresses.KERNEL_HANDLE: this_process.own_handle(),
    }
    return {name: descriptor for name, descriptor in shared.items() if descriptor}
