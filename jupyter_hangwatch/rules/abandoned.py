"""Waits that nothing seems about to end."""

from __future__ import annotations

from jupyter_hangwatch.analysis import lock_identities, phrases, progress
from jupyter_hangwatch.analysis.frames import find
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.model.processes import WaitKind
from jupyter_hangwatch.model.report import Confidence, Finding, Outlook
from jupyter_hangwatch.model.words import code, counted, series
from jupyter_hangwatch.rules.registry import Family, rule


def _what_to_look_for(thread: ThreadView) -> str:
    frames = thread.stack.frames
    if find(frames[:3], r"/queues?\.py$", "join"):
        return (
            "`join()` returns only when `task_done()` has been called for every item, failed ones and end markers too."
        )
    if find(frames[:3], r"/queues?\.py$", "put"):
        return "The queue is full. Start its consumer before you fill it, or raise `maxsize`."
    if find(frames[:3], r"/queues?\.py$", "get"):
        return "The queue is empty. Have its producer put an end marker, one for each consumer."
    if thread.awaited_threads:
        return "Tell the thread to end before you wait for it, for example with an end marker on its queue."
    if lock := lock_identities.wanted_by(thread):
        return f"Look for an earlier `acquire()` of {code(lock.text)} with no `release()`. Using `with` prevents that."
    return "Look for a thread that ended early or was never started, or for a lock that was never released."


@rule("abandoned-wait", Family.WAITS, order=20, fallback=True)
def abandoned_wait(thread: ThreadView) -> Finding | None:
    """Stalled: a wait has no timeout, and no thread or child is left to end it. It is only quiet if a native thread,
    or the handler of a signal, might still do so."""
    process, stack, peers = thread.process, thread.stack, thread.peers
    # multiprocessing's locks can be released by another process too, but only by one of the same family.
    on_shared_lock = find(stack.frames[:1], r"/multiprocessing/(?:queues|synchronize)\.py$") and thread.waits_in(
        WaitKind.LOCK
    )
    is_untimed = thread.waits_for_ever or (
        on_shared_lock and thread.wait and not thread.wait.timed and thread.is_parked
    )
    if not is_untimed or process.gil.is_held or (stack.library_frame and not on_shared_lock) or not stack.frames:
        return None
    in_python = (
        on_shared_lock or find(stack.frames[:1], r"/(?:threading|queue)\.py$") or process.code.is_users(stack.frames[0])
    )
    # A worker, or a thread that still runs Python, may yet answer.
    if not in_python or peers.busy or process.children.workers or not peers.python_is_blocked:
        return None
    parked = [peer for peer in peers.in_python if peer.stack.user_frames]
    seen = [f"It waits with no timeout at {stack.quote()}.", *(f"{peer.subject} waits too." for peer in parked[:3])]
    deaths = phrases.dead_threads(thread)
    fix = phrases.MEND_THE_THREAD if deaths else _what_to_look_for(thread)
    seen += ["No thread of yours is running that could end the wait.", *deaths]
    if signals := process.waking_signals:
        seen.append(f"The handler of {series(signals, 3)} could still end it.")
    # A system that hides wake-ups does not list resting threads either.
    alone = not peers.will_run and not signals and not thread.reading.hides_wakeups
    doing = (
        "for a lock that nothing will release"
        if lock_identities.wanted_by(thread)
        else "for a thread that is not there"
    )
    return Finding(
        f"{thread.subject} waits, and {'only a signal can' if signals else 'nothing is left to'} wake it",
        f"waiting {'for a signal' if signals else doing}",
        tuple(seen),
        (*["If it is waiting for that signal, keep waiting."] * bool(signals), fix),
        Confidence.LIKELY if alone else Confidence.POSSIBLE,
        Outlook.NEVER if alone else Outlook.OPEN,
        stalled=alone,
        despite=progress.MEMORY if alone else frozenset(),  # Only our own questions can have changed it.
        since=max(each.parked_since for each in (thread, *parked)),
        culprits=tuple(peer.tid for peer in parked),
    )


@rule("abandoned-wait", Family.WAITS, order=10, fallback=True)
def abandoned_await(thread: ThreadView) -> Finding | None:
    """Quiet: an `await` on an asyncio lock, queue or future. The card shows the chain of coroutines."""
    process, stack = thread.process, thread.stack
    if not stack.awaiting or process.children.workers:
        return None
    tasks = process.inside.other_tasks
    on_primitive = find(stack.frames[:1], "/asyncio/(?:locks|queues)")
    # A bare future may belong to a thread or to another task.
    on_future = process.code.is_users(stack.frames[0]) and not (tasks or thread.peers.in_python)
    if tasks is None or not (on_primitive or on_future):
        return None
    others = f"{counted(tasks, 'other task')} could still end it." if tasks else "No other task is left to end it."
    return Finding(
        "An `await` that nothing seems about to end",
        "in an await",
        (f"It is suspended at {stack.quote()}.", others, *phrases.dead_threads(thread)),
        (
            "Check that the task that should wake it was started, and has not failed.",
            "Bound the wait: `await asyncio.wait_for(..., timeout=30)`.",
        ),
        Confidence.POSSIBLE if tasks else Confidence.LIKELY,
    )
