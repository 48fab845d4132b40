"""What the process knows of the cluster or the group of ranks that it waits for. No library is imported for this."""

from __future__ import annotations

import contextlib
import itertools
import json
import sys
import weakref
from collections.abc import Iterable
from typing import Any

from jupyter_hangwatch.agent.lines import file_of
from jupyter_hangwatch.live import objects as live
from jupyter_hangwatch.live.frames import Frame
from jupyter_hangwatch.live.paths import Path
from jupyter_hangwatch.model.flight_record import last_entry

_MOST_CLIENTS = 8


def cluster(frames: Iterable[Frame]) -> dict[str, str] | None:
    """The fields of a `model.workers.ClusterAddress`."""
    files = [file_of(frame.code) for frame in frames]
    with contextlib.suppress(Exception):
        if any("-packages/distributed/" in file for file in files):
            return {"engine": "Dask", "address": _dask_address(frames)}
        if any("-packages/ray/" in file for file in files):
            address = live.attribute(sys.modules["ray._private.worker"], "_global_node", "_gcs_address")
            return {"engine": "Ray", "address": str.__str__(address)}
    return None


def _dask_address(frames: Iterable[Frame]) -> str:
    """That of the client which the cell is calling, or else of the newest."""
    owners = (f.variables(["self"]).get("self") for f in frames if file_of(f.code).endswith("/distributed/client.py"))
    registry = Path.over([sys.modules["distributed.client"]._global_clients.data])
    newest = registry.call(dict.values).call(reversed).flat().call(weakref.ref.__call__).without(None)
    clients = itertools.chain(owners, live.find_all(newest, _MOST_CLIENTS))
    running = (c for c in clients if live.is_a(c, "distributed", "Client") and live.attribute(c, "status") == "running")
    return str.__str__(live.attribute(next(running), "scheduler", "addr"))


def last_collective(frames: Iterable[Frame]) -> dict[str, Any] | None:
    """The fields of a `model.workers.Collective`, while the thread is in `torch.distributed`."""
    if not any(file_of(frame.code).endswith("/distributed_c10d.py") for frame in frames):
        return None
    for name in ("_dump_nccl_trace_json", "_dump_fr_trace_json"):
        with contextlib.suppress(Exception):
            dump = getattr(sys.modules["torch._C._distributed_c10d"], name)
            if entry := last_entry(json.loads(dump(includeCollectives=True, onlyActive=True))):
                return entry
    return None
