"""The messages between a kernel and its watcher.

They are named tuples, so that the kernel need not import msgspec. The watcher validates what it receives with msgspec.
"""

from __future__ import annotations

from typing import Any, NamedTuple

RESPONDER_THREAD = "hangwatch responder"
CELL = "the cell"
INNERMOST = ":innermost"  # After a key of `Question.expressions`, this asks for the innermost call of a recursion.
COMM_PREFIX = "hangwatch-"  # The ids of our widgets begin with this.
RESUME_STEP = "resume"  # The button of a card that has stopped ticking.
WATCHER_TOPIC = b"hangwatch."  # The topics under which a watcher publishes begin with this.
TRANSIENT_OUTPUT = "hangwatch_transient"  # This key in an output's metadata says that it is not to be saved.
SHORTEST_PATIENCE = 1.0  # No card comes sooner, so the end of a shorter cell need not wait for the watcher.


class RelayAccess(NamedTuple):
    """What the watcher needs in order to send Jupyter messages as the kernel."""

    key: str  # In hexadecimal.
    scheme: str
    sees_clicks: bool


class SignalNumbers(NamedTuple):
    """The signals for which the kernel has installed our handlers. Zero means that none was free."""

    stack: int = 0
    force: int = 0
    fork: int = 0


class Hello(NamedTuple):
    pid: int
    tid: int  # The thread that runs cells.
    folder: str
    relay: RelayAccess | None
    ports: list[int]
    threads: list[dict[str, Any]]  # Each is an `evidence.PythonThread`.
    signals: SignalNumbers
    descriptors: dict[str, int]
    group_marker: int
    marker_socket: int | None
    parent: int
    environ_address: int
    origin: tuple[str, str | None]
    is_kernel: bool = True  # Or else a script or a test run.


class Host(NamedTuple):
    """What the front end has told the kernel, which may be only after the load."""

    origin: tuple[str, str | None]
    restart_by_hand: str  # What to press, if nothing would start a new kernel after this one has been ended.


class Threads(NamedTuple):
    """Sent before a cell if they have changed, since the cell may take the GIL before the watcher can ask."""

    threads: list[dict[str, Any]]  # Each is an `evidence.PythonThread`.


class Environment(NamedTuple):
    """Sent before a cell if it has changed, so that its secrets are known even if the cell kills the kernel at once."""

    variables: dict[str, str]


class Alerts(NamedTuple):
    command: list[str]
    urls: list[str]
    after: float | None  # A cell that has run for so long gets an alert when it ends.
    folder: str  # In which the command runs.


class Limits(NamedTuple):
    """The settings that apply to the running cell."""

    patience: float
    quiet_after: float
    fail_after: float | None
    progress_after: float | None = None
    alerts: Alerts | None = None
    has_default_patience: bool = False


class RunStarted(NamedTuple):
    run: int
    source: str
    execution_count: int | None
    request: dict[str, Any] | None  # The header of Jupyter's execute request.
    cell: str | None
    clock: float
    time: float
    cpu: float
    limits: Limits
    card: str = ""  # The id of a card that an earlier watcher left on the page.
    subject: str = CELL


class CellSource(NamedTuple):
    file: str
    code: str
    typed: str
    execution_count: int | None
    running: bool


class RunEnded(NamedTuple):
    run: int
    outcome: str
    wants_reply: bool = False


class Answer(NamedTuple):
    inside: dict[str, Any] | None = None  # An `evidence.Inside`.
    stacks: list[dict[str, Any]] | None = None  # Each is a `stacks.Stack`.
    values: dict[str, Any] | None = None  # A `values.Values`.
    waits: dict[str, Any] | None = None  # A `waits.Waits`.


class GpuCopying(NamedTuple):
    size: int
    is_done: bool


ToWatcher = Hello | Host | Threads | Environment | Limits | RunStarted | CellSource | RunEnded | Answer | GpuCopying


class Question(NamedTuple):
    names: list[str]  # The globals whose type matters.
    most_frames: int | None  # The answer includes stacks only if they have no more frames than this in all.
    expressions: dict[str, list[str]] | None = None  # By "file:function". None asks for no values at all.
    is_blocked: bool = False  # The cell has been waiting, so the globals are worth searching for the reason.
    locks: dict[str, list[str]] | None = None  # The locks around each "file:line". None asks for no waits at all.
    waits_at: float | None = None  # The watcher has the reading of the waits that began then.


class SendRest(NamedTuple):
    """Wakes the kernel's thread, so that it sends the part of a message that did not fit the socket."""


class WakeEventLoop(NamedTuple):
    """Follows each interrupt."""


class RaiseSignal(NamedTuple):
    number: int


class Fork(NamedTuple):
    until: float  # A request that is read later than this is out of date.


class CopyGpuData(NamedTuple):
    room: int  # Bytes.


class DropGpuCopies(NamedTuple):
    """The rescue has ended."""


class EndHandled(NamedTuple):
    run: int


class WatcherStarted(NamedTuple):
    """The supervisor sends this each time that it starts a watcher."""

    pid: int


ToKernel = (
    Question | SendRest | WakeEventLoop | RaiseSignal | Fork | CopyGpuData | DropGpuCopies | EndHandled | WatcherStarted
)
