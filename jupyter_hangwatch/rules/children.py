"""Child processes that a thread waits for in vain."""

from __future__ import annotations

from jupyter_hangwatch.analysis import lock_identities, phrases, progress, workers
from jupyter_hangwatch.analysis.frames import find
from jupyter_hangwatch.analysis.inspection.process import ChildView
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.progress import BACKGROUND
from jupyter_hangwatch.model.evidence import WorkerExit
from jupyter_hangwatch.model.processes import FileKind, SignalKind, ThreadState, WaitKind
from jupyter_hangwatch.model.report import Confidence, Finding, Outlook
from jupyter_hangwatch.model.words import clip, code
from jupyter_hangwatch.rules.registry import Family, rule

_NOT_THE_CHILDREN = BACKGROUND - {progress.CHILDREN} | {progress.OWN_WRITES}


def _is_frozen(child: ChildView) -> bool:
    """Whether none of its threads can run until another of them does."""
    # A forked worker's extra thread in `accept` is multiprocessing's own, which hands out descriptors.
    others = [t for t in child.threads[1:] if not (child.reading.forked and t.waits_in(WaitKind.ACCEPT))]
    return all(thread.waits_for_ever for thread in (child.main, *others))


def _waits_on_abandoned_lock(child: ChildView, parent: ThreadView) -> bool:
    """Whether it waits on a lock shared between processes, while nothing that could release the lock will run."""
    threads = [each.main for each in parent.process.children.workers if each is child or not _is_idle(each)]
    threads += [peer for peer in parent.peers.in_python if peer.stack.user_frames]
    return all(t.wait and t.wait.kind is WaitKind.LOCK and not t.wait.timed and t.is_parked for t in threads)


def _is_idle(child: ChildView) -> bool:
    return workers.is_idle(child) or (not child.main.stack.frames and child.main.waits_in(WaitKind.READ))


def _holds_what_it_wants(child: ChildView) -> bool:
    """It took the lock itself, so the fork is not to blame."""
    main = child.main
    if main.wait and main.wait.owner:
        return True
    wanted = lock_identities.wanted_by(main)
    return wanted is not None and any(map(wanted.is_same_as, lock_identities.held_by(main)))


def _at(child: ChildView) -> str:
    stack = child.main.stack
    if not stack.frames:
        return ""
    return f", in {code((stack.user_frames or stack.frames)[0].name)} at {stack.quote()}"


def _parked_since(child: ChildView) -> float:
    return max(thread.parked_since for thread in child.threads)


@rule("child-wants-input", Family.CHILDREN, order=120)
def child_wants_input(thread: ThreadView) -> Finding | None:
    """Stalled: an awaited child is reading its terminal, or a standard input that the kernel left open."""
    writable = {file.target for file in thread.process.reading.files if not file.readable}
    for child, reader in ((c, each) for c in thread.awaited_children for each in c.threads):
        files = reader.awaited_files
        is_reading = reader.waits_in(WaitKind.READ, WaitKind.POLL) and reader.wait and not reader.wait.timed
        if not (is_reading and reader.is_parked and len(files) == 1):
            continue
        if files[0].kind is FileKind.TERMINAL:
            seen = "is reading from its terminal, and a notebook has no way to type into that."
            fix = "Answer in advance: pass its `-y` or `--yes` flag, or write `!yes | command`."
        elif files[0].fd == 0 and files[0].target in writable and not thread.peers.in_python:
            seen = "is reading its standard input, which the kernel has left open."
            fix = "Call `communicate(input=...)`, or close the child's `stdin` when you have written to it."
        else:
            continue
        return Finding(
            "A command is waiting for input",
            "on a command that wants input",
            (f"{child.label} {seen}",),
            (fix,),
            Confidence.CERTAIN,
            Outlook.NEVER,
            stalled=True,
            despite=_NOT_THE_CHILDREN,
            since=reader.parked_since,
            culprits=(child.pid,),
        )
    return None


@rule("fork-after-threads", Family.CHILDREN, order=130)
def fork_after_threads(thread: ThreadView) -> Finding | None:
    """Stalled: a forked worker waits on a lock that none of its own threads can release."""
    for child in thread.awaited_children:
        # An inherited lock is taken directly. A wait for an event, a queue or a thread is the worker's own doing.
        if thread.process.evidence.child_stacks and not child.dumps:
            continue  # Its stack has not been read yet.
        own_wait = find(child.main.stack.frames[:1], r"/(?:threading|queue)\.py$")
        if child.reading.forked and _is_frozen(child) and not own_wait and not _holds_what_it_wants(child):
            is_loader = find(thread.stack.frames, "/torch/utils/data/dataloader")
            spawn = '`multiprocessing_context="spawn"`' if is_loader else '`multiprocessing.get_context("spawn")`'
            return Finding(
                "A forked worker waits for a thread or a lock that stayed in the parent",
                "waiting for a forked worker",
                (
                    f"{child.label} waits with no timeout{_at(child)}.",
                    "It has no running thread that could wake it. A fork copies held locks, but not their threads.",
                ),
                (
                    f"Start them afresh, with {spawn}. Their functions must then be in a module, not in a cell.",
                    "Or start the workers before the first use of the threaded library.",
                ),
                outlook=Outlook.NEVER,
                stalled=True,
                despite=_NOT_THE_CHILDREN,
                since=_parked_since(child),
                culprits=(child.pid,),
            )
    return None


def _how_it_ended(exit: WorkerExit) -> str:
    if not exit.signal:
        return f"exited with status {exit.code}"
    hint = ", as happens when memory runs out" if exit.signal.kind is SignalKind.KILL else ""
    return f"was killed by {exit.signal.name}{hint}"


def _other_way_to_end(thread: ThreadView, in_pool: bool) -> str:
    """Says what could end the wait without a worker."""
    process = thread.process
    # The timeout of a managed queue runs in the manager's process.
    is_managed = find(thread.stack.frames, r"/multiprocessing/managers\.py$", "_callmethod")
    managers = (each for child in process.descendants for each in child.threads) if is_managed else ()
    waits = [thread.wait, *(each.wait for each in managers if find(each.stack.frames, r"/queue\.py$", "get"))]
    if any(wait and wait.timed for wait in waits):
        return "The wait has a timeout."
    for peer in () if in_pool else thread.peers.in_python:
        if not peer.waits_for_ever and not find(peer.stack.frames, "/multiprocessing/pool|/concurrent/futures/process"):
            return f"{peer.subject} could still send something."
    return "The handler of a signal could still end the wait." if process.waking_signals else ""


@rule("lost-worker", Family.CHILDREN, order=140)
def lost_worker(thread: ThreadView) -> Finding | None:
    """Stalled: the cell waits on a `multiprocessing` pool or queue, and no worker is busy. The card says which worker
    died and how, and quotes the last error output. It is only quiet if the wait has a timeout, or if a thread or the
    handler of a signal could end it."""
    process = thread.process
    in_pool = find(thread.stack.frames, "/multiprocessing/pool", "wait|get|next")
    on_queue = find(thread.stack.frames, "/multiprocessing/(?:queues|connection)", "get|recv|join")
    if not (in_pool or on_queue) or not thread.is_parked:
        return None
    children = process.children.workers
    exits = [exit for exit in process.inside.exits if exit.code or in_pool]
    if not all(_is_idle(child) and child.main.is_parked for child in children):
        return None
    if not exits and not (in_pool and children):
        return None
    active = [peer.stack for peer in thread.peers.in_python if not peer.waits_for_ever]
    if thread.peers.busy or any(s.user_frames or find(s.frames, "/multiprocessing/pool", "worker") for s in active):
        return None  # Large arguments are on their way, a slow iterator feeds the pool, or a thread pool is at work.
    exits.sort(key=lambda exit: (exit.code != 0, exit.at))
    seen = [f"Worker {code(exit.name)} (process {exit.pid}) {_how_it_ended(exit)}." for exit in exits[-1:]]
    if error := process.evidence.stderr.strip().rpartition("\n")[2]:
        seen.append(f"The last error output was {code(clip(error))}.")
    was_killed = any(exit.signal and exit.signal.kind is SignalKind.KILL for exit in exits[-1:])
    seen.append(f"{thread.subject} still waits for a result, and no worker is busy with one.")
    way_to_end = _other_way_to_end(thread, bool(in_pool))
    return Finding(
        "A worker died, and its task was lost",
        "waiting for a worker that died",
        tuple(filter(None, [*seen, way_to_end])),
        (
            "Use `concurrent.futures.ProcessPoolExecutor`, which raises when a worker dies.",
            "If memory ran out, use fewer workers."
            if was_killed
            else "Call the function once in the kernel to see its error.",
        ),
        Confidence.CERTAIN if exits else Confidence.POSSIBLE,
        Outlook.OPEN if way_to_end else Outlook.NEVER,
        stalled=not way_to_end,
        despite=frozenset() if way_to_end else _NOT_THE_CHILDREN,
        since=thread.parked_since,
    )


@rule("stuck-worker", Family.CHILDREN, order=150)
def stuck_worker(thread: ThreadView) -> Finding | None:
    """Stalled: a child that the cell waits for is stopped, or waits where nothing can wake it. Any other wait of a
    child is only quiet. The card shows the child's stack."""
    suspects = [child for child in thread.awaited_leaves if not workers.is_idle(child)]
    frozen = [
        child
        for child in suspects
        if child.main.state is ThreadState.STOPPED
        or (not child.waking_signals and (_is_frozen(child) or _waits_on_abandoned_lock(child, thread)))
    ]
    blocked = [child for child in suspects if child.main.wait and not child.main.is_in_long_sleep]
    if not (child := next(iter(frozen or blocked), None)):
        return None
    if child.main.state is ThreadState.STOPPED:
        fix = f"Let it go on: {code(f'kill -CONT {child.pid}')}."
    elif child.main.stack.frames:
        fix = "Its stack is below. Look for what should have ended that wait, and give the wait a timeout."
    else:
        fix = "See what it waits for: run the same command in a terminal."
    return Finding(
        "A child process is stuck" if frozen else "A child process is waiting too",
        "waiting for a child process",
        (f"{child.label} is {phrases.doing(child.main)}{_at(child)}.",),
        (fix,),
        Confidence.LIKELY if frozen else Confidence.POSSIBLE,
        Outlook.NEVER if frozen else Outlook.OPEN,
        stalled=bool(frozen),
        despite=_NOT_THE_CHILDREN if frozen else frozenset(),
        since=_parked_since(child),
        culprits=(child.pid,),
    )
