"""The requests that a watcher answers for the command line, the server and the magics, and its replies.

Those programs may be of another version, so a name never changes, and a new field has a default.
"""

from __future__ import annotations

from msgspec import Struct

from jupyter_hangwatch.model.record import Json
from jupyter_hangwatch.model.recovery import Offer, Saving
from jupyter_hangwatch.model.report import Report, WayOut


class _Request(Struct, frozen=True, tag_field="kind"):
    pass


class GetStatus(_Request, frozen=True, tag="status"):
    pass


class GetReport(_Request, frozen=True, tag="report"):
    pass


class GetSnapshot(_Request, frozen=True, tag="snapshot"):
    which: str = "current"  # "last" asks for the last troubled run, even while another cell is running.
    with_values: bool = False
    whole_source: bool = False


class Click(_Request, frozen=True, tag="click"):
    run: int | None
    step: str
    label: str | None = None  # The button's label as the user saw it, since a label may name a process.


class Interrupt(_Request, frozen=True, tag="interrupt"):
    force: bool


class Rescue(_Request, frozen=True, tag="rescue"):
    pass


Request = GetStatus | GetReport | GetSnapshot | Click | Interrupt | Rescue


class Status(Struct, frozen=True):
    state: str
    execution_count: int | None
    line: int | None
    causes: list[str]
    headline: str
    seconds: float  # How long it has been in that state.
    run: int | None
    cell: str | None
    first_line: str | None
    obstacle: str
    way_out: WayOut
    offer: Offer | None
    saving: Saving | None


class ReportReply(Struct, frozen=True):
    report: Report | None


class SnapshotReply(Struct, frozen=True):
    snapshot: Json | None


class Refusal(Struct, frozen=True):
    error: str


Reply = Status | ReportReply | SnapshotReply | Refusal
