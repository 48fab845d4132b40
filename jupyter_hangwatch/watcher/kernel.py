"""The watcher's handle on its kernel: what it has been told, and how to ask and signal."""

from __future__ import annotations

import collections
import contextlib
import os
import re
import signal
import socket
import threading
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .. import protocol
from ..core.codec import decode
from ..core.evidence import PythonThread, Source
from ..probes import context, process, procfs

_MOST_SOURCE = 8 << 20  # Characters of earlier cells that are remembered.


class Kernel:
    def __init__(self, channel: socket.socket, hello: protocol.Message) -> None:
        self.pid: int = hello["pid"]
        self.folder: str = hello["folder"]
        self.notebook: str | None = hello["notebook"]
        self.ports = set(hello["ports"])
        self.stack_signal: int = hello["stack_signal"]
        self.environ_address: int = hello["environ_address"]
        self.threads = tuple(decode(PythonThread, thread) for thread in hello["threads"])
        self.asked_at: float | None = None  # Of the question that is still open.
        self._channel = channel
        self._lock = threading.Lock()
        self._answered = threading.Event()
        self._answer: protocol.Message = {}
        self._sources: collections.OrderedDict[str, tuple[Source, int | None]] = collections.OrderedDict()
        self._source_size = 0

    def send(self, kind: str, **fields: Any) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._channel.sendall(protocol.pack(kind, **fields), socket.MSG_NOSIGNAL)

    def ask(self, names: Iterable[str], stacks: bool, wait: float) -> protocol.Message | None:
        """The sidecar's answer, or None while it is silent. Only one question is open at a time."""
        if self.asked_at is None:
            self._answered.clear()
            self.asked_at = protocol.clock()
            self.send("ask", names=sorted(names)[:64], stacks=stacks)
            return self._answer if self._answered.wait(wait) else None
        return None

    def answered(self, answer: protocol.Message) -> None:
        self._answer, self.asked_at = answer, None
        self._answered.set()

    def add_source(self, file: str, source: Source, run: int | None) -> None:
        if old := self._sources.pop(file, None):
            self._source_size -= len(old[0].code)
        self._sources[file] = (source, run)
        self._source_size += len(source.code)
        while self._source_size > _MOST_SOURCE and len(self._sources) > 1:
            self._source_size -= len(self._sources.popitem(last=False)[1][0].code)

    def source(self, file: str, run: int) -> Source | None:
        source, its_run = self._sources.get(file, (None, None))
        return source and replace(source, running=its_run == run)

    def file_assigning(self, name: str) -> str | None:
        """The latest cell that gives this global a value."""
        assignment = re.compile(rf"^{re.escape(name)} *=", re.MULTILINE)
        cells = reversed(list(self._sources.items()))
        return next((file for file, (source, _) in cells if assignment.search(source.code)), None)

    def is_alive(self) -> bool:
        try:
            return procfs.stat(f"/proc/{self.pid}")[3] not in "ZX"
        except OSError:
            return False

    def interrupt(self) -> None:
        """Only the kernel is signalled, so the cell's background children live on."""
        targets = [self.pid]
        with contextlib.suppress(OSError):
            # `os.system` ignores the signal while it waits, and leaves it to the command.
            wait = process.thread(self.pid, self.pid).wait
            if wait and wait.child and context.sigint(procfs.table(f"/proc/{self.pid}/status")) == "ignored":
                targets += [wait.child, *process.descendants(wait.child)]
        for pid in targets:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGINT)
        self.send("wake")

    def kill(self) -> None:
        """Jupyter starts a new kernel when the old one ends."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
