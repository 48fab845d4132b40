"""One run of one cell, as the user meets it: when its card is up, and what its buttons do."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace

from .. import protocol
from ..core import describe, progress
from ..core.evidence import Run
from ..core.report import Outlook, Report, State
from .card import Card, NotebookCard, TextCard
from .observer import Observer, Shared, Update

_INTERRUPT_SECONDS = 3.0
_LINGER_SECONDS = 1.2
_REDRAW_SECONDS = 0.95


class WatchedRun:
    def __init__(self, shared: Shared, started: protocol.Message, post: Callable[[int, Update], None]) -> None:
        self.number: int = started["run"]
        self._shared, self._origin = shared, float(started["clock"])
        self._run = Run(
            shared.kernel.pid,
            started["source"],
            started["count"],
            started["time"],
            started["patience"],
            started["quiet_after"],
            started["cpu"],
        )
        self._post = post
        self._observer: Observer | None = None
        self._card: Card = NotebookCard(shared.frontend, self._clicked) if shared.frontend else TextCard()
        self._shown: Update | None = None
        self._drawn_at = 0.0
        self._moving_since: float | None = None
        self._interrupted_at: float | None = None
        self._interrupt_failed = self._confirming = self._dismissed = self._has_ended = False
        if shared.frontend:
            shared.frontend.begin(started["parent"])

    @property
    def next_deadline(self) -> float | None:
        if not self._observer:  # Most cells end before there is anything to observe.
            return self._origin + min(0.4, self._run.patience / 6)
        pending = self._interrupted_at is not None and not self._interrupt_failed
        return (self._interrupted_at or 0) + _INTERRUPT_SECONDS if pending else None

    def on_deadline(self) -> None:
        if self._observer:
            self._interrupt_failed = True
            self._draw()
            return
        if self._shared.frontend:
            self._shared.frontend.follow_output(True)
        self._observer = Observer(
            self._shared, self.number, self._run, self._origin, lambda u: self._post(self.number, u)
        )

    def amend(self, **fields: float | int | None) -> None:
        """Take new settings, or the execution count, which comes a moment after the start."""
        self._run = replace(self._run, **fields)  # type: ignore[arg-type]
        if self._observer:
            self._observer.change(lambda evidence: replace(evidence, run=self._run))

    def on_update(self, update: Update) -> None:
        report, before = update.report, self._shown
        is_near = report.visible or progress.silent_for(update.evidence) > self._run.patience / 2
        if is_near and not self._card.prepare():
            return
        if self._has_ended or (self._dismissed and update.evidence.dismissed is None):
            return  # Judged before the click.
        if not report.visible:
            # An interrupted cell stirs before it ends, and that is not moving again.
            self._moving_since = self._moving_since or protocol.clock()
            if protocol.clock() - self._moving_since >= _LINGER_SECONDS:
                self._take_down("Moving again")
            return
        self._shown, self._moving_since = update, None
        is_news = not before or (before.settled, before.report.summary()) != (update.settled, report.summary())
        if is_news or protocol.clock() - self._drawn_at >= _REDRAW_SECONDS:
            self._draw()

    def end(self, outcome: str) -> None:
        self._has_ended = True
        if self._observer:
            self._observer.stop()
        self._take_down(outcome.capitalize())
        if self._shared.frontend:
            self._shared.frontend.wait_until_relayed()
            self._shared.frontend.follow_output(False)

    def _draw(self) -> None:
        if not self._shown:
            return
        report, buttons, notice = self._shown.report, {"interrupt"}, ""
        if report.state is State.QUIET or report.causes[0].outlook is not Outlook.NEVER:
            buttons.add("keep_waiting")
        if self._interrupt_failed:
            buttons.add("ask_restart")
            notice = (
                f"The interrupt had no effect. {report.interrupt_obstacle} Restarting the kernel will end the cell."
            )
        elif self._interrupted_at is not None:
            notice = "Interrupt sent."
        if self._confirming:
            buttons |= {"cancel", "restart"}
            notice = "All variables will be lost. Jupyter will say that the kernel died, and start a new one."
        self._card.show(report, notice, buttons, self._shown.settled)
        self._drawn_at = protocol.clock()

    def _take_down(self, what: str) -> None:
        shown, self._shown = self._shown, None
        self._interrupted_at, self._interrupt_failed, self._confirming = None, False, False
        if shown:
            line = describe.last_line(what, protocol.clock() - self._origin, shown.report)
            report = shown.report
            self._card.end(Report(State.ENDED, report.execution_count, line, line=report.line, causes=report.causes))

    def _clicked(self, button: str) -> None:
        if not self._shown or not self._observer:
            return
        if button == "interrupt":
            self._observer.hands_off()
            self._shared.kernel.interrupt()
            self._interrupted_at, self._interrupt_failed = protocol.clock(), False
        elif button == "keep_waiting":
            causes = tuple(cause.id for cause in self._shown.report.causes)
            self._observer.change(lambda evidence: replace(evidence, dismissed=(*(evidence.dismissed or ()), *causes)))
            self._dismissed = True
            self._take_down("Left to run")
        elif button == "restart" and self._confirming:
            self.end("restarted the kernel")
            # The card's last line has passed the relay, but must also leave the process.
            threading.Timer(0.3, self._shared.kernel.kill).start()
        self._confirming = button == "ask_restart" and self._interrupt_failed
        self._draw()
