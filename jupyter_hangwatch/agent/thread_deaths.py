"""Remembers the threads that ended with an error. Whatever waits for one of them waits for ever."""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
import traceback
from typing import Any

from jupyter_hangwatch.agent.values.descriptions import error_text
from jupyter_hangwatch.live.objects import attribute
from jupyter_hangwatch.platforms.this_process import clock

deaths: collections.deque[dict[str, Any]] = collections.deque(maxlen=8)


@functools.cache
def remember() -> None:
    """The hook stays after an unload, because another may have been chained to it since."""
    earlier = threading.excepthook

    def note(failure: threading.ExceptHookArgs) -> None:
        with contextlib.suppress(Exception):
            codes = (frame.f_code for frame, _ in traceback.walk_tb(failure.exc_traceback))
            function = next(code.co_name for code in codes if not code.co_filename.endswith("threading.py"))
            if failure.thread is not None and failure.exc_type is not SystemExit:
                error = error_text(failure.exc_value)
                name = attribute(failure.thread, "_name")
                deaths.append({"name": name, "function": function, "error": error, "at": clock()})
        earlier(failure)

    threading.excepthook = note
