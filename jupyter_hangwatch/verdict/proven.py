"""A deadlock that is beyond doubt need not wait out the default `patience`."""

from __future__ import annotations

from msgspec.structs import replace

from jupyter_hangwatch.analysis.inspection.process import cell_thread
from jupyter_hangwatch.model.evidence import Evidence, Run
from jupyter_hangwatch.model.processes import WaitKind
from jupyter_hangwatch.model.report import State
from jupyter_hangwatch.verdict.judge import judge

_PATIENCE = 1.5


def is_suspected(evidence: Evidence) -> bool:
    """The cell waits for a lock with no timeout, and no thread, child or signal handler is left that could run."""
    wait = evidence.samples[-1].thread.wait if evidence.looks else None
    if not (evidence.run.has_default_patience and wait and wait.kind is WaitKind.LOCK):
        return False
    cell = cell_thread(_hurried(evidence))
    may_run = cell.peers.will_run or cell.process.children.workers or cell.process.waking_signals
    return cell.waits_for_ever and not (may_run or cell.reading.hides_wait)


def run_with_short_patience(evidence: Evidence) -> Run | None:
    """None unless a deadlock is suspected, and the rules recognise it too."""
    if not is_suspected(evidence):
        return None
    report = judge(hurried := _hurried(evidence))
    return hurried.run if report.state is State.STALLED and report.causes[0].id == "deadlock" else None


def _hurried(evidence: Evidence) -> Evidence:
    return replace(evidence, run=replace(evidence.run, patience=_PATIENCE, has_default_patience=False))
