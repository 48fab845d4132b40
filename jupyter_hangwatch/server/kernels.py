"""This server's kernels, by id, as their watchers see them."""

from __future__ import annotations

import asyncio
import os
import time
from typing import Any, TypeVar

import msgspec
from jupyter_core.utils import ensure_async
from jupyter_server.gateway.managers import GatewayKernelManager
from tornado.web import HTTPError

from jupyter_hangwatch.collectors import kernel_processes, pyspy
from jupyter_hangwatch.model.control import (
    Click,
    GetReport,
    GetSnapshot,
    GetStatus,
    Reply,
    ReportReply,
    Request,
    SnapshotReply,
    Status,
)
from jupyter_hangwatch.model.evidence import Evidence
from jupyter_hangwatch.model.record import Json
from jupyter_hangwatch.model.report import Report
from jupyter_hangwatch.platforms import processes
from jupyter_hangwatch.server import rescues
from jupyter_hangwatch.server.diagnosis import Diagnosis
from jupyter_hangwatch.storage.files import Origin
from jupyter_hangwatch.storage.kernels import KernelEntry, live_kernels
from jupyter_hangwatch.transport.control_client import RefusedError, UnreachableError, ask_watcher
from jupyter_hangwatch.verdict.judge import Detail
from jupyter_hangwatch.watcher.observing.target import Target

R = TypeVar("R", bound=Reply)
_ANSWER_SECONDS, _SNAPSHOT_SECONDS = 2.0, 60.0
_MOST_SOURCE = 20_000
_SHOWN = ("state", "seconds", "headline", "execution_count", "line", "causes", "run", "cell", "first_line", "offer")
_REMOTE = (
    "This kernel runs elsewhere, so its state, stacks and deaths cannot be seen from here. "
    "The card under its cell works, once the notebook has loaded jupyter_hangwatch."
)
_WRAPPED = (
    "This kernel was started through another program, such as ssh, srun or docker, and no process of it can be found "
    "here. The card under its cell works, once the notebook has loaded jupyter_hangwatch."
)


class Kernels:
    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._diagnoses: dict[int, Diagnosis] = {}  # By PID, so that they expire at a restart.
        self._local: set[int] = set()  # The PIDs that are known to be no mere wrappers.

    def ids(self) -> list[str]:
        return list(self._manager.list_kernel_ids())

    def id_of(self, connection_file: str | None) -> str | None:
        return next((id for id in self.ids() if self._connection_file(id) == connection_file), None)

    def _kernel(self, id: str) -> Any:
        if id not in self._manager:
            raise HTTPError(404, f"This server has no kernel with the id {id!r}.")
        return self._manager.get_kernel(id)

    def _connection_file(self, id: str) -> str:
        return os.path.basename(getattr(self._kernel(id), "connection_file", ""))

    def _pid(self, id: str) -> int | None:
        """None for a kernel that is not a process of this machine."""
        process = getattr(getattr(self._kernel(id), "provisioner", None), "process", None)
        return getattr(process, "pid", None)

    def _is_remote(self, id: str) -> bool:
        kernel = self._kernel(id)
        provisioner = getattr(kernel, "provisioner", None)
        return isinstance(kernel, GatewayKernelManager) or bool(provisioner and not hasattr(provisioner, "process"))

    def _is_wrapped(self, id: str) -> bool:
        """Whether the server's process for it only leads to the kernel, as `ssh`, `srun` and `docker` do."""
        pid, language = self._pid(id), getattr(getattr(self._kernel(id), "kernel_spec", None), "language", "")
        if pid and pid not in self._local and language.lower() == "python":
            if kernel_processes.runs_elsewhere(pid):
                return True
            self._local.add(pid)
        return False

    async def _records(self) -> dict[str, KernelEntry]:
        return {entry.kernel: entry for entry in await asyncio.to_thread(live_kernels)}

    async def _control(self, id: str) -> str | None:
        name = self._connection_file(id)
        entry = (await self._records()).get(name) if self._pid(id) else None
        return entry.control if entry else None

    async def statuses(self) -> list[Json]:
        records = await self._records()
        pids = {self._pid(id) for id in self.ids()}
        self._local &= pids
        for pid in self._diagnoses.keys() - pids:
            self._diagnoses.pop(pid).end("the kernel was restarted or shut down")
        # No `await` comes between listing the kernels and looking each up, so none can have gone.
        entries = [(id, records.get(self._connection_file(id))) for id in self.ids()]
        statuses = [(self._outside(id, bool(record)), record) for id, record in entries]
        origins = self.origins().values()
        found = await asyncio.gather(*(_with_watchers(status, record) for status, record in statuses))
        waiting = await asyncio.to_thread(lambda: list(map(rescues.waiting_for, origins)))
        return [{**status, "rescues": each} for status, each in zip(found, waiting, strict=True)]

    def origins(self) -> dict[str, Origin]:
        return {id: Origin(self._connection_file(id), self._notebook(id)) for id in self.ids()}

    def _notebook(self, id: str) -> str | None:
        environment = (getattr(self._kernel(id), "_launch_args", None) or {}).get("env") or {}
        return environment.get("JPY_SESSION_NAME")

    def _outside(self, id: str, is_watched_here: bool) -> Json:
        kernel = self._kernel(id)
        status = {"id": id, "name": kernel.kernel_name}
        if self._is_remote(id):
            return {**status, "state": "unknown", "note": _REMOTE}
        if not is_watched_here and self._is_wrapped(id):
            return {**status, "state": "unknown", "note": _WRAPPED}
        status |= {"state": "unwatched", "busy": getattr(kernel, "execution_state", None) == "busy", "diagnosis": None}
        status["obstacle"] = _obstacle_to_diagnosis()
        if diagnosis := self._diagnosis(id):
            _, evidence, verdict = diagnosis
            status |= {
                "diagnosis": verdict,
                "busy": not evidence.run.idle,
                "source": evidence.run.source[:_MOST_SOURCE],
            }
        return status

    def _diagnosis(self, id: str) -> tuple[Target, Evidence, Json] | None:
        diagnosis = self._diagnoses.get(self._pid(id) or 0)
        return diagnosis.result if diagnosis else None

    async def diagnose(self, id: str, cells: list[str]) -> Json:
        if not (pid := self._pid(id)):
            raise HTTPError(409, "This kernel is not a process on the server's machine.")
        if self._is_wrapped(id):
            raise HTTPError(409, _WRAPPED)
        if not (inner := kernel_processes.kernel_under(pid)):
            raise HTTPError(409, "Only Python kernels that run on ipykernel can be diagnosed.")
        if not (last := self._diagnoses.get(pid)) or last.work.done():
            if last:
                last.end("")
            self._diagnoses[pid] = Diagnosis(self._kernel(id), inner, cells)
        try:
            return await asyncio.shield(self._diagnoses[pid].work)
        except OSError as error:
            raise HTTPError(409, f"The kernel could not be read: {error}") from None

    async def report(self, id: str) -> Report | None:
        if control := await self._control(id):
            return (await _ask(control, GetReport(), ReportReply, _ANSWER_SECONDS)).report
        diagnosis = self._diagnosis(id)
        return await asyncio.to_thread(diagnosis[0].report, diagnosis[1], detail=Detail.ALWAYS) if diagnosis else None

    async def snapshot(self, id: str) -> Json:
        if control := await self._control(id):
            snapshot = (await _ask(control, GetSnapshot(), SnapshotReply, _SNAPSHOT_SECONDS)).snapshot
        else:
            diagnosis = self._diagnosis(id)
            snapshot = await asyncio.to_thread(diagnosis[0].snapshot, diagnosis[1]) if diagnosis else None
        if not snapshot:
            raise HTTPError(409, "There is no report on this kernel yet.")
        return dict(snapshot)

    async def take_step(self, id: str, step: str, run: int | None, label: str | None) -> None:
        if control := await self._control(id):
            await _ask(control, Click(run, step, label), Status, _SNAPSHOT_SECONDS)
        elif step == "interrupt":
            await ensure_async(self._manager.interrupt_kernel(id))
        else:
            raise HTTPError(409, "That step needs a kernel that has loaded jupyter_hangwatch.")


def _obstacle_to_diagnosis() -> str | None:
    obstacle = (
        processes.tracing_obstacle() if pyspy.find_program() else "py-spy is not installed where the server runs."
    )
    return f"Its stacks cannot be read from outside: {obstacle}" if obstacle else None


async def _ask(control: str, request: Request, reply: type[R], seconds: float) -> R:
    try:
        return await asyncio.to_thread(ask_watcher, control, request, reply, seconds)
    except UnreachableError as error:
        raise HTTPError(503, str(error)) from None
    except RefusedError as error:
        raise HTTPError(409, str(error)) from None


async def _with_watchers(status: Json, entry: KernelEntry | None) -> Json:
    if not entry or status["state"] != "unwatched":
        return status
    status = {**status, "diagnosis": None}
    if entry.state == "idle":  # There is no need to wake its watcher.
        return {**status, "state": "idle", "seconds": time.time() - entry.since}
    try:
        answer = msgspec.to_builtins(await _ask(entry.control, GetStatus(), Status, _ANSWER_SECONDS))
    except HTTPError:
        return {**status, "state": "unknown", "note": "The kernel's watcher does not answer."}
    return {**status, **{name: answer[name] for name in _SHOWN}}
