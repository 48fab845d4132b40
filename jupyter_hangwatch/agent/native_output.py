"""Keeps the last output of a kernel that dies.

ipykernel reads descriptors 1 and 2 on Python threads, so what native code writes just before it exits is lost. Here it
passes through the crash buffer on its way to those threads. The watcher takes no part, so a failure of the watcher
cannot delay or drop any output.
"""

from __future__ import annotations

import contextlib
import os
import select
import threading
import time
from dataclasses import dataclass

from jupyter_hangwatch.agent.crash_reporting import shared_crash_buffer
from jupyter_hangwatch.agent.threads import start_thread
from jupyter_hangwatch.platforms import this_process
from jupyter_hangwatch.platforms.this_process import Descriptor

_FLUSH_SECONDS = 0.2
_MOST_FLUSHES = 4  # A background child may never stop writing.
_SMALL, _GATHER_SECONDS = 1 << 14, 0.001  # Many small writes then cost one turn with the GIL.


@dataclass(frozen=True)
class Tap:
    stream: int
    pipe: Descriptor
    onward: Descriptor
    inode: int
    original: str  # A path by which ipykernel's pipe can be opened again.

    @property
    def is_intact(self) -> bool:
        return self.pipe.is_intact and self.onward.is_intact

    def bypass(self) -> None:
        """A cell has closed our descriptors, so the stream goes straight to ipykernel again."""
        if os.fstat(self.stream).st_ino == self.inode:
            ours = this_process.descriptor_path(self.stream)
            with open(ours, "rb", 0) as unread, open(self.original, "wb") as direct:
                os.dup2(direct.fileno(), self.stream)
                os.set_blocking(unread.fileno(), False)
                direct.write(unread.read() or b"")


class NativeOutput:
    def __init__(self) -> None:
        self.taps: dict[int, Tap] = {}
        self._passing = threading.Lock()
        self._passed = threading.Event()
        self._last_size = 0

    def install(self, captured: dict[int, int]) -> None:
        """`captured` gives, for each stream, the descriptor from which ipykernel reads it.

        This is done once for a process. It stays after an unload, because children may have inherited the pipes.
        """
        if self.taps or not this_process.KEEPS_NATIVE_OUTPUT:
            return
        self._pending = select.poll()
        for stream, theirs in captured.items():
            reader, writer = os.pipe()
            inode = os.fstat(writer).st_ino
            tap = Tap(
                stream, Descriptor.taking(reader), Descriptor(stream), inode, this_process.descriptor_path(theirs)
            )
            self.taps[tap.pipe.number] = tap
            self._pending.register(tap.pipe.number, select.POLLIN)
            os.dup2(writer, stream)
            os.close(writer)
        if self.taps:
            start_thread(self._forward, "hangwatch output")

    def flush(self) -> None:
        """Hand on what the cell has written, before ipykernel ends the cell."""
        if not self.taps:
            return
        for _ in range(_MOST_FLUSHES):
            if not self._is_behind():
                return
            self._passed.clear()
            if self._is_behind() and not self._passed.wait(_FLUSH_SECONDS):
                return

    def _is_behind(self) -> bool:
        return any(event & select.POLLIN for _, event in self._pending.poll(0)) or self._passing.locked()

    def _forward(self) -> None:
        poller = select.poll()
        for number in self.taps:
            poller.register(number, select.POLLIN)
        while self.taps:
            for number, _ in poller.poll():
                with self._passing:
                    if not self._pass_on(self.taps[number]):
                        poller.unregister(number)
                        self._pending.unregister(number)
                        del self.taps[number]
                self._passed.set()
            if self._last_size < _SMALL:
                time.sleep(_GATHER_SECONDS)

    def _pass_on(self, tap: Tap) -> bool:
        """False once the tap is of no more use."""
        with contextlib.suppress(OSError):
            if not tap.is_intact:
                tap.bypass()
                return False
            data = memoryview(shared_crash_buffer()[0].take(tap.pipe.number, tap.stream))
            self._last_size = len(data)
            while data:
                data = data[os.write(tap.onward.number, data) :]
            return self._last_size > 0
        return False


native_output = NativeOutput()
