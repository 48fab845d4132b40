"""Kernels that the server starts through another program."""

import json
import subprocess
import sys

from support.rig import REGEX_HANG, load, wait_until
from support.servers import kernel_of

# As with ssh, srun and docker, the kernel's command is among its arguments, and the kernel is no descendant of it.
IN_SHELL = '("$@" &); while :; do sleep 1; done'
IN_PYTHON = "import os, shlex, sys, time\nos.system(shlex.join(sys.argv[1:]) + ' &')\ntime.sleep(1000)"
DETACHED = ["env", "-u", "JPY_PARENT_PID"]  # Or a kernel would end when it loses its parent.
KERNEL = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
LAUNCHER = "import runpy, sys\ndel sys.argv[1:3]\nrunpy.run_module('ipy' 'kernel_launcher', run_name='__main__')"


def test_a_wrapper_is_never_taken_for_its_kernel(start_server, sandbox):
    for name, text in {"srun": IN_PYTHON, "profiler": LAUNCHER}.items():
        (sandbox.folder / name).write_text(text)
    commands = {
        "ssh": ["/bin/sh", "-c", IN_SHELL, "ssh", *KERNEL],
        "srun": [sys.executable, "srun", *KERNEL],
        "profiler": [sys.executable, "profiler", *KERNEL[1:]],
    }
    for name, argv in commands.items():
        (spec := sandbox.folder / "data/kernels" / name).mkdir(parents=True)
        (spec / "kernel.json").write_text(
            json.dumps({"argv": [*DETACHED, *argv], "display_name": name, "language": "python"})
        )
    server = start_server()

    def status(id):
        return next(each for each in server.request("hangwatch/kernels")[1]["kernels"] if each["id"] == id)

    for name in ("ssh", "srun"):
        with kernel_of(server, name) as (id, client):
            assert status(id)["state"] == "unknown" and "through another program" in status(id)["note"]
            code, answer = server.request(f"hangwatch/kernels/{id}/diagnose", "POST", {})
            assert code == 409 and "through another program" in answer["message"]
    # One that turns out to run on this machine is seen as soon as it is watched.
    with kernel_of(server, "ssh") as (id, client):
        client.execute(load())
        client.execute(REGEX_HANG)
        wait_until(lambda: status(id)["state"] == "stalled")
    with kernel_of(server, "profiler") as (id, client):
        assert status(id)["state"] == "unwatched"
        assert server.request(f"hangwatch/kernels/{id}/diagnose", "POST", {})[1]["state"] == "idle"


def test_the_commands_do_not_signal_a_wrapper(sandbox):
    command = [sys.executable, "-c", "input()", "python", "-m", "ipykernel_launcher", "-f", "k.json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as wrapper:
        try:
            assert "not an ipykernel kernel" in sandbox.command("interrupt", wrapper.pid, status=2)
        finally:
            wrapper.kill()
