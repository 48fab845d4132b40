"""What the watcher and its cluster probe say to each other."""

from __future__ import annotations

from typing import NamedTuple

from jupyter_hangwatch.model.record import Record
from jupyter_hangwatch.model.stacks import StackWithLocals
from jupyter_hangwatch.model.workers import Cluster, ClusterAddress


class ClusterQuestion(NamedTuple):
    cluster: ClusterAddress
    wants_stacks: bool


class TaskStacks(Record, frozen=True):
    """The threads of a Dask worker that are in the user's code, as seen from inside it."""

    task: str
    worker: str
    tid: int  # The thread that runs the task.
    threads: tuple[StackWithLocals, ...]
    cpu: dict[int, float]  # Seconds, by thread.
    lines: dict[int, str]  # The text of each thread's innermost line.
    sources: dict[str, str] = {}


class ClusterAnswer(NamedTuple):
    cluster: Cluster | None = None
    stacks: tuple[TaskStacks, ...] = ()
    problem: str = ""
