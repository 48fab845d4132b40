"""Chains that end at a lock on a file."""

from __future__ import annotations

import ast
import shlex

from jupyter_hangwatch.analysis import progress
from jupyter_hangwatch.analysis.frames import find
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.analysis.progress import BACKGROUND
from jupyter_hangwatch.model.processes import FileLock, WaitKind
from jupyter_hangwatch.model.report import Confidence, Finding
from jupyter_hangwatch.model.words import code
from jupyter_hangwatch.waits import wording
from jupyter_hangwatch.waits.chain import Chain


def _polls_for_a_lock(thread: ThreadView) -> bool:
    """Whether it takes short sleeps inside a database call, as SQLite does, or in a loop that tries a lock."""
    stack = thread.stack
    if not stack.frames or not thread.waits_in(WaitKind.SLEEP) or thread.is_parked:
        return False
    if any("LOCK_NB" in ast.unparse(loop) for _, loop in thread.process.code.loops(stack.frames)):
        return True
    in_database = find(stack.frames, "/sqlite3/|/sqlalchemy/|/pandas/io/sql")
    return bool(in_database) or any(name.startswith(("execute", "commit")) for name in stack.callees)


def _holder(thread: ThreadView, lock: FileLock | None) -> tuple[str, str, bool]:
    """What is known of the holder, what to do, and whether the lock will never be released."""
    process = thread.process
    if lock and lock.is_marker and not lock.holder:
        seen = "No process here holds it or has it open, so it seems left over from one that was killed."
        return seen, f"If no other container is using it, delete it: {code(f'rm {shlex.quote(lock.path)}')}.", True
    if not lock or not lock.holder:
        return (
            "Its holder is not visible from here.",
            "Look in the containers and machines that share this folder.",
            False,
        )
    if lock.holder != process.pid:
        seen = f"Process {lock.holder} holds it, and is alive" + (f": {code(lock.command)}." if lock.command else ".")
        return seen, "Wait for that process to let go. If it should have done so by now, see what it is doing.", False
    # A forked child shares the open file, and so the lock.
    if thread.peers.no_python_can_run and not any(child.reading.forked for child in process.children.workers):
        fix = "Release or close the lock object that took it earlier, or restart the kernel."
        return "This kernel holds it itself, through another open file.", fix, True
    seen = "This kernel holds it through another open file, and some other part of it may yet let go."
    return seen, "If none will, release or close the lock object that took it earlier.", False


def file_is_locked(chain: Chain) -> Finding | None:
    """Quiet: a wait for `flock`, `lockf`, SQLite, `filelock` or torch's build lock. The card names the file, and the
    process that holds it. It is stalled if the holder is gone, or is this kernel and has no thread left to let go."""
    thread = chain.last.thread
    process, path = thread.process, None
    locks = [lock for lock in process.context.locks if process.inside.lock_is_marker or not lock.is_marker]
    if is_blocked := thread.waits_in(WaitKind.FILE_LOCK):
        path = next((file.target for file in thread.awaited_files), None)
    elif thread.is_busy:
        return None
    elif find(thread.stack.frames, r"/filelock/|/file_baton\.py$|/portalocker/|/fasteners/", "acquire|wait|lock"):
        path = process.inside.lock_file
    elif _polls_for_a_lock(thread):
        path = next((lock.path for lock in locks if lock.exclusive), None)
    if not path:
        return None
    lock = next((lock for lock in locks if lock.path == path), None)
    seen, fix, is_stalled = _holder(thread, lock)
    return Finding(
        f"{thread.subject} waits for a file lock",
        "waiting for a file lock",
        (*wording.way_there(chain), f"The lock is {code(path)}.", seen),
        (fix,),
        Confidence.CERTAIN if is_blocked or process.inside.lock_file else Confidence.LIKELY,
        stalled=is_stalled and chain.is_bound,
        # If the holder is our own child or thread and it is at work, that is progress.
        despite=BACKGROUND - {progress.CHILDREN, progress.THREADS} | {progress.NEW_CODE, progress.OWN_WRITES},
        since=thread.stack.held_since(lambda stack: process.code.user_frames(stack) == thread.stack.user_frames),
        culprits=tuple(child.pid for child in process.children.workers if lock and child.pid == lock.holder),
    )
