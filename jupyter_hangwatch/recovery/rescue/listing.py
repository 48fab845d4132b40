"""The kept rescues as people see them, in the magics, the commands and the panel. Nothing here unpickles."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from jupyter_hangwatch.model.words import counted, printable, rough_duration, series, size
from jupyter_hangwatch.recovery.rescue import rescue_files, rescue_format
from jupyter_hangwatch.storage.files import Origin

State = Literal["saving", "waiting", "partly restored", "restored", "unreadable"]


class Entry(NamedTuple):
    id: str
    file: str
    state: State
    time: float
    size: int
    notebook: str | None = None
    names: tuple[str, ...] = ()  # The largest first.
    lost: tuple[str, ...] = ()  # The variables that could not be saved.
    note: str = ""

    def summary(self) -> str:
        amount = size(self.size) if self.size >= 1 << 20 else f"{max(1, self.size >> 10)} KiB"
        if self.state == "saving":
            return f"still being saved, {amount} so far"
        contents = amount if self.state == "unreadable" else f"{counted(len(self.names), 'variable')} ({amount})"
        return f"{contents}, saved {rough_duration(time.time() - self.time)} ago"

    def summary_with_names(self) -> str:
        return printable(f"{self.summary()}: {series(self.names)}" if self.names else self.summary())

    def as_json(self) -> dict[str, Any]:
        return {**self._asdict(), "summary": self.summary()}


def read(path: Path) -> Entry:
    """Raises OSError if the file has gone."""
    status = path.stat()
    entry = Entry(rescue_files.id_of(path), str(path), "saving", status.st_mtime, status.st_size)
    if rescue_files.is_being_saved(path):
        return entry
    try:
        with rescue_format.opened(path) as (_, manifest):
            sizes = {name: each.offsets[-1] - each.offsets[0] for name, each in manifest.variables.items()}
    except (PermissionError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        return entry._replace(state="unreadable", note=f"It cannot be restored: {reason}.")
    names = sorted((name for name in sizes if name not in manifest.lost), key=lambda name: -sizes[name])
    entry = entry._replace(time=manifest.time, notebook=manifest.notebook, names=tuple(names), lost=(*manifest.lost,))
    if rescue_files.is_waiting(path):
        return entry._replace(state="waiting")
    if left_out := rescue_files.never_restored(path):
        return entry._replace(state="partly restored", note=f"Never restored: {series(left_out, 12)}.")
    days = rescue_files.DAYS_AFTER_RESTORE
    return entry._replace(state="restored", note=f"It goes within {days} days." if left_out == [] else "")


def entries(paths: Sequence[Path] | None = None) -> list[Entry]:
    """All of them by default, the newest first."""
    found = []
    for path in (*rescue_files.being_saved(), *rescue_files.kept()) if paths is None else paths:
        with contextlib.suppress(OSError):
            found.append(read(path))
    return found


def table(listed: Sequence[Entry], origin: Origin | None = None) -> str:
    """With an origin, its own rescues are marked."""
    lines = []
    for entry in listed:
        is_own = origin and rescue_files.belongs_to(origin, Path(entry.file))
        where = "this notebook" if is_own else entry.notebook
        lines.append("  ".join(filter(None, (entry.id, entry.state.ljust(15), entry.summary(), where))))
        lines += [f"{'':10}{text}" for text in (series(entry.names, 12), entry.note) if text]
    return printable("\n".join(lines))


def describe_file(path: Path) -> str | None:
    """None unless the file is a rescue. Raises ValueError for one that cannot be restored."""
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            if not file.read(len(rescue_format.HEADER)).startswith(rescue_format.HEADER.rstrip(b"0123456789\n")):
                return None
        entry = read(path)
    except OSError:
        return None
    if entry.state == "unreadable":
        raise ValueError(printable(f"{path} is a rescue. {entry.note}"))
    source = f" from {entry.notebook}" if entry.notebook else ""
    lines = [f"{path} is a rescue{source}: {entry.summary()}."]
    lines += [
        f"{heading}: {series(names, 200)}."
        for heading, names in (("Saved", entry.names), ("Not saved", entry.lost))
        if names
    ]
    lines += ["To restore it, run this in a notebook:", "", restore_code(str(path.absolute()))]
    return printable("\n".join(lines))


def restore_magic(rescue: str, overwrite: bool = False) -> str:
    """`rescue` is an id or a file, or empty."""
    quoted = rescue and shlex.quote(rescue).replace("{", "{{").replace("}", "}}")  # IPython would expand `{name}`.
    return f"%hangwatch restore{' --overwrite' * overwrite} {quoted}".rstrip()


def restore_code(rescue: str, overwrite: bool = False) -> str:
    """A cell that works whether or not the extension is loaded."""
    return f"%load_ext jupyter_hangwatch\n{restore_magic(rescue, overwrite)}"


def how_to_restore(entry: Entry) -> str:
    return entry.note or f"`{restore_magic(entry.id)}` brings them back."


def _find(id: str) -> Path:
    if not (path := rescue_files.with_id(id)):
        raise ValueError(f"There is no rescue with the id {id!r}.")
    return path


def discard(ids: Sequence[str]) -> str:
    """Returns what to tell the user. One bad id, and nothing is deleted."""
    doomed = entries([_find(id) for id in dict.fromkeys(ids)])
    for entry in doomed:
        if entry.state == "saving":
            raise ValueError(f"Rescue {entry.id} is still being saved.")
    for entry in doomed:
        try:
            rescue_files.discard(Path(entry.file))
        except OSError as error:
            raise ValueError(f"{entry.file} cannot be deleted: {error.strerror}.") from None
    return "\n".join(f"Discarded {entry.id}: {entry.summary_with_names()}." for entry in doomed)
