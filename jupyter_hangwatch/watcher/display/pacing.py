"""When a card or a progress line stops ticking.

Jupyter counts each update as activity of the kernel. Where that would mislead a culler, updates stop soon after the
last news, click or output. Each piece of news counts once, so an abandoned kernel falls silent.
"""

from __future__ import annotations

import functools

from jupyter_hangwatch.model.report import Report
from jupyter_hangwatch.platforms.this_process import clock

NOTICE = "This report is now updated only when something changes, so that Jupyter can still stop an abandoned kernel."
_AFTER_NEWS, _AFTER_CLICK = 15.0, 300.0  # Seconds.


class Pacer:
    def __init__(self, kernel: int) -> None:
        self.is_resting = False
        self._kernel = kernel
        self._told: set[object] = set()
        self._live_until = 0.0

    def note_click(self) -> None:
        self.wake(_AFTER_CLICK)

    def wake(self, seconds: float = _AFTER_NEWS) -> None:
        self.is_resting, self._live_until = False, max(self._live_until, clock() + seconds)

    def allows(self, report: Report, output_at: float | None) -> bool:
        """Whether to send this report. The first one after `is_resting` is set gets through, to say so."""
        if (news := _news_in(report)) not in self._told:
            self._told.add(news)
            self.wake()
        was_resting = self.is_resting
        # A cell that prints is active anyway.
        self.is_resting = clock() > max(self._live_until, (output_at or 0) + _AFTER_NEWS) and self._misleads_culler
        return not (was_resting and self.is_resting)

    @functools.cached_property
    def _misleads_culler(self) -> bool:
        from jupyter_hangwatch.watcher.display import culler

        return culler.is_misled(self._kernel)


def _news_in(report: Report) -> object:
    progress = report.progress
    percent = int(min(100, 100 * progress.done / progress.total)) if progress and progress.total else None
    return report.state, frozenset(cause.id for cause in report.causes), report.is_unfolded, percent
