"""The kernel's part in a rescue: it copies data from the GPU, and forks the copy that saves."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from types import CodeType
from typing import Any

from jupyter_hangwatch.agent.folder import shared_folder
from jupyter_hangwatch.agent.force_stop import forced_stop
from jupyter_hangwatch.agent.tasks import CellTasks
from jupyter_hangwatch.agent.threads import start_thread
from jupyter_hangwatch.live import frames
from jupyter_hangwatch.model.messages import GpuCopying
from jupyter_hangwatch.platforms import this_process


class KernelRescue:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._attempt = 0
        self.forker = this_process.Forker(self._save)

    def _save(self, stacks: list[list[tuple[CodeType, dict[str, Any]]]]) -> None:
        from jupyter_hangwatch.recovery.rescue.saving import save_in_copy

        awaiting = frames.take_out_variables(CellTasks(forced_stop.task).chain) if forced_stop.task else []
        save_in_copy(self._shell, shared_folder.path(), [*stacks[0], *reversed(awaiting)], stacks[1:])

    def copy_gpu_data(self, room: int, report: Callable[[GpuCopying], None]) -> None:
        """The copying gets a thread of its own, because a stuck driver may never return from it."""
        cuda = sys.modules.get("torch.cuda")
        is_used = bool(cuda and cuda.is_initialized())
        report(GpuCopying(0, is_done=not is_used))
        if is_used:
            start_thread(functools.partial(self._copy, room, report, self._attempt), "hangwatch gpu copy")

    def _copy(self, room: int, report: Callable[[GpuCopying], None], attempt: int) -> None:
        def on_copied(total: int) -> bool:
            report(GpuCopying(total, is_done=False))
            return attempt == self._attempt

        with contextlib.suppress(Exception):  # Whatever was not copied is named in the rescue.
            from jupyter_hangwatch.recovery.rescue import function_locals, gpu_copies, saving

            cell = frames.stacks()[threading.main_thread().ident or 0]
            stuck = function_locals.by_function(frames.take_out_variables(cell))
            gpu_copies.copy_all([saving.users_variables(self._shell), stuck], room, on_copied)
        report(GpuCopying(0, is_done=True))

    def drop_gpu_copies(self) -> None:
        self._attempt += 1
        if module := sys.modules.get("jupyter_hangwatch.recovery.rescue.gpu_copies"):
            module.copies.clear()


@functools.cache
def for_shell(shell: Any) -> KernelRescue:
    """One for each process, because its signal handler stays after an unload."""
    return KernelRescue(shell)
