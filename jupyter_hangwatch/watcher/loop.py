"""The watcher's main loop. It never blocks on a probe, so a click and a cell's end are answered at once."""

from __future__ import annotations

import contextlib
import os
import queue
import shutil
import signal
import socket
import time
import traceback
from collections.abc import Callable

import zmq

from .. import protocol
from ..core.codec import decode
from ..core.evidence import Source
from ..probes.gpu import GpuProbe
from .frontend import Frontend
from .kernel import Kernel
from .observer import Shared, Update
from .run import WatchedRun
from .status import Status

_GPU_IDLE_SECONDS = 3.0
_LIVENESS_SECONDS = 1.0


class Watcher:
    def __init__(self, channel: socket.socket, unpacker: protocol.Unpacker, hello: protocol.Message) -> None:
        self._channel, self._unpacker = channel, unpacker
        self._kernel = Kernel(channel, hello)
        self._frontend = Frontend(hello["folder"], hello["relay"]) if hello["relay"] else None
        self._shared = Shared(self._kernel, self._frontend, GpuProbe(), set())
        self._status = Status(self._kernel)
        self._run: WatchedRun | None = None
        self._gpu_stops_at: float | None = None
        self._updates: queue.SimpleQueue[tuple[int, Update]] = queue.SimpleQueue()
        self._woken, self._waker = os.pipe()
        # Forked workers keep the channel open, so its closing is not enough to tell that the kernel has ended.
        self._pidfd: int | None = None
        with contextlib.suppress(AttributeError, OSError):
            self._pidfd = os.pidfd_open(self._kernel.pid)

    def serve(self, backlog: list[protocol.Message]) -> None:
        poller = zmq.Poller()
        for source in (self._channel.fileno(), self._woken, self._pidfd, self._frontend and self._frontend.requests):
            if source is not None:
                poller.register(source, zmq.POLLIN)
        for message in backlog:
            self._guarded(self._on_message, message)
        while True:
            ready = dict(poller.poll(self._milliseconds_to_wait()))
            if self._pidfd in ready or (self._pidfd is None and not self._kernel.is_alive()):
                return
            # One thing a turn, and the kernel's news first: a click must never be acted on after its cell has ended.
            if self._channel.fileno() in ready:
                if not (data := _receive(self._channel)):
                    return
                for message in self._unpacker.feed(data):
                    self._guarded(self._on_message, message)
                if self._unpacker.has_partial:
                    self._kernel.send("more")  # Wakes the sidecar, to send what did not fit.
            elif self._frontend and self._frontend.requests in ready:
                self._guarded(self._on_request, self._frontend)
            elif self._woken in ready:
                os.read(self._woken, 1)
                self._guarded(self._on_update, *self._updates.get())
            else:
                self._guarded(self._on_deadline)

    def close(self) -> None:
        self._guarded(self._end_run, "ended")
        self._shared.gpu.stop()
        self._status.close()
        # A dying kernel closes the channel a moment before it is gone. One that only unloaded us keeps its folder.
        deadline = time.monotonic() + 1.5
        while self._kernel.is_alive() and time.monotonic() < deadline:
            time.sleep(0.02)
        if not self._kernel.is_alive():
            shutil.rmtree(self._kernel.folder, ignore_errors=True)

    def _guarded(self, handle: Callable[..., None], *arguments: object) -> None:
        try:
            handle(*arguments)
        except Exception:
            traceback.print_exc()

    def _milliseconds_to_wait(self) -> int | None:
        now = protocol.clock()
        liveness = now + _LIVENESS_SECONDS if self._pidfd is None else None
        deadlines = [at for at in (self._run and self._run.next_deadline, self._gpu_stops_at, liveness) if at]
        return max(0, int(1000 * (min(deadlines) - now)) + 1) if deadlines else None

    def _on_deadline(self) -> None:
        now = protocol.clock()
        if self._gpu_stops_at and now >= self._gpu_stops_at:
            self._gpu_stops_at = None
            self._shared.gpu.stop()
        if self._run and (deadline := self._run.next_deadline) and now >= deadline:
            self._run.on_deadline()

    def _on_message(self, message: protocol.Message) -> None:
        match message["kind"]:
            case "started":
                self._end_run("finished")
                self._run = WatchedRun(self._shared, message, self._post)
            case "source":
                source, run = decode(Source, message["source"]), self._run if message["running"] else None
                self._kernel.add_source(message["file"], source, run.number if run else None)
                if run:
                    run.amend(execution_count=source.execution_count)
            case "settings" if self._run:
                self._run.amend(patience=message["patience"], quiet_after=message["quiet_after"])
            case "answer":
                self._kernel.answered(message)
            case "ended":
                try:
                    self._end_run(message["outcome"])
                finally:
                    if message.get("acknowledge"):
                        self._kernel.send("done", run=message["run"])

    def _end_run(self, outcome: str) -> None:
        run, self._run = self._run, None
        if run:
            run.end(outcome)
            self._status.idle()
            if self._shared.gpu.running and not self._gpu_stops_at:
                self._gpu_stops_at = protocol.clock() + _GPU_IDLE_SECONDS

    def _post(self, run: int, update: Update) -> None:
        self._updates.put((run, update))
        os.write(self._waker, b".")

    def _on_update(self, run: int, update: Update) -> None:
        if self._run and self._run.number == run:
            self._gpu_stops_at = None
            self._status.update(update)
            self._run.on_update(update)
        elif self._shared.gpu.running and not self._gpu_stops_at:  # An observer's last step started it.
            self._gpu_stops_at = protocol.clock() + _GPU_IDLE_SECONDS

    def _on_request(self, frontend: Frontend) -> None:
        if message := frontend.next_request():
            from . import comms

            comms.deliver(message)


def _receive(channel: socket.socket) -> bytes:
    try:
        return channel.recv(1 << 18)
    except OSError:
        return b""


def main() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # The sidecar thread, which may have started us, blocks them all.
    channel, unpacker = socket.socket(fileno=0), protocol.Unpacker()
    while not (messages := unpacker.feed(data := _receive(channel))):
        if not data:
            return
    watcher = Watcher(channel, unpacker, messages[0])
    try:
        watcher.serve(messages[1:])
    finally:
        watcher.close()
    os._exit(0)  # A probe may be stuck in the operating system, and must not keep this process alive.
