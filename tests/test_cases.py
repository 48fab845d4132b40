"""Cells that hang, or only look as if they did, each in a real kernel. docs/development.md has the format."""

import importlib.util
import re
import time
from pathlib import Path

import pytest
from rig import load

CASES = sorted((Path(__file__).parent / "cases").glob("*/*.ipy"))
PATIENCE = 3
HEALTHY_SECONDS = 3 * PATIENCE
HERE = "  # <- here"


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, sandbox, start_kernel, libraries):
    head, code = path.read_text(encoding="utf-8").split("# --- cell\n")
    pairs = re.findall(r"^# ([a-z]+): (.*)$", head, flags=re.MULTILINE)
    keys = dict(pairs)
    for module in keys.get("needs", "").split():
        if not importlib.util.find_spec(module):
            pytest.skip(f"needs {module}")
    if "preload" in keys:
        sandbox.env["LD_PRELOAD"] = str(libraries / keys["preload"])
    kernel = start_kernel()
    sandbox.set_gpu(keys.get("gpu", "").replace("kernel", str(kernel.pid)))
    kernel.run(load(PATIENCE))
    kernel.wait_for_watcher()
    kernel.run(head)
    says = [kernel.run(f"print(f{text!r})").text().strip() for key, text in pairs if key == "says"]
    expected, _, cause = keys["expect"].partition(" ")
    cell = kernel.start(code.replace(HERE, ""))

    if expected in ("silent", "calm"):
        end = time.monotonic() + HEALTHY_SECONDS
        cell.until(lambda: cell.done or time.monotonic() > end)
        assert not cell.done, f"the cell ended early, so nothing was tested: {cell.outputs}"
        assert [r["text"] for r in cell.reports if expected == "silent" or r["state"] == "stalled"][:1] == []
        return

    lines = [number for number, line in enumerate(code.splitlines(), 1) if line.endswith(HERE)]
    if expected == "died":
        kernel.wait_for_end()
        kernel.restart()
        [report] = kernel.run(load()).reports
        assert (report["state"], report["causes"][0]) == (expected, cause) and report["line"] in lines, report["text"]
        assert [text for text in says if text not in report["text"]] == [], report["text"]
        return

    report = cell.report(
        lambda r: r["state"] == expected and r["causes"][:1] == [cause] and all(s in r["text"] for s in says)
    )
    assert not lines or report["line"] in lines
    assert expected == "stalled" or all(each["state"] != "stalled" for each in cell.reports)
    # The verdict holds, through the native dump and whatever the card itself stirs up.
    seen = len(cell.reports)
    cell.until(lambda: len(cell.reports) >= seen + 3 or cell.done)
    assert {(each["state"], each["causes"][0]) for each in cell.reports[seen:]} == {(expected, cause)}
