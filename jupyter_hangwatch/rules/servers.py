"""Calls that are meant never to return: servers, and the main loops of windows."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

from jupyter_hangwatch.analysis.frames import find
from jupyter_hangwatch.analysis.inspection.children import SUBPROCESS_LIBRARIES
from jupyter_hangwatch.analysis.inspection.process import ProcessView, as_surveyed
from jupyter_hangwatch.analysis.inspection.thread import ThreadView
from jupyter_hangwatch.model.processes import ConnectionState, WaitKind
from jupyter_hangwatch.model.report import Confidence, Finding, Outlook
from jupyter_hangwatch.model.words import code, series
from jupyter_hangwatch.rules.registry import Family, rule

_IN_A_THREAD = "Run it in the background: `threading.Thread(target={}, daemon=True).start()`, or from a terminal."
_CLOSE_IT = "Close its window, which opens on the machine that runs the kernel."


class _Blocker(NamedTuple):
    file: str
    function: str
    what: str
    fix: str


_FRAMES = (
    # Dash blocks only where its support for notebooks is off, and it then ignores `jupyter_mode`.
    _Blocker(r"/dash/dash\.py$", "run|run_server", "Dash's server", _IN_A_THREAD.format("app.run")),
    _Blocker(
        r"/gradio/",
        "block_thread",
        "Gradio's server",
        "Leave out `debug=True` and any `block_thread()`, and unset `GRADIO_DEBUG`.",
    ),
    _Blocker(r"/flask/app\.py$", "run", "Flask's server", _IN_A_THREAD.format("app.run")),
    _Blocker(
        r"/uvicorn/server\.py$", "run|serve", "uvicorn", "Start it as a task: `asyncio.create_task(server.serve())`."
    ),
    _Blocker(
        r"/socketserver\.py$|/websockets/sync/",
        "serve_forever",
        "a server",
        _IN_A_THREAD.format("server.serve_forever"),
    ),
    _Blocker(
        r"/waitress/|/bottle\.py$|/cherrypy/|/gevent/",
        "serve|run|block|serve_forever",
        "a server",
        _IN_A_THREAD.format("..."),
    ),
    _Blocker(
        r"/grpc/_server\.py$",
        "wait_for_termination",
        "a gRPC server",
        "Leave this call out: the server runs without it.",
    ),
    _Blocker(
        r"/pyspark/.*streaming/",
        "awaitTermination",
        "a Spark stream",
        "Leave this call out: the stream runs without it.",
    ),
    _Blocker(
        r"/asyncio/base_events\.py$|/websockets/",
        "serve_forever",
        "a server",
        "Leave the `await` out, and start it with `asyncio.create_task(...)`.",
    ),
    _Blocker(
        r"/matplotlib/backend",
        "start_main_loop",
        "a figure's window",
        f"{_CLOSE_IT} `%matplotlib inline` draws in the notebook.",
    ),
    _Blocker(
        r"/tkinter/__init__\.py$",
        "mainloop",
        "Tk's main loop",
        f"{_CLOSE_IT} After `%gui tk`, no `mainloop()` is needed.",
    ),
)
# These have no Python frame, so they are recognised by how the user's line calls them.
_CALLS = {
    r"(?:\w+\.)?waitKey(?:Ex)?\(0?\)": (
        "OpenCV's wait for a key",
        "Press a key in its window, or show the image with `plt.imshow`.",
    ),
    r"\w*[aA]pp\w*\.exec_?\(\)": ("Qt's main loop", f"{_CLOSE_IT} After `%gui qt`, no `exec()` is needed."),
}
_IN_BACKGROUND = "Start it with `subprocess.Popen([...])`, which returns at once, or from a terminal."
# Each pattern must match at the start of a command, after any path and any `python -m`.
_COMMANDS = {
    r"tensorboard\b.* --logdir": "Use `%load_ext tensorboard` and `%tensorboard --logdir ...`, which return at once.",
    r"streamlit run|uvicorn |gunicorn |flask .*\brun\b|http\.server|mlflow (?:ui|server)"
    r"|manage\.py runserver": _IN_BACKGROUND,
    r"(?:ollama|vllm|panel|bokeh) serve|ngrok (?:http|tcp)|jupyter[- ](?:lab|notebook)(?: --|$)"
    r"|redis-server": _IN_BACKGROUND,
    r"tail (?:.* )?-[fF]\b|watch ": _IN_BACKGROUND,
    r"ping (?!(?:.* )?-\w*[cw])": "Give `ping` a count, such as `-c 4`.",
}
_LAUNCHER = r"(?!.* --(?:help|version|inspect))(?:\S*python\S* (?:-[a-z] )*)?(?:\S*/)?"


def _finding(what: str, seen: Iterable[str], fix: str, since: float, confidence: Confidence) -> Finding:
    return Finding(
        "This call is meant to run until it is stopped",
        f"in {what}",
        (*seen, "No other cell can run meanwhile."),
        (fix,),
        confidence,
        Outlook.NEVER,
        since=since,
        opening="Blocking by design",
        is_complete=True,
    )


def _listening(thread: ThreadView, processes: Iterable[ProcessView]) -> list[str]:
    sockets = {file.socket for process in processes for file in process.reading.files}
    connections = (each for look in thread.process.evidence.looks[-1:] for each in look.connections)
    return [each.local for each in connections if each.state is ConnectionState.LISTENING and each.id in sockets]


@rule("blocks-by-design", Family.WAITS, order=1, while_active=True)
def blocking_call(thread: ThreadView) -> Finding | None:
    """Quiet: the cell runs a server, or the main loop of a window. The card says how to run it without blocking."""
    stack = thread.stack
    for blocker in _FRAMES:
        if find(stack.frames, blocker.file, blocker.function):
            surveyed = as_surveyed(thread)
            addresses = [] if "window" in blocker.fix else _listening(surveyed, [surveyed.process])
            seen = [f"It listens on {series(map(code, addresses), 3)}."] if addresses else []
            since = 0.0 if stack.awaiting else stack.held_since(lambda f, b=blocker: find(f, b.file, b.function))  # type: ignore[misc]
            return _finding(blocker.what, seen, blocker.fix, since, Confidence.CERTAIN)
    for call in thread.process.code.calls(stack.frames) if thread.in_one_call else ():
        for pattern, (what, fix) in _CALLS.items():
            if re.fullmatch(pattern, ast.unparse(call)):
                return _finding(what, [], fix, stack.unchanged_since, Confidence.LIKELY)
    return None


@rule("blocks-by-design", Family.CHILDREN, order=2, while_active=True)
def blocking_command(thread: ThreadView) -> Finding | None:
    """Quiet: the cell waits for a command that is a well-known server, or that sits idle on a port with no client."""
    if not find(thread.stack.frames, SUBPROCESS_LIBRARIES) and not thread.waits_in(WaitKind.CHILD):
        return None
    surveyed = as_surveyed(thread)
    children, looks = surveyed.awaited_children, surveyed.process.evidence.looks
    addresses = _listening(surveyed, children)
    seen = [f"It listens on {series(map(code, addresses), 3)}."] if addresses else []
    for child in reversed(children):
        fixes = (
            fix for pattern, fix in _COMMANDS.items() if re.match(f"{_LAUNCHER}(?:{pattern})", child.reading.command)
        )
        if fix := next(fixes, None):
            seen = [f"{child.label} does not exit by itself.", *seen]
            return _finding("a command", seen, fix, max(0.0, child.reading.started), Confidence.CERTAIN)
    waits = [each.wait for child in surveyed.awaited_leaves for each in child.threads[:1] if not each.is_busy]
    is_idle = len(looks) > 1 and not any(each.is_busy for child in children for each in child.threads)
    has_clients = any(each.state is not ConnectionState.LISTENING for look in looks for each in look.connections)
    on_sockets = bool(waits) and all(
        w and w.kind in (WaitKind.ACCEPT, WaitKind.POLL, WaitKind.EVENT_LOOP) for w in waits
    )
    if addresses and is_idle and on_sockets and not has_clients:
        seen = [f"{children[-1].label} is idle, as a server is between requests.", *seen]
        return _finding("a command", seen, _IN_BACKGROUND, max(0.0, children[-1].reading.started), Confidence.LIKELY)
    return None
