"""The commands about the rescues that are kept."""

from __future__ import annotations

import contextlib
import json
import queue
from pathlib import Path
from typing import Any

from jupyter_hangwatch.cli import terminal
from jupyter_hangwatch.cli.commands import bad_input, require_kernel
from jupyter_hangwatch.cli.errors import CommandError
from jupyter_hangwatch.model.words import printable
from jupyter_hangwatch.platforms import processes
from jupyter_hangwatch.recovery.rescue import listing

_ANSWER_SECONDS = 10
_ABOUT_LOADING = ("The jupyter_hangwatch extension is already loaded", "  %reload_ext")


def rescues(as_json: bool) -> None:
    entries = listing.entries()
    if as_json:
        print(json.dumps([entry.as_json() for entry in entries], indent=2))
    elif entries:
        terminal.say(listing.table(entries))
        print("\n`hangwatch restore PID ID` brings one back in a kernel, and `hangwatch discard ID` deletes it.")
    else:
        print("No rescue is kept.")


def discard(ids: list[str]) -> None:
    with bad_input():
        terminal.say(listing.discard(ids))


def restore(pid: int, rescue: str, overwrite: bool) -> None:
    from jupyter_client.blocking.client import BlockingKernelClient

    connection, client = require_kernel(pid), BlockingKernelClient()
    if Path(rescue).is_file():
        rescue = str(Path(rescue).absolute())
    try:
        client.load_connection_file(str(connection))
    except (OSError, ValueError) as error:
        raise CommandError(f"The connection file of kernel {pid} cannot be read: {error}") from None
    client.start_channels()
    try:
        _run(client, pid, listing.restore_code(rescue, overwrite))
    finally:
        client.stop_channels()


def _run(client: Any, pid: int, code: str) -> None:
    try:
        client.wait_for_ready(_ANSWER_SECONDS)  # The code must not wait behind a cell, and then run unseen.
    except RuntimeError:
        raise CommandError(f"Kernel {pid} is busy, so nothing was restored.") from None
    request = client.execute(code, store_history=False, allow_stdin=False, stop_on_error=False)
    errors = ""
    while not processes.has_ended(pid):
        with contextlib.suppress(queue.Empty):
            message = client.get_iopub_msg(timeout=0.2)
            content = message["content"] if message["parent_header"].get("msg_id") == request else {}
            if content.get("name") == "stdout":
                for line in content["text"].splitlines():
                    if not line.startswith(_ABOUT_LOADING):
                        terminal.say(printable(line))
            elif content.get("name") == "stderr" or "evalue" in content:
                errors += content.get("text") or f"{content['ename']}: {content['evalue']}"
            elif content.get("execution_state") == "idle":
                while (reply := client.get_shell_msg())["parent_header"].get("msg_id") != request:
                    pass
                if reply["content"]["status"] == "ok":
                    return
                raise CommandError(printable(errors.strip().removeprefix("UsageError: ")))
    raise CommandError(f"Kernel {pid} ended during the restore. The rescue is kept.")
