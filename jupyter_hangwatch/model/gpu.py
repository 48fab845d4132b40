"""Readings of the GPUs. None means that the driver did not say."""

from __future__ import annotations

from typing import NamedTuple

from jupyter_hangwatch.model.record import Record


class GpuProcess(Record, frozen=True):
    pid: int
    memory: int | None = None
    utilisation: int | None = None
    command: str | None = None  # None if no such process is visible here.
    ours: bool = False
    notebook: str | None = None  # For a kernel of the same user.


class Gpu(Record, frozen=True):
    index: int
    uuid: str | None = None
    name: str | None = None
    bus: str | None = None
    capability: tuple[int, ...] | None = None
    utilisation: int | None = None
    memory_utilisation: int | None = None
    memory_used: int | None = None
    memory_total: int | None = None
    power: float | None = None
    compute_mode: int | None = None
    mig: bool = False  # A slice of the GPU with this index, or the whole of one whose slices cannot be read.
    processes: tuple[GpuProcess, ...] | None = None
    samples_match: bool = False  # Utilisation is given per process, under the same PIDs as the list.
    error: int | None = None  # NVML's code for a device that is lost or needs a reset.
    xids: tuple[int, ...] = ()
    recovery_action: int | None = None  # What the driver says that it needs, or 0. It outlasts the fault's Xid.
    only_unlisted_work: bool = False  # Every sample of utilisation names a process that is not in the list.
    is_persistent: bool | None = None
    power_limit: float | None = None
    pcie_traffic: int | None = None  # Bytes a second. It is slow to read, so that is done only while the GPU spins.
    is_amd: bool = False


class GpuReading(Record, frozen=True):
    at: float
    devices: tuple[Gpu, ...] = ()
    driver: str | None = None
    error: int | None = None  # NVML's code, if it could not start or list the devices.
    unanswered_for: float = 0.0  # Set once NVML has missed its deadline.
    is_starting: bool = False  # The deadline that it missed is that of its first call.
    host_pids: bool = False  # Our PIDs are the ones that the driver knows.
    wsl: bool = False


class GpuQuestion(NamedTuple):
    pids: list[int]


class GpuAnswer(NamedTuple):
    reading: GpuReading


class Build(Record, frozen=True):
    """What an installed framework was compiled for, such as sm_80 or compute_90."""

    framework: str
    architectures: tuple[str, ...]
