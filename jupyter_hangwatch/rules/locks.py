"""Threads that wait for each other."""

from __future__ import annotations

import re

from jupyter_hangwatch.analysis.frames import find, library_name
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.lock_identities import Lock, held_by, wanted_by
from jupyter_hangwatch.analysis.progress import BACKGROUND
from jupyter_hangwatch.analysis.source.locks import Role
from jupyter_hangwatch.model.report import Confidence, Finding, Outlook
from jupyter_hangwatch.model.words import code
from jupyter_hangwatch.rules.registry import Family, rule


def _deadlock(
    thread: ThreadView, title: str, seen: list[str], fix: str, sure: bool, stuck: list[ThreadView]
) -> Finding:
    return Finding(
        title,
        "in a deadlock",
        tuple(seen),
        (fix,),
        Confidence.CERTAIN if sure else Confidence.LIKELY,
        Outlook.NEVER,
        stalled=True,
        despite=BACKGROUND,
        since=thread.parked_since,
        culprits=tuple(each.tid for each in stuck),
    )


def _waiting_at(thread: ThreadView) -> str:
    return f"{thread.subject} waits at {thread.stack.quote()}."


def _depends_on(thread: ThreadView, others: list[ThreadView]) -> bool:
    """Whether a thread is among the others, or may be waiting for them. A deadlock elsewhere does not hold it up."""
    tids, tid = {other.tid for other in others}, thread.tid
    joins = {each.tid: each.joining for each in thread.process.inside.threads}
    for _ in joins:
        if tid in tids or not (joined := joins.get(tid)):
            break
        tid = joined
    if tid in tids or thread.process.gil.holder in tids:
        return True
    return tid == thread.tid and thread.waits_for_ever and thread.peers.no_python_can_run


@rule("deadlock", Family.WAITS, order=170)
def mutex_cycle(thread: ThreadView) -> Finding | None:
    """Stalled: native code takes one mutex twice, or several threads each hold a mutex that another one wants."""
    process = thread.process
    owners = {t: process.thread(t.wait.owner) for t in process.threads if t.wait and t.wait.owner and t.waits_for_ever}
    for start in sorted(owners, key=lambda each: each is not thread):
        chain = [start]
        while (owner := owners.get(chain[-1])) and owner not in chain:
            chain.append(owner)
        if owner and _depends_on(thread, chain):
            break
    else:
        return None
    seen = []
    for waiter in chain:
        frame = waiter.stack.library_frame
        holder = "it already holds" if owners[waiter] is waiter else f"{owners[waiter].label} holds"
        inside = code(library_name(frame)) if frame else "native code"
        seen.append(f"In {inside}, {waiter.label} waits for a mutex that {holder}.")
    fix = "This is a bug in that library. Report it with the native stack below."
    return _deadlock(thread, "Native code waits for a mutex that will never be released", seen, fix, True, chain)


@rule("deadlock", Family.WAITS, order=180)
def event_loop_self_wait(thread: ThreadView) -> Finding | None:
    """Stalled: the cell blocks the kernel's event loop while it waits for a coroutine on that loop."""
    if not (thread.runs_cell and thread.process.inside.loop_blocked and thread.is_parked):
        return None
    seen = ["The coroutine is queued on the kernel's event loop, and the cell blocks that loop while it waits."]
    fix = "Write `await coroutine` in the cell, or run the coroutine on a loop in another thread."
    return _deadlock(thread, "The cell waits for the event loop that it is blocking", seen, fix, True, [])


def _waits_for_future(thread: ThreadView) -> bool:
    in_future = find(thread.stack.frames[:4], "/concurrent/futures/_base", "result|wait|as_.*")
    return thread.waits_for_ever and bool(in_future)


@rule("deadlock", Family.WAITS, order=190)
def executor_self_wait(thread: ThreadView) -> Finding | None:
    """Stalled: every worker of a thread pool waits for a task of the same pool."""
    pools: dict[str, list[ThreadView]] = {}
    for peer in thread.peers.all:
        if find(peer.stack.frames, "/concurrent/futures/thread", "_worker"):
            pools.setdefault(re.sub(r"_\d+$", "", peer.name), []).append(peer)
    # If anything else is at work, the futures may belong to another pool.
    if not thread.peers.no_python_can_run or thread.process.children.workers:
        return None
    for workers in pools.values():
        if all(map(_waits_for_future, workers)) and _depends_on(thread, workers):
            seen = [
                *map(_waiting_at, workers[:3]),
                "No worker of that pool is free to run the tasks that they wait for.",
            ]
            fix = "Do not wait for a task from inside the same pool: call the function directly, or use a second pool."
            return _deadlock(thread, "Every worker of a thread pool waits for that pool", seen, fix, False, workers)
    return None


def _holds_for_good(holder: ThreadView, wanted: Lock) -> bool:
    """Whether it holds that lock, and nothing else can release it.

    Acquiring a lock twice is also a way to wait for another thread. A `with` block does not expect to be helped out.
    """
    roles = {lock.role for lock in held_by(holder) if lock.is_same_as(wanted)}
    return Role.ENTERED in roles or (bool(roles) and holder.peers.no_python_can_run)


@rule("deadlock", Family.WAITS, order=200)
def relock(thread: ThreadView) -> Finding | None:
    """Stalled: a thread waits for the very lock that it holds."""
    for waiter in (thread, *thread.peers.all):
        wanted = wanted_by(waiter)
        if wanted and _holds_for_good(waiter, wanted) and _depends_on(thread, [waiter]):
            seen = [_waiting_at(waiter), f"It already holds {code(wanted.text)}."]
            fix = "Use `threading.RLock()`, which the thread that holds it may take again."
            return _deadlock(thread, "A thread waits for a lock that it holds itself", seen, fix, False, [waiter])
    return None


def _threads_deadlocked(thread: ThreadView, stuck: list[ThreadView], fix: str) -> Finding:
    seen = list(map(_waiting_at, stuck[:6]))
    return _deadlock(thread, "Threads wait for each other", seen, fix, not thread.peers.will_run, stuck)


def _holding_and_wanting(thread: ThreadView) -> list[ThreadView]:
    """The threads that each hold a lock and will never get the one that they want, if this thread depends on them."""
    wanted = {each: lock for each in (thread, *thread.peers.all) if (lock := wanted_by(each)) and held_by(each)}
    stuck = list(wanted)
    # If nothing at all can run, it does not matter which lock is which.
    if not (thread.waits_for_ever and thread.peers.no_python_can_run):
        while free := [each for each in stuck if not any(_holds_for_good(other, wanted[each]) for other in stuck)]:
            stuck = [each for each in stuck if each not in free]
    return stuck if len(stuck) > 1 and _depends_on(thread, stuck) else []


@rule("deadlock", Family.WAITS, order=210)
def crossed_locks(thread: ThreadView) -> Finding | None:
    """Stalled: several threads each hold one lock and want another. The card names each thread and its line."""
    if not (thread.is_parked or thread.stack.awaiting) or not (stuck := _holding_and_wanting(thread)):
        return None
    fix = "Take the locks in the same order in every thread, or use one lock for both."
    return _threads_deadlocked(thread, stuck, fix)


@rule("deadlock", Family.WAITS, order=220)
def mutual_wait(thread: ThreadView) -> Finding | None:
    """Stalled: threads wait for each other in some other way, as when a thread is joined during an import."""
    process = thread.process
    if not thread.waits_for_ever or thread.peers.will_run or process.waking_signals or process.children.workers:
        return None
    stuck = [peer for peer in thread.peers.all if peer.stack.user_frames and peer.waits_for_ever]
    tids = {peer.tid for peer in stuck}
    wanted, held = wanted_by(thread), held_by(thread)
    joined = any(each.tid == thread.tid and each.joining in tids for each in process.inside.threads)
    importing = all(find(each.stack.frames, "<frozen importlib") for each in (thread, *stuck[:1]))
    mutual = len(stuck) > 1 or (joined and importing) or (held and any(map(wanted_by, stuck)))
    # Idle consumers of one queue wait for ever too, but not for each other.
    if not (mutual and (joined or wanted)) or _holding_and_wanting(thread):
        return None
    fix = "Each waits for something that only another of them would do. Give the waits a `timeout` to find out which."
    if importing:
        fix = "Do not wait for a thread while a module is being imported: it cannot import that module meanwhile."
    return _threads_deadlocked(thread, stuck, fix)
