"""The answers that a watcher gives on its control socket."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future
from typing import Protocol, TypeVar

from jupyter_hangwatch.model.control import (
    Click,
    GetReport,
    GetSnapshot,
    GetStatus,
    Interrupt,
    Refusal,
    Reply,
    ReportReply,
    Request,
    Rescue,
    SnapshotReply,
    Status,
)
from jupyter_hangwatch.model.evidence import Evidence
from jupyter_hangwatch.model.recovery import Step
from jupyter_hangwatch.model.report import Report, State
from jupyter_hangwatch.model.words import clip
from jupyter_hangwatch.platforms.this_process import clock
from jupyter_hangwatch.recovery.rescue.rescuer import Rescuer
from jupyter_hangwatch.verdict.judge import Detail
from jupyter_hangwatch.watcher.kernel import Kernel
from jupyter_hangwatch.watcher.run import WatchedRun

T = TypeVar("T")
_FRESH_SECONDS = 3.0


class Watching(Protocol):
    kernel: Kernel
    rescuer: Rescuer
    run: WatchedRun | None
    last_troubled: Evidence | None
    state_since: float

    def call_soon(self, work: Callable[[], None]) -> None: ...


def _first_line(source: str) -> str:
    return clip(source[:1000].strip().partition("\n")[0])


class Requests:
    def __init__(self, watcher: Watching) -> None:
        self._watcher = watcher

    def answer(self, request: Request) -> Reply:
        match request:
            case GetStatus():
                return self._on_loop(self._status)
            case GetReport():
                evidence = self._current(wait=0)
                return ReportReply(self._watcher.kernel.report(evidence, detail=Detail.ALWAYS) if evidence else None)
            case GetSnapshot(which, with_values, whole_source):
                evidence = (self._current(_FRESH_SECONDS) if which != "last" else None) or self._watcher.last_troubled
                return SnapshotReply(
                    self._watcher.kernel.snapshot(evidence, with_values, whole_source) if evidence else None
                )
            case Click(run, step, label):
                return self._on_loop(lambda: self._click(run, step, label))
            case Interrupt(force):
                return self._on_loop(lambda: self._interrupt(force))
            case Rescue():
                return self._on_loop(self._rescue)

    def _on_loop(self, work: Callable[[], T]) -> T:
        done: Future[T] = Future()

        def run() -> None:
            try:
                done.set_result(work())
            except Exception as error:
                done.set_exception(error)

        self._watcher.call_soon(run)
        return done.result()

    def _current(self, wait: float) -> Evidence | None:
        """A healthy cell's stack is read only because someone is looking."""
        run = self._watcher.run
        if not run or not run.observer:
            return None
        run.observer.look_now().wait(wait)
        evidence = self._on_loop(lambda: run.evidence)
        return evidence if evidence.samples else None

    def _status(self) -> Status:
        watcher, run = self._watcher, self._watcher.run
        report = run.report if run else Report(State.IDLE)
        return Status(
            **report.summary(),
            headline=report.headline,
            seconds=clock() - watcher.state_since,
            run=run.number if run else None,
            cell=run.cell if run else None,
            first_line=watcher.kernel.secrets.text(_first_line(run.evidence.run.source)) if run else None,
            obstacle=report.interrupt_obstacle,
            way_out=report.way_out,
            offer=run.offer if run else None,
            saving=watcher.rescuer.state,
        )

    def _click(self, number: int | None, step: str, label: str | None) -> Reply:
        run = self._watcher.run
        if not run or run.number != number:
            return Refusal("That cell has ended.")
        if step == Step.INTERRUPT and label in (None, "Interrupt"):  # It is on offer even without a card.
            return self._interrupt(force=False)
        labels = [button.label for button in (run.offer.buttons if run.offer else ()) if button.step == step]
        if label not in (None, *labels) or not run.click(step):
            return Refusal("That step is not on offer now.")
        return self._status()

    def _interrupt(self, force: bool) -> Reply:
        kernel, run = self._watcher.kernel, self._watcher.run
        if not run or not run.click(Step.FORCE if force else Step.INTERRUPT):
            if run:
                run.stop_pausing()
                run.note_interrupt()
            if not force:
                kernel.interrupt()
            elif not kernel.force_stop():
                return Refusal("The kernel has no handler for a force stop. A cell may have removed it.")
        return self._status()

    def _rescue(self) -> Reply:
        if not self._watcher.kernel.is_kernel:
            return Refusal("Only a kernel's variables can be saved, and this is a script.")
        if self._watcher.run:
            self._watcher.run.stop_pausing()
        self._watcher.rescuer.start()
        return self._status()
