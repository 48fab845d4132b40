"""What a new kernel is told of the one before it: why that died, and whether its variables were saved."""

from __future__ import annotations

import contextlib
import sys
from typing import TYPE_CHECKING

from IPython.display import display

from jupyter_hangwatch.integrations.ipython import host
from jupyter_hangwatch.recovery.rescue import rescue_files
from jupyter_hangwatch.storage import reports

if TYPE_CHECKING:
    from jupyter_hangwatch.model.report import Report


def tell() -> None:
    here = host.origin()
    for path in reports.claim_deaths(here):
        with contextlib.suppress(OSError, ValueError):
            from jupyter_hangwatch.snapshot.document import parse, report_in

            show(report_in(parse(path.read_bytes())))
    rescue_files.prune()
    if waiting := rescue_files.waiting_for(here):
        from jupyter_hangwatch.recovery.rescue import listing

        for entry in listing.entries(waiting):
            print(f"hangwatch: a rescue is waiting: {entry.summary_with_names()}. {listing.how_to_restore(entry)}")
    sys.stdout.flush()


def show(report: Report) -> None:
    from jupyter_hangwatch.views import html, text

    bundle = {"text/html": html.part("still_card", report), "text/plain": text.render(report)}
    display(bundle, raw=True, metadata={"hangwatch": report.summary()})
