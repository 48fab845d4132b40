"""The occasional reading of an active cell's files, memory bound and commands. It leaves out what costs the most."""

from __future__ import annotations

from jupyter_hangwatch.analysis import workers
from jupyter_hangwatch.analysis.frames import find
from jupyter_hangwatch.analysis.inspection.children import CLUSTER_LIBRARIES, SUBPROCESS_LIBRARIES, WORKER_LIBRARIES
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.model.processes import FileKind, Look, Process, WaitKind
from jupyter_hangwatch.model.values import Survey
from jupyter_hangwatch.platforms import processes
from jupyter_hangwatch.platforms.interface import AnyThreadCache
from jupyter_hangwatch.watcher.observing.target import Target

_POOLS = r"/multiprocess(?:ing)?/pool\.py$|/concurrent/futures/|/joblib/"


def take(cell: ThreadView, target: Target, origin: float, threads: AnyThreadCache) -> Survey:
    kernel = Process(target.pid, files=processes.open_files(target.pid))
    frames, evidence = cell.stack.frames, cell.process.evidence
    runs_command = (
        find(frames, SUBPROCESS_LIBRARIES) or cell.waits_in(WaitKind.CHILD) or cell.awaits_file(FileKind.PIPE)
    )
    has_stopped = evidence.now - workers.last_advance(cell) >= evidence.run.soonest_report / 3
    waits_for_workers = has_stopped and find(frames, f"{WORKER_LIBRARIES}|{CLUSTER_LIBRARIES}")
    # One worker may be stuck while the others keep the results coming.
    is_long = evidence.now >= evidence.run.soonest_report and not cell.is_busy
    waits_for_workers = waits_for_workers or (find(frames, _POOLS) if is_long else None)
    children = processes.children(target.pid, origin, threads) if runs_command or waits_for_workers else ()
    children = tuple(child for child in children if target.copies.isdisjoint((child.pid, child.parent)))
    connections = () if cell.is_busy else processes.connections((kernel, *children), target.ports)
    return Survey(Look(cell.process.now, kernel, children, connections), *processes.memory_left(target.pid))
