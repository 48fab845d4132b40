"""The thread that keeps a watcher alive and answers its questions. Its silence says that one call holds the GIL."""

from __future__ import annotations

import collections
import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable
from typing import Any

from .. import protocol
from .link import Link
from .notice import say
from .relay import start_thread

_MOST_STARTS, _WITHIN_SECONDS = 4, 60.0
_MOST_BACKLOG = 32 << 20  # Bytes. A watcher so far behind has been stopped, and is replaced.
_ACKNOWLEDGE_SECONDS = 1.5


class Sidecar:
    def __init__(
        self,
        introduce: Callable[[], Iterable[bytes]],
        answer: Callable[[protocol.Message], Any],
        wake: Callable[[], None],
    ) -> None:
        """`introduce` gives all that a new watcher must be told. `wake` is called after each interrupt."""
        self._introduce, self._answer, self._wake = introduce, answer, wake
        self._starts: collections.deque[float] = collections.deque(maxlen=_MOST_STARTS)
        self._acknowledged = threading.Event()
        self._awaited = 0
        self._stopping = False
        self._sending = threading.RLock()
        self._link: Link | None = None

    @property
    def watcher_pid(self) -> int | None:
        return self._link.pid if self._link else None

    def start(self) -> None:
        self._connect()
        self._thread = start_thread(self._serve, "hangwatch sidecar")

    def stop(self) -> None:
        self._stopping = True
        if link := self._link:
            link.hang_up()
        self._thread.join(1)

    def send(self, kind: str, **fields: Any) -> None:
        with self._sending:
            if link := self._link:
                link.send(protocol.pack(kind, **fields))
                if link.backlog > _MOST_BACKLOG:
                    with contextlib.suppress(OSError):
                        os.kill(link.pid, signal.SIGKILL)

    def send_and_wait(self, kind: str, run: int, **fields: Any) -> None:
        self._awaited = run
        self._acknowledged.clear()
        self.send(kind, run=run, acknowledge=True, **fields)
        if self._link:
            self._acknowledged.wait(_ACKNOWLEDGE_SECONDS)

    def _connect(self) -> None:
        self._starts.append(protocol.clock())
        link = Link()
        with self._sending:
            link.send(b"".join(self._introduce()))
            self._link = link

    def _serve(self) -> None:
        while link := self._link:
            while (messages := link.receive()) is not None:
                for message in messages:
                    self._handle(message)
            self._link = None
            link.close()
            self._acknowledged.set()
            if not self._stopping:
                self._replace_watcher()
            if self._stopping and self._link:
                self._link.hang_up()

    def _replace_watcher(self) -> None:
        if len(self._starts) == _MOST_STARTS and protocol.clock() - self._starts[0] < _WITHIN_SECONDS:
            say("the watcher keeps ending, so cells are not watched. See Jupyter's log; `%hangwatch on` tries again.")
            return
        try:
            self._connect()
        except (OSError, ValueError, RuntimeError, subprocess.SubprocessError) as error:
            say(f"the watcher ended, and could not be started again: {error}")

    def _handle(self, message: protocol.Message) -> None:
        if message["kind"] == "done" and message["run"] == self._awaited:
            self._acknowledged.set()
        elif message["kind"] == "wake":
            self._wake()
        elif message["kind"] == "ask":
            try:
                answer = self._answer(message)
            except Exception:  # Threads come and go under it. That it answers at all is what matters most.
                answer = {}
            self.send("answer", **answer)
