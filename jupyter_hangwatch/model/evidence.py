"""All that was seen of one run of a cell. Times are seconds since the cell began, and None means unknown."""

from __future__ import annotations

from msgspec import field

from jupyter_hangwatch.model.gpu import Build, GpuReading
from jupyter_hangwatch.model.messages import CELL
from jupyter_hangwatch.model.processes import FileLock, InterruptHandling, Look, Sample, Signal
from jupyter_hangwatch.model.record import Record
from jupyter_hangwatch.model.stacks import Dump, Frame, Source
from jupyter_hangwatch.model.values import DeadThread, Failure, LockIdentities, LoopState, Survey, Track, Values
from jupyter_hangwatch.model.waits import Waits
from jupyter_hangwatch.model.workers import ChildFacts, Cluster, ClusterAddress, Collective


class Unavailable(Record, frozen=True):
    """Why a reading is missing, and what the user can do to get it."""

    reason: str
    remedy: str = ""


class Run(Record, frozen=True):
    pid: int
    source: str
    execution_count: int | None = None
    started: float = 0.0  # Unix time.
    patience: float = 10.0
    quiet_after: float = 30.0
    cpu_before: float = 0.0  # The kernel's CPU seconds when the cell began.
    idle: bool = False  # The kernel was inspected while no cell ran.
    tid: int = 0  # The thread that runs the cell.
    progress_after: float | None = None
    cell: str | None = None  # The front end's id of the cell.
    subject: str = CELL  # How a sentence names what runs, such as "the script" or "the worker".
    has_default_patience: bool = False

    @property
    def is_cell(self) -> bool:
        return self.subject == CELL

    @property
    def soonest_report(self) -> float:
        """The shortest silence after which anything is shown."""
        return min(self.patience, self.quiet_after)


class Context(Record, frozen=True):
    """Facts about the process and its machine that change slowly."""

    environment: dict[str, str] = {}
    gpu_libraries: tuple[str, ...] = ()
    opaque: bool = False  # We may not list its libraries, so an empty list means nothing.
    preloaded: tuple[str, ...] = ()
    address_space_limit: int | None = None
    cpu_quota: float | None = None
    swapped: int = 0
    interrupts: InterruptHandling = field(default=InterruptHandling.HANDLED, name="sigint")
    waits_ignore_interrupts: bool = False  # As on Windows, where an interrupt ends only a sleep.
    kernel_module: str | None = None  # The version of NVIDIA's loaded driver.
    gpu_count: int = 0  # NVIDIA's devices on this machine, whether or not the kernel uses one.
    mps: bool = False
    builds: tuple[Build, ...] = ()
    locks: tuple[FileLock, ...] = ()
    packages: tuple[str, ...] = ()  # The folders of the packages whose native code is loaded.
    handled_signals: tuple[str, ...] = ()  # Of those by which programs are usually woken, the ones that have a handler.


class PythonThread(Record, frozen=True):
    tid: int
    ident: int
    name: str
    is_internal: bool = field(default=False, name="plumbing")  # It is Jupyter's, or ours.
    joining: int | None = None  # The thread whose end it waits for.
    has_timeout: bool = True  # False if it is in one of `threading`'s waits, and that has none.


class WorkerExit(Record, frozen=True):
    at: float
    name: str
    pid: int
    code: int  # As `multiprocessing` gives it: negative for a signal.
    signal: Signal | None = None


class Inside(Record, frozen=True):
    """What the kernel last said about itself."""

    threads: tuple[PythonThread, ...] = ()
    awaiting: tuple[Frame, ...] = ()  # The coroutine chain of a cell that is suspended in a top-level await.
    other_tasks: int | None = 0  # None if they could not be counted.
    loop_blocked: bool = False  # The cell waits for a coroutine that is queued on the cell's own event loop.
    lock_file: str | None = None
    lock_is_marker: bool = False  # It is held by creating that file, and not through the system.
    sized: tuple[str, ...] = ()  # Of the names that it was asked about, those that hold a finite collection.
    exits: tuple[WorkerExit, ...] = ()
    dead_threads: tuple[DeadThread, ...] = ()
    cluster: ClusterAddress | None = None  # The one that the cell is waiting for.
    collective: Collective | None = None  # The last that this process began, if it is a rank.
    waking_signals: tuple[str, ...] | None = None  # Those that may come, and whose handler could end a wait or a loop.
    has_alarm: bool = False  # One of those is an alarm that has been set.


class Point(Record, frozen=True):
    """One point of the charts. Use is in percent, and one core is 100."""

    at: float
    cpu: float
    gpu: float | None = None
    memory: int | None = None  # MiB.


class Death(Record, frozen=True):
    at: float
    status: int | None = None  # The exit status, if it exited and the system told us.
    signal: Signal | None = None
    called_exit: bool = False  # It called C's `exit`.
    frames: tuple[Frame, ...] = ()  # The stack of the thread that crashed or exited.
    statement: Frame | None = None  # The start of the last top-level statement that the cell began.
    folder: str = ""  # The working directory at that time.
    stdout: str = ""  # The end of what native code wrote during the cell.
    stderr: str = ""
    oom_kills: int | None = None  # How many out-of-memory kills the system had just counted.
    oom_in_group: bool = False  # That count is for the kernel's control group, not for the whole machine.
    memory_limit: int | None = None


class About(Record, frozen=True):
    """What a maintainer would ask for. It is added to a snapshot, and no rule reads it."""

    system: dict[str, str] = {}
    limits: dict[str, str] = {}
    versions: dict[str, str] = {}
    lines: dict[str, str] = {}  # The source lines of libraries' frames, by "file:line".
    removed: dict[str, int] = {}  # How many things of each kind were masked before sharing.


class WatchedWorker(Record, frozen=True):
    """A worker that is followed as closely as the cell is, and judged by the same rules."""

    name: str  # Empty for a child, which is named by what it is.
    pid: int  # Zero on another machine.
    began: float  # When its own evidence begins.
    evidence: Evidence  # Its sources are kept with those of the cell.


class Evidence(Record, frozen=True):
    run: Run
    samples: tuple[Sample, ...] = ()
    looks: tuple[Look, ...] = ()
    dumps: tuple[Dump, ...] = ()  # Python frames only.
    native: Dump | None = None  # Python and native frames together.
    child_stacks: dict[int, Dump] = {}  # Each is dated from when the child was first seen with those stacks.
    compiler_threads: tuple[int, ...] = ()  # Threads that py-spy cannot read, and that seem to be in the PTX compiler.
    sources: dict[str, Source] = {}
    gpu: tuple[GpuReading, ...] = ()
    context: Context = field(default_factory=Context)
    inside: Inside = field(default_factory=Inside)
    unanswered_since: float | None = None  # The kernel was asked a question then, and has not answered.
    stderr: str = ""
    timeline: tuple[Point, ...] = ()
    signs: dict[str, float] = {}  # When each sign of progress was last seen.
    unconfirmed_signs: dict[str, float] = field(default={}, name="glimpses")  # These count if they are seen again.
    gaps: tuple[tuple[float, ...], ...] = ()  # The start and end of each time in which the watcher did not run.
    unavailable: dict[str, Unavailable] = {}
    dismissed: tuple[str, ...] | None = None  # The causes that were shown when the user chose to keep waiting.
    death: Death | None = None
    about: About = field(default_factory=About)
    interrupted_at: float | None = None  # The first interrupt since the user last chose to keep waiting.
    was_interrupted: bool = False
    outputs: dict[str, float] = {}  # When each kind of output was last seen.
    values: Values | None = None  # The latest. A snapshot has the values themselves only if the user asks.
    tracks: tuple[Track, ...] = ()  # The outermost comes first.
    loops: tuple[LoopState, ...] = ()
    failures: tuple[Failure, ...] = ()
    conditions: dict[str, float] = {}  # Since when each condition of a library's advice has been true.
    surveys: tuple[Survey, ...] = ()
    file_track: Track | None = None
    line_times: dict[str, float] = {}  # Seconds, by "file:line" of the user's innermost frame.
    call_times: dict[str, float] = {}  # Seconds, by the library call that the user's code was in.
    saved_at: float | None = None  # When a rescue was last seen at work.
    child_facts: dict[int, ChildFacts] = {}  # Those of a rank are kept after it has ended.
    workers: tuple[WatchedWorker, ...] = ()
    cluster: Cluster | None = None
    cluster_track: Track | None = None
    lock_identities: tuple[LockIdentities, ...] = ()  # Each thread's outermost frame comes first.
    waits: Waits = field(default_factory=Waits)
    batch_track: Track | None = None  # Of the tasks that the cell awaits together.

    @property
    def now(self) -> float:
        return self.samples[-1].at if self.samples else 0.0
