"""The doctor's child that lets itself be traced, as a kernel does."""

from __future__ import annotations

import os

from jupyter_hangwatch.doctor.trial_messages import Ready
from jupyter_hangwatch.platforms import this_process
from jupyter_hangwatch.transport import probe


def main() -> None:
    this_process.allow_tracer(os.getppid())
    probe.open_replies()(Ready())
    os.read(0, 1)
