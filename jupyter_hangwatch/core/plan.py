"""How closely to look next. A cell that is making progress is never paused."""

from __future__ import annotations

from collections.abc import Callable

from . import progress, syntax
from .evidence import Evidence
from .report import Report
from .scene import Scene


def tick(evidence: Evidence) -> float:
    return min(0.5, evidence.run.soonest_report / 6)


def look_interval(evidence: Evidence, report: Report) -> float | None:
    """Seconds between closer looks, or None while the cell's own output shows that it is alive."""
    shortest = evidence.run.soonest_report
    if evidence.now - evidence.signs.get(progress.OUTPUT, 0.0) < shortest / 7:
        return None
    silence = progress.silent_for(evidence)
    if silence > 3 * shortest or (report.visible and silence > 2 * shortest):
        return 2.0
    # Signs that only a closer look finds must be found again well before `patience` runs out.
    return min(1.5, shortest / 6) if silence < shortest / 3 else 0.0


def dump_interval(evidence: Evidence) -> float:
    """Seconds between Python stacks, which cost some 50 ms of CPU each."""
    scene, shortest = Scene(evidence), evidence.run.soonest_report
    silence = progress.silent_for(evidence)
    last = evidence.dumps[-1].at if len(evidence.dumps) > 1 else -1.0
    threads = (scene.thread, *scene.task_runners)
    if all(thread.parked_since is not None and thread.parked_since < last for thread in threads) and not scene.awaiting:
        return min(30.0, max(shortest / 3, (evidence.now - scene.parked_since) / 4))  # No stack can have changed.
    if silence > 3 * shortest:
        return 4.0
    return shortest / 3 if silence < tick(evidence) and last >= 0 else 0.0


def wants_child_stacks(evidence: Evidence) -> bool:
    """When the children have gone silent, or may be stuck in the GPU driver, where they spin."""
    idle_for = evidence.now - evidence.signs.get(progress.CHILDREN, 0.0)
    return idle_for >= evidence.run.soonest_report / 4 or bool(evidence.context.gpu_libraries)


def may_pause(scene: Scene, report: Report, hinted: Callable[[], bool]) -> bool:
    """Whether native stacks are worth stopping the kernel for.

    `hinted` says whether a library whose stalls look like progress has left traces on a stack.
    """
    if not scene.in_one_call or scene.awaiting or progress.is_waiting(scene):
        return False
    if any(thread.state == "D" for thread in (scene.thread, *scene.kernel.threads)):
        return False  # The dump would hang, with the kernel frozen.
    wait = scene.wait
    if wait and (wait.call == "epoll" or any(t.startswith("socket:") for t in scene.kernel.targets(wait))):
        return False  # A pause makes these return EINTR.
    if any(syntax.callee(call) == "sleep" for call in scene.calls(scene.frames)):
        return False  # They would add nothing.
    if report.visible:
        return True

    def silent_despite(signs: frozenset[str]) -> bool:
        return progress.silent_for(scene.evidence, signs, scene.here_since) >= scene.evidence.run.soonest_report

    # While the cell's own thread spins, what others do is beside the point.
    if not scene.native and silent_despite(progress.BYSTANDERS if scene.spinning else frozenset({progress.SHARED_GPU})):
        return True
    return silent_despite(progress.BACKGROUND | {progress.OWN_WRITES}) and hinted()
