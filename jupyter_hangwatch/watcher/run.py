"""One run of one cell, as the user meets it: when its card is up, and what its buttons do."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable

from msgspec.structs import replace

from jupyter_hangwatch.analysis import progress
from jupyter_hangwatch.analysis.inspection.process import cell_thread
from jupyter_hangwatch.model.evidence import Evidence, Run
from jupyter_hangwatch.model.messages import RESUME_STEP, Limits, RunStarted
from jupyter_hangwatch.model.readings import Dismissal, Interruption, RescueAtWork
from jupyter_hangwatch.model.recovery import Offer, SavePhase, Step
from jupyter_hangwatch.model.report import Report, State
from jupyter_hangwatch.platforms import processes, this_process
from jupyter_hangwatch.platforms.this_process import clock
from jupyter_hangwatch.recovery import options
from jupyter_hangwatch.recovery.rescue.rescuer import Rescuer
from jupyter_hangwatch.recovery.steps import StepRunner
from jupyter_hangwatch.verdict import proven, sentences
from jupyter_hangwatch.watcher.display import pacing
from jupyter_hangwatch.watcher.display.card import Card, NotebookCard, TextCard
from jupyter_hangwatch.watcher.display.progress_line import ProgressLine
from jupyter_hangwatch.watcher.journal import Journal
from jupyter_hangwatch.watcher.kernel import Kernel
from jupyter_hangwatch.watcher.observing.observer import Observer, Shared, Update

_LINGER_SECONDS = 1.2
_REDRAW_SECONDS = 0.95
_PROGRESS_SECONDS = 0.2
_SETTLE_SECONDS = 0.6  # A thread pool spins for up to 0.2 s after its last task.

CallSoon = Callable[[Callable[[], None]], None]


class WatchedRun:
    def __init__(
        self,
        shared: Shared,
        kernel: Kernel,
        rescuer: Rescuer,
        journal: Journal,
        started: RunStarted,
        call_soon: CallSoon,
    ) -> None:
        self.number, self.cell, self.origin = started.run, started.cell, started.clock
        self.observer: Observer | None = None
        self.on_report: Callable[[Update], None] = lambda update: None
        self._shared, self._kernel, self._call_soon = shared, kernel, call_soon
        self._run = Run(
            kernel.pid,
            started.source,
            started.execution_count,
            started.time,
            cpu_before=started.cpu,
            tid=kernel.tid,
            cell=started.cell,
            subject=started.subject,
        )
        self.set_limits(started.limits)
        self._card: Card = TextCard()
        self._line = ProgressLine(shared.frontend, journal.note_card) if shared.frontend else None
        if shared.frontend:
            self._card = NotebookCard(shared.frontend, self.click, journal.note_card, started.card)
        self._pacer = pacing.Pacer(kernel.pid)
        self._steps = StepRunner(kernel, rescuer, self.origin, self._restart)
        self._latest: Update | None = None
        self._shown: Update | None = None
        self._drawn: Report | None = None
        self._drawn_at = 0.0
        self._moving_since: float | None = None
        self._failing_since: float | None = None
        self._interrupted_at: float | None = None
        self._dismissed = self._has_ended = False
        self.outcome = "the kernel was restarted or shut down"  # In case the kernel ends before the cell does.
        if shared.frontend:
            shared.frontend.begin(started.request, started.time)

    @property
    def evidence(self) -> Evidence:
        return self._latest.evidence if self._latest else Evidence(self._run)

    @property
    def report(self) -> Report:
        update = self._shown or self._latest
        return update.report if update else Report(State.WORKING, self._run.execution_count)

    @property
    def offer(self) -> Offer | None:
        return self._offer(self._drawn) if self._drawn else None

    def _offer(self, report: Report) -> Offer:
        can_save = this_process.FORKS or not cell_thread(self.evidence).process.gil.is_held
        return options.offer(report, self._steps.attempts, options.Abilities(can_save, self._kernel.restart_by_hand))

    @property
    def next_deadline(self) -> float | None:
        if not self.observer:  # Most cells end before there is anything to observe.
            return self.origin + min(0.4, self._run.patience / 6)
        return self._steps.deadline

    def on_deadline(self) -> None:
        if self.observer:
            self._steps.on_deadline()
            if self._moving_since is None:
                self._draw()
            return
        if self._shared.frontend:
            self._shared.frontend.follow_output(True)
        self.observer = Observer(
            self._shared, self.number, self._run, self.origin, lambda u: self._call_soon(lambda: self._on_update(u))
        )
        if self._interrupted_at is not None:
            self.observer.add_later(Interruption(self._interrupted_at))

    def set_limits(self, limits: Limits) -> None:
        self._fail_after, self.alerts = limits.fail_after, limits.alerts
        self._set_run(
            replace(
                self._run,
                patience=limits.patience,
                quiet_after=limits.quiet_after,
                progress_after=limits.progress_after,
                has_default_patience=limits.has_default_patience,
            )
        )

    def set_execution_count(self, count: int | None) -> None:
        """IPython gives the count a moment after the cell has started."""
        self._set_run(replace(self._run, execution_count=count))

    def _set_run(self, run: Run) -> None:
        self._run = run
        if self.observer:
            self.observer.add_later(run)

    def note_interrupt(self) -> None:
        if not self._run.is_cell:
            return  # A program may well take its time over Ctrl-C.
        self._interrupted_at = round(clock() - self.origin, 3)
        if self.observer:
            self.observer.add_later(Interruption(self._interrupted_at))

    def stop_pausing(self) -> None:
        if self.observer:
            self.observer.stop_pausing()

    def _on_update(self, update: Update) -> None:
        report, before = update.report, self._shown
        if self._has_ended or (self._dismissed and update.evidence.dismissed is None):
            return  # Judged before the click.
        self._latest = update
        self.on_report(update)
        self._card.remove_inherited()
        is_near = report.visible or progress.silent_for(update.evidence) > self._run.patience / 2
        if self._line and report.has_progress_line and not self._shown:
            if self._may_send(report):
                self._line.show(
                    replace(report, notes=(*report.notes, pacing.NOTICE)) if self._pacer.is_resting else report
                )
        elif self._line and update.decides_line and not report.visible:
            self._line.hide()
        if (is_near or proven.is_suspected(update.evidence)) and not self._card.prepare():
            return
        self._fail_if_due(report)
        if not report.visible:
            # An interrupted cell runs briefly before it ends, which must not be reported as moving again.
            self._moving_since = self._moving_since or clock()
            if clock() - self._moving_since >= _LINGER_SECONDS and not self._steps.holds_card:
                self._take_down("Moving again")
            return
        self._shown, self._moving_since = update, None
        has_changed = not before or (before.settled, before.report.summary()) != (update.settled, report.summary())
        if not before:
            self._pacer.wake()
        if (has_changed or clock() - self._drawn_at >= _REDRAW_SECONDS) and self._may_send(report):
            self._draw()

    def _may_send(self, report: Report) -> bool:
        frontend = self._shared.frontend
        return not frontend or self._pacer.allows(report, frontend.output.last_at)

    def _fail_if_due(self, report: Report) -> None:
        if not (self._fail_after and options.may_fail(report)):
            self._failing_since = None
            return
        self._failing_since = self._failing_since or clock()
        is_due = self._steps.attempts.automatic or clock() - self._failing_since >= self._fail_after
        if is_due and self._drawn and not self._steps.holds_card:
            self._failing_since = None
            self.stop_pausing()
            self._steps.step_by_itself(report)

    def on_rescue(self) -> None:
        if not self._has_ended:
            if self.observer:
                self.observer.add_later(RescueAtWork())
            self._steps.on_rescue()
            saving = self._steps.attempts.saving
            if not saving or saving.phase is not SavePhase.SAVING or clock() - self._drawn_at >= _PROGRESS_SECONDS:
                self._draw()

    def stop_observing(self) -> None:
        self._has_ended = True
        if self.observer:
            self.observer.stop()

    def end(self, outcome: str) -> None:
        self.stop_observing()
        if self._line:
            self._line.hide()
        self._take_down(outcome.capitalize(), self._aftermath() if outcome == "interrupted" else "")
        self._card.remove_inherited()
        if self._shared.frontend:
            self._shared.frontend.wait_until_relayed()
            self._shared.frontend.follow_output(False)

    def _aftermath(self) -> str:
        if not self._shown:
            return ""
        cell = cell_thread(self._shown.evidence)
        busy = processes.still_running(cell.process.pid, [peer.tid for peer in cell.peers.busy], _SETTLE_SECONDS)
        return sentences.still_running(cell.process, busy)

    def _draw(self) -> None:
        if self._shown:
            if self._line:
                self._line.hide()
            self._drawn, self._drawn_at = self._shown.report, clock()
            offer, is_resting = self._offer(self._drawn), self._pacer.is_resting
            if is_resting:
                offer = replace(offer, notice=f"{offer.notice} {pacing.NOTICE}")
            self._card.show(self._drawn, offer, self._shown.settled, is_resting)

    def _take_down(self, what: str, aftermath: str = "") -> None:
        shown, self._shown, self._drawn = self._shown, None, None
        self._steps.forget()
        if shown:
            report = shown.report
            line = f"{sentences.last_line(what, clock() - self.origin, report)} {aftermath}".strip()
            line = self._kernel.secrets.text(line)  # It can name a thread, or quote an error of a rescue.
            self._card.end(Report(State.ENDED, report.execution_count, line, line=report.line, causes=report.causes))

    def click(self, step: str) -> bool:
        """False unless that button is on offer. It acts on the report that the user was looking at."""
        self._pacer.note_click()
        if step == RESUME_STEP:
            self._draw()
            return True
        offer, report, observer = self.offer, self._drawn, self.observer
        if not (offer and report and observer and any(b.step == step and b.enabled for b in offer.buttons)):
            return False
        if step == Step.KEEP_WAITING:
            observer.add_later(Dismissal(tuple(cause.id for cause in report.causes)))
            self._dismissed = True
            if self._shown:
                self._shown = dataclasses.replace(self._shown, report=replace(report, is_put_away=True))
            self._steps.forget()
            self._draw()
        elif step == Step.EXPORT:
            threading.Thread(target=self._export, args=[self.evidence], daemon=True).start()
        else:
            self.stop_pausing()
            if step == Step.INTERRUPT:
                self.note_interrupt()
            self._steps.take(Step(step), report)
            self._draw()
        return True

    def _export(self, evidence: Evidence) -> None:
        from jupyter_hangwatch.snapshot.export import downloads

        files = downloads(self._kernel.snapshot(evidence))
        self._call_soon(lambda: self._card.offer_downloads(files))

    def _restart(self, outcome: str) -> None:
        report, saving = self.report, self._steps.attempts.saving
        is_automatic = self._steps.attempts.automatic
        self.stop_observing()
        self._kernel.was_restarted, self.outcome = True, outcome
        self._take_down(outcome.capitalize(), saving.text if saving and saving.phase is not SavePhase.SAVING else "")
        if is_automatic:
            self._card.fail(report)
        self.end(outcome)
        # The card's last line has passed the relay, but must also leave the process.
        threading.Timer(0.3, self._kernel.restart).start()
