"""The `hangwatch` command."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence

from . import __version__

_STATUS_FIELDS = ("pid", "notebook", "state", "execution_count", "line", "causes", "headline")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="hangwatch", description="Find out why a notebook's cell is stuck.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    status = commands.add_parser("status", help="list your watched kernels, the troubled ones first")
    status.add_argument("--json", action="store_true", help="print a JSON list")
    doctor = commands.add_parser("doctor", help="check the GPU set-up and hangwatch's needs; exit with 1 on a failure")
    doctor.add_argument(
        "--deadline", type=_seconds, default=20, help="seconds that CUDA may take to start (default 20)"
    )
    arguments = parser.parse_args(argv)
    if sys.platform != "linux":
        parser.exit(2, f"hangwatch needs Linux, not {sys.platform}.\n")
    if arguments.command == "status":
        _print_status(arguments.json)
        return 0
    from .doctor import run

    return 0 if run(cuda_deadline=arguments.deadline) else 1


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < 86400:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _print_status(as_json: bool) -> None:
    from .store import live_kernels

    kernels = [{name: kernel.get(name) for name in _STATUS_FIELDS} for kernel in live_kernels()]
    kernels.sort(key=lambda kernel: (kernel["state"] != "stalled", kernel["state"] != "quiet"))
    if as_json:
        print(json.dumps(kernels, indent=2))
    elif not kernels:
        print("No kernel is being watched. Run `%load_ext jupyter_hangwatch` in a notebook.")
    for kernel in () if as_json else kernels:
        place = kernel["line"] and f"In [{kernel['execution_count']}], line {kernel['line']}"
        details = filter(None, (kernel["notebook"], place, kernel["headline"]))
        print(f"{kernel['pid']:>7}  {kernel['state']:<8} {'  '.join(details)}".rstrip())
