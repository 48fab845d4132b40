"""Whether our updates could keep a culler from stopping this kernel."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from jupyter_core.paths import jupyter_config_path

from jupyter_hangwatch.platforms import processes
from jupyter_hangwatch.storage import servers

_CULL_BUSY = re.compile(r"""^[^#\n]*\bcull_busy\b(?!["'\s:=]*(false|0)\b)""", re.IGNORECASE | re.MULTILINE)
_CONFIG_FILES = ("jupyter*_config.py", "jupyter*_config.json")


def is_misled(kernel: int) -> bool:
    """JupyterHub's culler stops busy kernels along with their server. A server's own does so under `cull_busy`."""
    ancestors = _ancestors(kernel)
    if any(map(servers.is_marked, ancestors)):
        return False
    return "JUPYTERHUB_USER" in os.environ or any(sets_cull_busy(text) for pid in ancestors for text in _settings(pid))


def sets_cull_busy(settings: str) -> bool:
    return bool(_CULL_BUSY.search(settings))


def _ancestors(pid: int) -> list[int]:
    import psutil  # It would add to the memory of a watcher that never shows anything.

    try:
        return [parent.pid for parent in psutil.Process(pid).parents()]
    except psutil.Error:
        return []


def _settings(pid: int) -> Iterator[str]:
    """The command line and the configuration files of a Jupyter application. A server tells nobody its settings."""
    arguments = processes.arguments(pid)
    if not any(re.search("jupyter|notebook|gateway", os.path.basename(each)) for each in arguments[:3]):
        return
    yield " ".join(arguments)
    # The server's environment may not be the kernel's.
    prefixes = [Path(each).parent.parent / "etc" / "jupyter" for each in arguments[:2] if os.path.isabs(each)]
    folders = [*map(Path, jupyter_config_path()), *prefixes]
    named = (each.removeprefix("--config=") for each in arguments[1:] if each.endswith((".py", ".json")))
    files = [Path(processes.path_in(pid, name)) for name in named]
    for folder, pattern in itertools.product(folders, _CONFIG_FILES):
        with contextlib.suppress(OSError):
            files += folder.glob(pattern)
    for file in files:
        with contextlib.suppress(OSError):
            yield file.read_text(errors="replace")
