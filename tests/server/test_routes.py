"""The server's routes."""

import json
import sys
import sysconfig
import venv

import pytest
from support.rig import REGEX_HANG, ROOT, load, wait_until
from support.servers import kernel_of

from jupyter_hangwatch.server.handlers import ROUTES

METHODS = [
    (method, path.replace("([^/]+)", "{}"))
    for path, handler in ROUTES
    for method in ("GET", "POST", "PUT")
    if method.lower() in vars(handler)
]
READ_ONLY = """
from jupyter_server.auth import Authorizer
import pathlib
class ByFile(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return not pathlib.Path(f"deny-{action}-{resource}").exists()
c.ServerApp.authorizer_class = ByFile
"""


def stalled(server):
    kernels = server.request("hangwatch/kernels")[1]["kernels"]
    return next((kernel for kernel in kernels if kernel["state"] == "stalled" and kernel["offer"]), None)


def test_every_route_is_guarded_as_the_kernel_routes_are(start_server, sandbox):
    server = start_server(config=READ_ONLY, arguments=["--ServerApp.base_url=/base/"])
    assert server.url.endswith("/base/") and len(METHODS) == len(ROUTES)

    def statuses(**options):
        return {
            (
                method,
                server.request(f"hangwatch/{path.format('x')}", method, b"{}" * (method != "GET") or None, **options)[
                    0
                ],
            )
            for method, path in METHODS
        }

    everything = {(method, 403) for method, _ in METHODS}
    assert statuses(token="wrong") == everything
    assert not statuses() & everything
    (sandbox.folder / "deny-write-kernels").touch()
    assert statuses() == {("GET", 200), ("GET", 404), ("POST", 403), ("PUT", 403)}
    (sandbox.folder / "deny-read-kernels").touch()
    assert statuses() == everything


def test_bad_requests_get_a_reason_and_change_nothing(start_server):
    server = start_server()
    with kernel_of(server) as (id, client):
        client.execute(load())
        client.execute(REGEX_HANG)
        run = wait_until(lambda: stalled(server))["run"]
        step = f"kernels/{id}/step"
        for path, body, status, reason in [
            ("kernels/nope", None, 404, "no kernel with the id 'nope'"),
            ("kernels/1/step", {"step": "interrupt"}, 404, "no kernel"),
            ("reports/..%2F..%2Fk/snapshot", None, 404, "no report"),
            ("rescues/..%2Fk/discard", {}, 404, "no rescue"),
            (f"kernels/{id}/snapshot?format=pdf", None, 400, "not 'pdf'"),
            (step, b"{", 400, "not JSON"),
            (step, b"[" * 100_000, 400, "not JSON"),
            (step, [], 400, "JSON object"),
            (step, {}, 400, "'step' is missing"),
            (step, {"step": "explode"}, 400, "must be one of"),
            (step, {"step": "interrupt", "pid": 1}, 400, "'pid'"),
            (step, {"step": "interrupt", "run": run - 1}, 409, "has ended"),
            (step, {"step": "restart", "run": run}, 409, "not on offer"),
            (step, {"step": "interrupt", "run": run, "label": "Another"}, 409, "not on offer"),
            (f"kernels/{id}/diagnose", {"cells": [1]}, 400, "must be strings"),
        ]:
            answer = server.request(f"hangwatch/{path}", "GET" if body is None else "POST", body)
            assert answer[0] == status and reason in answer[1]["message"], (path, body, answer)
        assert server.request("hangwatch/autoload", "PUT", {"enabled": "yes"})[0] == 400
        assert stalled(server)["run"] == run


def test_another_servers_kernels_and_reports_are_out_of_reach(start_server, kernel, sandbox):
    server = start_server()
    kernel.start(REGEX_HANG)
    wait_until(sandbox.reports)
    assert server.request("hangwatch/kernels")[1] == {"kernels": [], "recent": [], "autoload": False}
    [report] = sandbox.folder.glob("runtime/hangwatch/reports/*.json")
    assert server.request(f"hangwatch/reports/{report.stem}/snapshot")[0] == 404
    sandbox.command("rescue", kernel.pid)
    [rescue] = json.loads(sandbox.command("rescues", "--json"))
    assert server.request("hangwatch/rescues")[1] == []
    assert server.request(f"hangwatch/rescues/{rescue['id']}/discard", "POST", {})[0] == 404


@pytest.mark.thorough
def test_a_kernel_in_another_environment_works(start_server, sandbox):
    # It has the kernel's libraries, and no Jupyter server.
    other = sandbox.folder / "other"
    venv.create(other, symlinks=True)
    site = next(other.glob("lib/*/site-packages"))
    for package in ROOT.joinpath(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(("jupyter_server", "jupyterlab", "notebook")):
            (site / package.name).symlink_to(package)
    (other / "bin/py-spy").symlink_to(ROOT.joinpath(sys.executable).with_name("py-spy"))
    spec = sandbox.folder / "data/kernels/other"
    spec.mkdir(parents=True)
    # Through a wrapper, so that the server's PID for it is not the kernel's.
    argv = [
        "/bin/sh",
        "-c",
        'trap : INT; "$0" -m ipykernel_launcher -f "$1"; :',
        str(other / "bin/python"),
        "{connection_file}",
    ]
    (spec / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "other", "language": "python"}))
    server = start_server()
    with kernel_of(server, "other") as (id, client):
        assert server.request(f"hangwatch/kernels/{id}/diagnose", "POST", {})[1]["state"] == "idle"
        client.execute(load())
        client.execute(REGEX_HANG)
        found = wait_until(lambda: stalled(server))
        assert (found["id"], found["line"], found["causes"]) == (id, 2, ["regex-backtracking"])
        assert (
            server.request(f"hangwatch/kernels/{id}/step", "POST", {"step": "interrupt", "run": found["run"]})[0] == 200
        )
        wait_until(lambda: not stalled(server))
        assert "backtracking" in server.request(f"hangwatch/kernels/{id}/snapshot?format=md")[1]


def test_a_healthy_cell_shows_its_line_to_whoever_asks(start_server):
    server = start_server()
    with kernel_of(server) as (id, client):
        client.execute(load())
        client.execute("import time\nfor n in range(10_000):\n    print(n); time.sleep(0.05)")
        wait_until(lambda: "In [2], line 3" in str(server.request(f"hangwatch/kernels/{id}")[1]))
        [kernel] = server.request("hangwatch/kernels")[1]["kernels"]
        assert (kernel["state"], kernel["first_line"]) == ("working", "import time")
