"""Reads a Dask cluster through a client of our own."""

from __future__ import annotations

import asyncio
import inspect
import socket
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
from distributed import Client

from jupyter_hangwatch.collectors.cluster import dask_functions
from jupyter_hangwatch.live import frames, objects, paths, slots
from jupyter_hangwatch.model.cluster_messages import ClusterAnswer, ClusterQuestion, TaskStacks
from jupyter_hangwatch.model.stacks import Frame, Stack, StackWithLocals
from jupyter_hangwatch.model.words import clip
from jupyter_hangwatch.model.workers import Cluster, ClusterTask

_SECONDS, _WORKER_SECONDS = 5.0, 1.5
_MOST_WORKERS = 4
_ENDED = ("memory", "erred", "released", "forgotten")
_LIVE_SOURCES = {m.__name__.rpartition(".")[2]: inspect.getsource(m) for m in (paths, objects, slots, frames)}

cloudpickle.register_pickle_by_value(dask_functions)


class Connection:
    def __init__(self, address: str) -> None:
        self._address = address
        self._client = Client(address, timeout=_SECONDS, name="hangwatch", set_as_default=False)
        self._groups: dict[str, dict[str, int]] = {}
        self._hosts: dict[str, str] = {}

    def close(self) -> None:
        self._client.close(timeout=2)

    def read(self, question: ClusterQuestion) -> ClusterAnswer:
        # A plain function of an importable module would be sent by name, and the cluster may lack this package.
        found = self._call(_SECONDS, self._client._run_on_scheduler, _by_value("on_scheduler"), set(self._groups))
        # The scheduler forgets a group once its results have been used.
        self._groups = {name: {"forgotten": sum(states.values())} for name, states in self._groups.items()}
        self._groups |= found["groups"]
        stacks: list[TaskStacks] = []
        silent = []
        busy = list(dict.fromkeys(worker for _, worker, _, _ in found["running"]))
        for worker in busy[: _MOST_WORKERS * question.wants_stacks]:
            try:
                [seen] = self._call(
                    _WORKER_SECONDS, self._client._run, _by_value("on_worker"), _LIVE_SOURCES, workers=[worker]
                ).values()
            except (OSError, TimeoutError, asyncio.TimeoutError):
                silent.append(worker)
            else:
                self._hosts[worker] = seen["host"]
                stacks += _stacks(worker, seen)
        cluster = Cluster(
            "Dask",
            self._address,
            found["workers"],
            done=sum(states.get(name, 0) for states in self._groups.values() for name in _ENDED),
            total=sum(sum(states.values()) for states in self._groups.values()),
            running=tuple(
                ClusterTask(clip(task, 60), worker, round(seconds, 1), pid if self._is_here(worker) else None)
                for task, worker, seconds, pid in found["running"]
            ),
            paused=tuple(found["paused"]),
            silent=tuple(silent),
            deaths=found["deaths"],
            unplaceable=tuple(found["unplaceable"]),
        )
        return ClusterAnswer(cluster, tuple(stacks))

    def _is_here(self, worker: str) -> bool:
        return "//127.0.0.1:" in worker or self._hosts.get(worker) == socket.gethostname()

    def _call(self, seconds: float, call: Any, *arguments: object, **options: object) -> Any:
        return self._client.sync(call, *arguments, callback_timeout=seconds, **options)


def _by_value(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = cloudpickle.loads(cloudpickle.dumps(getattr(dask_functions, name)))
    return function


def _stacks(worker: str, seen: dict[str, Any]) -> Iterator[TaskStacks]:
    for task in (thread for thread in seen["threads"] if thread["task"]):
        threads = [task, *(thread for thread in seen["threads"] if thread is not task)]
        yield TaskStacks(
            clip(task["task"], 60),
            worker,
            task["tid"],
            tuple(
                StackWithLocals(
                    Stack(t["tid"], t["name"], tuple(Frame(*each) for each in t["frames"])), tuple(t["locals"])
                )
                for t in threads
            ),
            {thread["tid"]: thread["cpu"] for thread in threads},
            {thread["tid"]: thread["line"] for thread in threads},
            seen["sources"],
        )
