"""Keeps the kernel's entry in the store current, from a thread, since a home directory can be slow."""

from __future__ import annotations

import queue
import threading
from typing import Any

from ..core.report import Report, State
from ..core.snapshot import to_snapshot
from ..store import KernelRecord, remove_stale
from ..views import text
from .kernel import Kernel
from .observer import Update

_TROUBLED_SECONDS, _CALM_SECONDS = 5.0, 20.0  # Between writes, while the verdict stays the same.


class Status:
    def __init__(self, kernel: Kernel) -> None:
        self._record = KernelRecord(kernel.pid)
        self._entry: dict[str, Any] = {"notebook": kernel.notebook}
        self._last = Report(State.ENDED)
        self._pending: queue.SimpleQueue[Update | Report | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write, name="status", daemon=True)
        self._thread.start()
        self.idle()

    def update(self, update: Update) -> None:
        report, last = update.report, self._last
        interval = _TROUBLED_SECONDS if report.visible else _CALM_SECONDS
        if report.diagnosis != last.diagnosis or report.time - last.time >= interval:
            self._last = report
            self._pending.put(update)

    def idle(self) -> None:
        if self._last.state is not State.IDLE:
            self._last = Report(State.IDLE)
            self._pending.put(self._last)

    def close(self) -> None:
        self._pending.put(None)
        self._thread.join(0.5)

    def _write(self) -> None:
        remove_stale()
        while item := self._pending.get():
            report = item.report if isinstance(item, Update) else item
            self._entry.update(report.summary(), headline=report.headline)
            if isinstance(item, Update):
                self._entry["snapshot"] = to_snapshot(item.evidence, report)
            if report.visible:  # It stays after the cell has ended, as the last report.
                self._entry["report"] = text.render(report, folded=False)
            self._record.write(self._entry)
        self._record.remove()
