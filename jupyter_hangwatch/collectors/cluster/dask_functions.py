"""Functions that run on Dask's scheduler and workers. They are sent by value, so they use nothing of this package."""

from __future__ import annotations

import builtins
import contextlib
import linecache
import os
import socket
import threading
import time
import zlib
from types import ModuleType
from typing import Any, cast

MOST_TASKS = 64
_LIVE = "jupyter_hangwatch.live"


def on_scheduler(unfinished: set[str], dask_scheduler: Any) -> dict[str, Any]:
    """`unfinished` names the groups of tasks that were not done when we last asked."""
    scheduler = dask_scheduler
    groups = {
        name: group.states for name, group in scheduler.task_groups.items() if name in unfinished or not group.done
    }
    workers = list(scheduler.workers.values())
    running = [(seconds, task, worker) for worker in workers for task, seconds in worker.executing.items()]
    running = [each for each in running if each[1].state == "processing"]
    # A worker whose GIL is held sends no heartbeat, so only its list of tasks shows that it has work.
    running += [
        (0.0, next(iter(w.processing)), w)
        for w in workers
        if w.processing and not w.executing and w.status.name == "running"
    ]
    running.sort(key=lambda each: -each[0])
    restrictions = (
        task.resource_restrictions or task.worker_restrictions or task.host_restrictions
        for task in list(scheduler.unrunnable)[:MOST_TASKS]
    )
    pending = [
        *(task for worker in workers[:MOST_TASKS] for task in worker.processing),
        *list(scheduler.unrunnable)[:MOST_TASKS],
    ]
    return {
        "groups": {name: dict(states) for name, states in groups.items()},
        "workers": len(workers),
        "running": [
            (str(task.key), worker.address, seconds, worker.pid) for seconds, task, worker in running[:MOST_TASKS]
        ],
        "paused": [worker.address for worker in workers if worker.status.name == "paused"],
        "deaths": max((task.suspicious for task in pending), default=0),
        "unplaceable": sorted({str(each) for each in restrictions if each}),
    }


def on_worker(live_sources: dict[str, str], dask_worker: Any) -> dict[str, Any]:
    """`live_sources` has the modules of `live`, each after those that it imports."""
    live, tasks = _loaded(live_sources, dask_worker), dict(dask_worker.active_threads)
    running = live.paths.Path.over([threading._active]).call(dict.values).flat()  # type: ignore[attr-defined]
    fields = ("_ident", "_native_id", "_name")
    known = [row[1:] for each in live.objects.by_kind(running) for row in live.objects.table(each, fields)]
    stacks = live.frames.stacks()
    threads = []
    sources: dict[str, str] = {}
    for ident, tid, name in known:
        frames = stacks.get(ident, [])[:200]
        files = {each.code.co_filename for each in frames if _is_users(each)}
        if not frames or ident == threading.get_ident() or not (files or ident in tasks):
            continue
        sources |= {file: text for file in files if 0 < len(text := "".join(linecache.getlines(file))) < 1 << 20}
        with contextlib.suppress(OSError):  # The thread has ended.
            threads.append(
                {
                    "tid": tid,
                    "name": name,
                    "task": str(tasks[ident]) if ident in tasks else None,
                    # This is Linux's clock of a thread. `pthread_getcpuclockid` crashes for one that has just ended.
                    "cpu": time.clock_gettime(~tid << 3 | 6),
                    "frames": [(each.code.co_name, each.code.co_filename, each.line) for each in frames],
                    "locals": [_texts(each, live) if _is_users(each) and each.is_function else {} for each in frames],
                    "line": linecache.getline(frames[0].code.co_filename, frames[0].line).strip(),
                }
            )
    return {"host": socket.gethostname(), "pid": os.getpid(), "threads": threads, "sources": sources}


def _loaded(sources: dict[str, str], worker: Any) -> ModuleType:
    """The modules are kept by the worker, and out of `sys.modules`, where its tasks could find them."""
    key = f"_hangwatch_{zlib.crc32(repr(sources).encode())}"
    if package := vars(worker).get(key):
        return cast(ModuleType, package)
    modules = {_LIVE: (package := ModuleType(_LIVE))}

    def import_module(name: str, *arguments: Any) -> ModuleType:
        return modules.get(name) or __import__(name, *arguments)

    for name, source in sources.items():
        modules[f"{_LIVE}.{name}"] = vars(package)[name] = module = ModuleType(name)
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_module}
        exec(compile(source, f"<{_LIVE}.{name}>", "exec"), vars(module))
    vars(worker)[key] = package
    return package


def _is_users(frame: Any) -> bool:
    file: str = frame.code.co_filename
    return file == "<dynamic-code>" or not (file.startswith("<") or "-packages/" in file or "/lib/python3" in file)


def _texts(frame: Any, live: ModuleType) -> dict[str, str]:
    """Only numbers and strings are spelled out."""
    texts = {}
    with contextlib.suppress(live.paths.UnreadableError, ValueError):
        for name, value in frame.variables(frame.names[:40]).items():
            texts[name] = f"<{live.objects.identity(value)}>"
            if type(value) is str:
                texts[name] = f'"{value[:100]}{"..." * (len(value) > 100)}"'
            elif value is None or type(value) in (int, float, bool):
                texts[name] = repr(value)
    return texts
