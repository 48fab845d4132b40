"""The timer of the calling process that `signal.alarm` and `signal.setitimer` share. Windows has none."""

from __future__ import annotations

import signal

SIGNAL = getattr(signal, "SIGALRM", None)


def is_set() -> bool:
    return SIGNAL is not None and signal.getitimer(signal.ITIMER_REAL)[0] > 0
