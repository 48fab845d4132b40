"""The causes that the wait-for graph gives: for each ending of a chain, its id and when it is reported."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.model.report import Finding
from jupyter_hangwatch.rules.registry import Family, rule
from jupyter_hangwatch.waits.chain import Chain, chain_of
from jupyter_hangwatch.waits.endings import children, cycles, file_locks, nobody, outside, pipes

_BEYOND_THE_PROCESS = (
    pipes.pipe_is_full,
    pipes.child_wants_input,
    children.lock_stayed_in_parent,
    children.child_is_stuck,
)


def _ending(
    id: str,
    explain: Callable[[Chain], Finding | None],
    order: int,
    family: Family = Family.WAITS,
    fallback: bool = False,
) -> None:
    def check(thread: ThreadView) -> Finding | None:
        chain = chain_of(thread)
        finding = explain(chain if explain in _BEYOND_THE_PROCESS else chain.own)
        return finding and replace(finding, has_chain=len(chain.own.nodes) > 1)

    check.__name__, check.__doc__ = explain.__name__, explain.__doc__
    rule(id, family, order=order, fallback=fallback)(check)


_ending("full-pipe", pipes.pipe_is_full, 110)
_ending("child-wants-input", pipes.child_wants_input, 120, Family.CHILDREN)
_ending("fork-after-threads", children.lock_stayed_in_parent, 130, Family.CHILDREN)
_ending("lost-worker", children.workers_keep_dying, 138, Family.CHILDREN)
_ending("lost-worker", children.task_was_lost, 140, Family.CHILDREN)
_ending("stuck-worker", children.child_is_stuck, 150, Family.CHILDREN)
_ending("file-lock", file_locks.file_is_locked, 160)
_ending("deadlock", cycles.proved_cycle, 170)
_ending("deadlock", cycles.suspected_cycle, 220)
_ending("dead-thread", nobody.pool_thread_died, 135)
_ending("import-lock", nobody.import_is_held, 225)
_ending("database-wait", outside.database_is_silent, 285)
_ending("silent-peer", outside.peer_is_silent, 290)
_ending("blocked-io", pipes.io_is_blocked, 300)
_ending("abandoned-wait", nobody.nothing_runs, 10, fallback=True)
_ending("dead-thread", nobody.thread_died, 15, fallback=True)
_ending("abandoned-wait", nobody.nobody_seen, 20, fallback=True)
