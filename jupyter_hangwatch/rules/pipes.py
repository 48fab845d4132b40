"""Waits on pipes and files."""

from __future__ import annotations

from jupyter_hangwatch.analysis import progress, workers
from jupyter_hangwatch.analysis.connections import connections_of
from jupyter_hangwatch.analysis.inspection.process import ChildView
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.progress import BACKGROUND
from jupyter_hangwatch.model.processes import FileKind, OpenFile, ThreadState, WaitKind
from jupyter_hangwatch.model.report import Confidence, Finding, Outlook
from jupyter_hangwatch.model.words import code, series
from jupyter_hangwatch.rules.registry import Family, rule

_STREAMS = {1: "standard output", 2: "standard error"}


def _blocked_pipe(thread: ThreadView) -> OpenFile | None:
    """The pipe that a thread is parked writing to."""
    files = thread.awaited_files if thread.waits_in(WaitKind.WRITE) and thread.is_parked else []
    return next((file for file in files if file.kind is FileKind.PIPE), None)


def _may_be_emptied(pipe: OpenFile, children: list[ChildView]) -> bool:
    """Whether one of these has the pipe's reading end, and can still go on, as a later command of a pipeline can."""
    pending, followed = [pipe.target], set()
    while pending:
        followed.add(target := pending.pop())
        readers = (c for c in children if any(f.readable and f.target == target for f in c.reading.files))
        for thread in (each for reader in readers if not workers.is_idle(reader) for each in reader.threads):
            if blocked := _blocked_pipe(thread):
                pending += {blocked.target} - followed
            elif not (thread.is_parked and thread.wait and thread.waits_in(WaitKind.LOCK) and not thread.wait.timed):
                return True
    return False


@rule("full-pipe", Family.WAITS, order=110)
def full_pipe(thread: ThreadView) -> Finding | None:
    """Stalled: a child, or the cell itself, is blocked writing to a pipe that only the waiting kernel can read."""
    process = thread.process
    readable = {file.target for file in process.reading.files if file.readable}
    children = [(child, each) for child in thread.awaited_children for each in child.threads]
    for child, writer in [(None, thread), *children]:
        if not (pipe := _blocked_pipe(writer)) or pipe.target not in readable:
            continue
        stream = _STREAMS.get(pipe.fd, "a pipe")
        if not child and process.gil.is_held and pipe.fd in _STREAMS:
            seen = f"Native code filled {stream} while holding the GIL, which the thread that empties it needs."
            fix = "Make the library quieter, or start the kernel with `IPKernelApp.capture_fd_output = False`."
        elif not thread.peers.python_is_blocked:
            continue  # Some thread may be reading the pipe, slowly.
        elif _may_be_emptied(pipe, [each for each in process.children.workers if each is not child]):
            continue
        elif child:
            seen = f"{child.label} is blocked writing to {stream}, which {thread.label} does not read."
            fix = "Call `communicate()`, which reads both pipes while it waits, or send the output to a file."
            if child.reading.forked or "multiprocessing" in child.reading.command:
                fix = "Take the results off the queue or pipe before you `join()` the process."
        elif process.evidence.run.subject == "the worker":
            continue  # Its parent and the other workers, which it cannot see, may have the same pipe.
        elif not process.descendants:
            seen = f"{thread.subject} is blocked writing to a pipe that only this kernel can read."
            fix = "Read the other end from a thread, or use a file."
        else:
            continue
        return Finding(
            "A pipe is full, and nobody is reading it",
            "behind a full pipe",
            (seen,),
            (fix,),
            Confidence.CERTAIN,
            Outlook.NEVER,
            stalled=True,
            despite=BACKGROUND - {progress.CHILDREN},
            since=writer.parked_since,
            culprits=(child.pid if child else thread.tid,),
        )
    return None


@rule("blocked-io", Family.WAITS, order=300)
def blocked_io(thread: ThreadView) -> Finding | None:
    """Quiet: a wait on a pipe, a named pipe or a file. It is stalled if the thread is in uninterruptible sleep."""
    if not thread.is_parked or thread.stack.awaiting:
        return None
    wait, process = thread.wait, thread.process
    targets = [wait.path] if wait and wait.path else [file.target for file in thread.awaited_files]
    target = series(map(code, targets), 3) or "a file"
    if is_uninterruptible := thread.state is ThreadState.UNINTERRUPTIBLE:
        is_paging = wait is None and process.context.swapped
        if is_paging or thread.stack.find("libcuda|libnvidia") or thread.awaits_file(FileKind.GPU_DEVICE):
            return None
        inside = f", in {code(thread.reading.blocked_in)}" if thread.reading.blocked_in else ""
        seen = f"It is in uninterruptible sleep on {target}{inside}."
        fix = "A disk or a network file system is not answering. See `dmesg` and `findmnt`."
    elif thread.waits_in(WaitKind.OPEN):
        seen = f"Opening {target} blocks, as a named pipe does until something opens its other end."
        fix = "Start the process at the other end, or open it with `os.O_NONBLOCK`."
    elif thread.waits_in(WaitKind.READ, WaitKind.WRITE, WaitKind.POLL) and targets and not thread.awaited_children:
        if connections_of(thread) or process.gil.is_held:
            return None
        seen = f"It waits to {'write to' if thread.waits_in(WaitKind.WRITE) else 'read from'} {target}."
        fix = "Check whatever is at the other end. A reader sees the end only when every writer has closed it."
    else:
        return None
    title = "A read or write does not complete"
    return Finding(title, "waiting on a file or pipe", (seen,), (fix,), stalled=is_uninterruptible)
