"""What a new kernel is told of the one before it: why that died, and whether its variables were saved."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import TYPE_CHECKING

from IPython.display import display

from ..store import reports, rescues
from ..store.files import Origin
from . import relay

if TYPE_CHECKING:
    from ..core.report import Report


def origin() -> Origin:
    app = relay.kernel_app()
    kernel = os.path.basename(app.connection_file) if app else f"terminal in {os.path.realpath('/proc/self/cwd')}"
    return Origin(kernel, os.environ.get("JPY_SESSION_NAME") or None)


def tell() -> None:
    here = origin()
    for path in reports.claim_deaths(here):
        with contextlib.suppress(OSError, ValueError):
            from ..core.snapshot import parse, report_in

            show(report_in(parse(path.read_bytes())))
    rescues.prune()
    if path_of_rescue := rescues.waiting_for(here):
        with contextlib.suppress(OSError, ValueError), rescues.opened(path_of_rescue) as (_, manifest):
            print(f"hangwatch: a rescue is waiting: {manifest.summary()}. `%hangwatch restore` brings them back.")
    sys.stdout.flush()


def show(report: Report) -> None:
    from ..views import html, text

    bundle = {"text/html": html.still_card(report), "text/plain": text.render(report)}
    display(bundle, raw=True, metadata={"hangwatch": report.summary()})
