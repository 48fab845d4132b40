"""A watched kernel stays listed when a laptop changes its name or its clock."""

import os
import socket

import psutil
import pytest

from jupyter_hangwatch.platforms.linux import process as linux
from jupyter_hangwatch.platforms.portable import process as portable
from jupyter_hangwatch.storage import kernels


@pytest.fixture(params=[linux, portable], ids=["linux", "portable"])
def entry(request, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setattr(kernels.processes, "identity", request.param.identity)
    (folder := tmp_path / "hangwatch-folder").mkdir()
    entry = kernels.KernelEntry(os.getpid(), "k.json", None, str(folder / "control"), "idle", "", None, None, [], 0.0)
    kernels.KernelRecord(os.getpid()).write(entry)
    return entry


def test_a_kernel_outlasts_a_change_of_the_hosts_name(entry, monkeypatch):
    monkeypatch.setattr(socket, "gethostname", lambda: "another-network.local")
    kernels.remove_stale()
    assert kernels.live_kernels() == [entry]
    os.rmdir(os.path.dirname(entry.control))
    assert kernels.live_kernels() == [], "that is how another machine's entry in a shared home looks"


def test_a_kernel_outlasts_a_change_of_the_clock(entry, monkeypatch):
    booted = psutil.boot_time()
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted + 3600)
    kernels.remove_stale()
    assert kernels.live_kernels() == [entry]
