"""Tells the watcher which cell runs. Nothing here raises into a cell."""

from __future__ import annotations

import asyncio
import contextlib
import linecache
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from .. import protocol
from . import inside, permanent, relay
from .options import CellOptions, options_in
from .settings import HangWatch
from .sidecar import Sidecar

_MOST_HISTORY = 4 << 20  # Characters of earlier cells that a new watcher is given.


class Hooks:
    def __init__(self, shell: Any, settings: HangWatch, channel: relay.Relay | None) -> None:
        self._shell, self._settings, self._relay = shell, settings, channel
        self._pid = os.getpid()
        self._runs = 0
        self._run: protocol.Message | None = None
        self._options = CellOptions()
        self._task: asyncio.Task[Any] | None = None
        self._sidecar = Sidecar(self._introduction, self._answer, self._wake_loop)

    @property
    def watcher_pid(self) -> int | None:
        return self._sidecar.watcher_pid

    def install(self) -> None:
        inside.remember_worker_exits()
        if _in_a_cell():  # The rest of the cell that loads us is watched too.
            self._begin(self._current_source(), self._current_count())
        self._sidecar.start()
        self._shell.events.register("pre_run_cell", self._before_cell)
        self._shell.events.register("post_run_cell", self._after_cell)
        self._settings.observe(self._settings_changed)
        self._cache, self._shell.compile.cache = self._shell.compile.cache, self._cache_and_tell

    def remove(self) -> None:
        self._end("finished")
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._shell.events.unregister("post_run_cell", self._after_cell)
        self._settings.unobserve(self._settings_changed)
        if self._shell.compile.cache == self._cache_and_tell:
            self._shell.compile.cache = self._cache
        self._sidecar.stop()

    def _is_ours(self) -> bool:
        """Cells on a subshell's thread, or in a forked worker, are not watched."""
        return threading.current_thread() is threading.main_thread() and os.getpid() == self._pid

    def _before_cell(self, info: Any) -> None:
        with contextlib.suppress(Exception):
            if self._is_ours() and not _in_a_cell():
                self._begin(info.raw_cell, None)
                if self._run:
                    self._sidecar.send("started", **self._run)
                    if self._relay:
                        self._relay.flush()

    def _after_cell(self, result: Any) -> None:
        # A click that comes as the cell ends has nothing left to interrupt.
        with contextlib.suppress(Exception, KeyboardInterrupt):
            if self._is_ours() and not _in_a_cell():
                error = result and (result.error_before_exec or result.error_in_exec)
                stopped = result is None or isinstance(error, (KeyboardInterrupt, asyncio.CancelledError))
                self._end("interrupted" if stopped else "failed" if error else "finished")

    def _begin(self, source: str, count: int | None) -> None:
        self._options, self._run = options_in(source), None
        if self._options.off:
            return
        self._runs += 1
        with contextlib.suppress(RuntimeError):
            self._task = asyncio.current_task()
        self._run = {
            "run": self._runs,
            "source": source,
            "count": count,
            "parent": self._relay.request().get("header") if self._relay else None,
            "clock": protocol.clock(),
            "time": time.time(),
            "cpu": time.process_time(),
            **self._limits(),
        }

    def _end(self, outcome: str) -> None:
        run, self._run, self._task = self._run, None, None
        if not run:
            return
        if protocol.clock() - run["clock"] < protocol.SHORTEST_PATIENCE:
            self._sidecar.send("ended", run=run["run"], outcome=outcome)
            return
        # The card's last update must leave before "idle", and its buttons must be dead before the next cell starts.
        while True:
            with contextlib.suppress(KeyboardInterrupt):
                self._sidecar.send_and_wait("ended", run["run"], outcome=outcome)
                return

    def _limits(self) -> dict[str, float]:
        return {
            "patience": self._options.patience or self._settings.patience,
            "quiet_after": max(self._settings.quiet_after, self._options.patience or 0),
        }

    def _settings_changed(self, change: object) -> None:
        if self._run:
            self._run.update(self._limits())
            self._sidecar.send("settings", **self._limits())

    def _cache_and_tell(self, transformed_code: str, number: int = 0, raw_code: str | None = None) -> str:
        """IPython names each cell here. Its file is not on disk, and the watcher cannot ask once the GIL is held."""
        file: str = self._cache(transformed_code, number, raw_code)
        with contextlib.suppress(Exception):
            if self._is_ours():
                run, typed = self._run, raw_code or transformed_code
                is_cell = run is not None and not _in_a_cell()
                if run and is_cell:
                    run["count"] = number
                elif run and run["source"].lstrip().startswith("%%"):  # A magic runs its body as a cell of its own.
                    is_cell, typed, number = True, run["source"], run["count"]
                source = {"code": transformed_code, "typed": typed, "execution_count": number}
                self._sidecar.send("source", file=file, source=source, running=is_cell)
        return file

    def _answer(self, question: protocol.Message) -> protocol.Message:
        return inside.answer(question, self._shell.user_ns, self._task)

    def _wake_loop(self) -> None:
        """ipykernel queues the cancelling of an `await` from its signal handler, but leaves the event loop asleep."""
        if task := self._task:
            with contextlib.suppress(RuntimeError):
                task.get_loop().call_soon_threadsafe(lambda: None)

    def _current_count(self) -> int | None:
        files = relay.cell_numbers(self._shell)
        frames = inside.outward(sys._getframe())
        return next(reversed([files[name] for f in frames if (name := f.f_code.co_filename) in files]), None)

    def _current_source(self) -> str:
        return self._typed(self._current_count()) or ""

    def _typed(self, count: int | None) -> str | None:
        history = self._shell.history_manager.input_hist_raw if self._shell.history_manager else []
        return history[count] if count and count < len(history) else None

    def _introduction(self) -> Iterator[bytes]:
        yield protocol.pack(
            "hello",
            pid=self._pid,
            folder=permanent.folder(),
            relay=self._relay and self._relay.describe(),
            ports=relay.jupyter_ports(),
            threads=inside.threads(),
            stack_signal=permanent.stack_signal(),
            environ_address=permanent.environ_address(),
            notebook=os.environ.get("JPY_SESSION_NAME"),
        )
        if run := self._run:
            yield protocol.pack("started", **run)
        room = _MOST_HISTORY
        for file, count in reversed(relay.cell_numbers(self._shell).items()):
            code = "".join(linecache.getlines(file))
            if (room := room - len(code)) < 0:
                break
            source = {"code": code, "typed": self._typed(count) or code, "execution_count": count}
            yield protocol.pack("source", file=file, source=source, running=bool(run and run["count"] == count))


def _in_a_cell() -> bool:
    frames = inside.outward(sys._getframe())
    return any(f.f_code.co_name == "run_code" and f.f_code.co_filename.endswith("interactiveshell.py") for f in frames)
