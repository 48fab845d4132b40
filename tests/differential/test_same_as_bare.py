"""A program that is read as fast as can be prints what it prints unread, on every supported Python."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.rig import TIMEOUT

HERE = Path(__file__).parent
VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]
ROUNDS, SEED = int(os.environ.get("DIFFERENTIAL_ROUNDS", 25)), os.environ.get("DIFFERENTIAL_SEED", "1")
# These count the whole heap, or expect a collection at a certain allocation. The reader's own objects upset both.
ABOUT_THE_WHOLE_HEAP = {"test_get_count", "test_get_objects_arguments", "test_sneaky_frame_object"}
ABOUT_THE_WHOLE_HEAP |= {"test_bug1055820c", "test_bug1055820d"}


def python(version):
    if version == "{}.{}".format(*sys.version_info):
        return sys.executable
    found = shutil.which(f"python{version}")
    # A version manager has a stub for each Python, even for one that is not selected.
    if found and subprocess.run([found, "-c", ""], capture_output=True).returncode == 0:
        return found
    assert not os.environ.get("CI"), f"python{version} is not on PATH"
    return pytest.skip(f"python{version} is not on PATH")


def run(interpreter, mode, folder, *options, script=("programs.py", SEED, str(ROUNDS))):
    """The lines that a script prints, and the reader's counts."""
    command = [interpreter, HERE / "run.py", mode, folder / mode, HERE / script[0], *script[1:], *options]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder, timeout=5 * TIMEOUT + 2 * ROUNDS)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines(), json.loads((folder / mode).read_text())


@pytest.mark.parametrize("options", [[], ["audited"]], ids=["plain", "audited"])
@pytest.mark.parametrize("version", VERSIONS)
def test_the_output_is_the_same(version, options, tmp_path):
    interpreter = python(version)
    bare, _ = run(interpreter, "bare", tmp_path, *options)
    watched, counts = run(interpreter, "watched", tmp_path, *options)
    print(f"{len(bare)} programs, {counts['readings']} readings, {counts['values']} values")
    assert watched == bare
    assert counts["values"] > 0


def test_the_programs_notice_a_reader_that_holds_frames(tmp_path):
    bare, careless = (run(sys.executable, mode, tmp_path)[0] for mode in ("bare", "careless"))
    noticed = {line.split()[0] for line, other in zip(bare, careless, strict=True) if line != other}
    assert noticed >= {"unclosed_file", "locals_and_containers", "reference_counts"}


@pytest.mark.thorough
@pytest.mark.parametrize("module", ["weakref", "gc", "generators", "sys_settrace", "sys_setprofile", "frame"])
@pytest.mark.parametrize("version", VERSIONS)
def test_cpythons_own_tests_pass_as_they_do_bare(version, module, tmp_path):
    interpreter = python(version)
    if subprocess.run([interpreter, "-c", f"import test.test_{module}"], capture_output=True).returncode:
        pytest.skip(f"python{version} was installed without its tests")
    runs = [run(interpreter, mode, tmp_path, script=("cpython_suite.py", module, "4")) for mode in ("bare", "watched")]
    bare, watched = (json.loads(lines[-1]) for lines, _ in runs)
    different = set(watched["failed"]) - set(bare["failed"])
    print(f"{watched['run']} tests, {len(bare['failed'])} fail bare, {runs[1][1]}, only watched: {sorted(different)}")
    assert {name.rpartition(".")[2] for name in different} <= ABOUT_THE_WHOLE_HEAP
