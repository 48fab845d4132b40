"""The doctor's child that tries the relay on a kernel of the installed ipykernel."""

from __future__ import annotations

import contextlib
import os

from jupyter_hangwatch.agent.folder import shared_folder
from jupyter_hangwatch.doctor.trial_messages import RelayTried
from jupyter_hangwatch.integrations.ipython import relay
from jupyter_hangwatch.transport import probe


def main() -> None:
    from ipykernel.kernelapp import IPKernelApp

    tell, folder, found = probe.open_replies(), shared_folder.path(), None
    os.environ["IPYTHONDIR"] = folder
    try:
        app = IPKernelApp.instance(ip="127.0.0.1", connection_file=f"{folder}/kernel.json")
        app.initialize([])
        with contextlib.suppress(relay.RelayError):
            relay.install()
        found = relay.state()
    finally:
        shared_folder.remove()
        tell(RelayTried(found))
        os._exit(0)
