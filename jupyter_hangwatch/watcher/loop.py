"""The watcher's main loop. It never blocks on a probe, so a click and a cell's end are answered at once."""

from __future__ import annotations

import os
import queue
import shutil
import socket
import traceback
from collections.abc import Callable

import msgspec
import zmq

from jupyter_hangwatch.collectors.gpu_counters import GpuCounters
from jupyter_hangwatch.model.evidence import Evidence, PythonThread
from jupyter_hangwatch.model.messages import (
    Answer,
    CellSource,
    EndHandled,
    Environment,
    GpuCopying,
    Hello,
    Host,
    Limits,
    RunEnded,
    RunStarted,
    SendRest,
    Threads,
    ToWatcher,
    WakeEventLoop,
)
from jupyter_hangwatch.model.report import State
from jupyter_hangwatch.model.stacks import Source
from jupyter_hangwatch.platforms import this_process
from jupyter_hangwatch.platforms.this_process import clock
from jupyter_hangwatch.recovery.rescue.rescuer import Rescuer
from jupyter_hangwatch.transport.framing import Decoder
from jupyter_hangwatch.watcher.control.listener import ControlListener
from jupyter_hangwatch.watcher.control.requests import Requests
from jupyter_hangwatch.watcher.display.frontend import Frontend
from jupyter_hangwatch.watcher.exit_inspector import ExitInspector
from jupyter_hangwatch.watcher.journal import Journal
from jupyter_hangwatch.watcher.kernel import Kernel
from jupyter_hangwatch.watcher.observing.observer import Shared, Update
from jupyter_hangwatch.watcher.run import WatchedRun
from jupyter_hangwatch.watcher.status import StatusWriter

_GPU_IDLE_SECONDS = 3.0
_LIVENESS_SECONDS = 1.0
# Quick cells are dealt with in batches, so that we do not compete with each for a processor.
_GATHER_SECONDS, _SMALL_BATCH = 0.05, 1 << 15


class Watcher:
    def __init__(self, channel: socket.socket, decoder: Decoder[ToWatcher], journal: Journal, hello: Hello) -> None:
        self.kernel = Kernel(channel, hello)
        self.rescuer = Rescuer(self.kernel, lambda: self.call_soon(self._on_rescue))
        self.run: WatchedRun | None = None
        self.last_troubled: Evidence | None = None
        self.state_since = clock()
        self._state = State.IDLE
        self._channel, self._decoder, self._journal = channel, decoder, journal
        self._frontend = Frontend(hello.folder, hello.relay) if hello.relay else None
        self._shared = Shared(self.kernel, self._frontend, GpuCounters(), set())
        self._exit_inspector = ExitInspector(self.kernel, hello.group_marker, hello.parent)
        self._gpu_stops_at: float | None = None
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._woken, self._waker = socket.socketpair()
        self._marker_socket = hello.marker_socket
        self._control = ControlListener(self.kernel.folder, Requests(self).answer)
        self._status = StatusWriter(self.kernel, self._control.address)

    def serve(self, backlog: list[ToWatcher]) -> None:
        poller = zmq.Poller()
        # Forked workers keep the channel open, so its closing is not enough to tell that the kernel has ended.
        handle, group_marker = self.kernel.handle, self._marker_socket
        requests = self._frontend and self._frontend.requests
        for source in (self._channel.fileno(), self._woken.fileno(), handle, group_marker, requests):
            if source is not None:
                poller.register(source, zmq.POLLIN)
        for message in backlog:
            self._guarded(self._on_message, message)
        while True:
            ready = dict(poller.poll(self._milliseconds_to_wait()))
            # Each turn handles one source, the kernel first, so that no click is acted on after its cell has ended.
            if self._channel.fileno() in ready:
                if not (data := _receive(self._channel)):
                    return
                self._journal.note(messages := self._decoder.feed(data))
                for message in messages:
                    self._guarded(self._on_message, message)
                if self._decoder.has_partial:
                    self.kernel.send(SendRest())
                elif not (self.run and self.run.observer) and len(data) < _SMALL_BATCH:
                    self.kernel.wait_for_end(_GATHER_SECONDS)
            elif handle in ready or (handle is None and not self.kernel.is_alive()):
                return
            elif group_marker and group_marker in ready:
                if not os.read(group_marker, 256):
                    poller.unregister(group_marker)
                    self._exit_inspector.note_group_marker_ended()
                elif self.run:
                    self.run.note_interrupt()
                    self.kernel.send(WakeEventLoop())
            elif self._frontend and requests in ready:
                self._guarded(self._on_request, self._frontend)
            elif self._woken.fileno() in ready:
                self._woken.recv(1)
                self._guarded(self._calls.get())
            else:
                self._guarded(self._on_deadline)

    def call_soon(self, work: Callable[[], None]) -> None:
        """From any thread."""
        self._calls.put(work)
        self._waker.send(b".")

    def close(self) -> None:
        ended_at = clock()
        self._control.close()
        if self.run:
            self.run.stop_observing()
        self._shared.gpu.stop()
        # A dying kernel closes the channel a moment before it is gone. One that unloaded us removes the folder.
        if not self.kernel.wait_for_end(2.5 if self.run else 1.5):
            self._guarded(self._end_run, "no longer watched")
        else:
            self._guarded(self._after_death, ended_at)
            shutil.rmtree(self.kernel.folder, ignore_errors=True)
        self._status.close()
        self.rescuer.finish()

    def _after_death(self, at: float) -> None:
        if (run := self.run) and (evidence := self._exit_inspector.examine(run.evidence, run.number, at - run.origin)):
            self._status.died(evidence, run.alerts)
            run.outcome = "the kernel died"
        self._status.idle(run.outcome if run else None)

    def _guarded(self, handle: Callable[..., None], *arguments: object) -> None:
        try:
            handle(*arguments)
        except Exception:
            traceback.print_exc()

    def _milliseconds_to_wait(self) -> int | None:
        now = clock()
        liveness = now + _LIVENESS_SECONDS if self.kernel.handle is None else None
        deadlines = [at for at in (self.run and self.run.next_deadline, self._gpu_stops_at, liveness) if at]
        return max(0, int(1000 * (min(deadlines) - now)) + 1) if deadlines else None

    def _on_deadline(self) -> None:
        now = clock()
        if self._gpu_stops_at and now >= self._gpu_stops_at:
            self._gpu_stops_at = None
            self._shared.gpu.stop()
        if self.run and (deadline := self.run.next_deadline) and now >= deadline:
            self.run.on_deadline()

    def _on_message(self, message: ToWatcher) -> None:
        match message:
            case RunStarted():
                self._end_run("finished")
                self._exit_inspector.note_oom_kills(anew=True)
                self.kernel.notebook.note_run(message.cell)
                self.run = WatchedRun(self._shared, self.kernel, self.rescuer, self._journal, message, self.call_soon)
                self.run.on_report = self._on_report
                self._state, self.state_since = State.WORKING, self.run.origin
            case CellSource(file, compiled, typed, execution_count, is_running):
                run = self.run if is_running else None
                self.kernel.add_source(file, Source(compiled, typed, execution_count), run.number if run else None)
                if run:
                    run.set_execution_count(execution_count)
            case Host():
                self.kernel.set_host(message)
            case Threads(threads):
                self.kernel.threads = msgspec.convert(threads, tuple[PythonThread, ...])
            case Environment(variables):
                self.kernel.secrets.note_environment(variables)
            case Limits() if self.run:
                self.run.set_limits(message)
            case GpuCopying():
                self.kernel.gpu_copying = message
            case Answer():
                self.kernel.answered(message)
            case RunEnded():
                try:
                    self._end_run(message.outcome)
                finally:
                    if message.wants_reply:
                        self.kernel.send(EndHandled(message.run))

    def _end_run(self, outcome: str) -> None:
        run, self.run = self.run, None
        if run:
            run.end(outcome)
            self._status.idle(outcome)
            self._status.ended(run.evidence.run, clock() - run.origin, outcome, run.alerts)
            self._state, self.state_since = State.IDLE, clock()
            if run.observer:  # Its last step may yet start the GPU's probe.
                self._gpu_stops_at = clock() + _GPU_IDLE_SECONDS

    def _on_report(self, update: Update) -> None:
        report, self._gpu_stops_at = update.report, None
        if report.state is not self._state:
            self._state, self.state_since = report.state, clock() - report.silence
        if report.visible:
            self.last_troubled = update.evidence
        self._exit_inspector.note_oom_kills(anew=False)
        self._status.update(update, self.run.alerts if self.run else None)

    def _on_rescue(self) -> None:
        if self.run:
            self.run.stop_pausing()
            self.run.on_rescue()

    def _on_request(self, frontend: Frontend) -> None:
        if message := frontend.next_request():
            from jupyter_hangwatch.watcher.display import comms

            comms.deliver(message)


def _receive(channel: socket.socket) -> bytes:
    try:
        return channel.recv(1 << 18)
    except OSError:
        return b""


def main() -> None:
    channel, journal_file = this_process.become_watcher()
    decoder, journal = Decoder[ToWatcher](ToWatcher, msgspec.convert), Journal(journal_file)
    messages = journal.replay()
    while not messages:
        if not (data := _receive(channel)):
            return
        journal.note(messages := decoder.feed(data))
    hello, *backlog = messages
    assert isinstance(hello, Hello)
    try:
        watcher = Watcher(channel, decoder, journal, hello)
    except (zmq.ZMQError, FileNotFoundError):
        if os.path.isdir(hello.folder):
            raise
        return  # The extension was unloaded while this process started.
    try:
        watcher.serve(backlog)
    finally:
        watcher.close()
    os._exit(0)  # A probe may be stuck in the operating system, and must not keep this process alive.
