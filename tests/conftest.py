import subprocess

import pytest
from hypothesis import settings
from rig import ROOT, Kernel, Sandbox, load

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    """The stand-in driver and the other native libraries, built and stripped."""
    folder = tmp_path_factory.mktemp("lib")
    for source in [*ROOT.glob("tests/native/*.c"), *ROOT.glob("notebooks/stand_in/*.c")]:
        subprocess.run(["cc", "-shared", "-fPIC", "-s", "-pthread", "-o", folder / source.stem, source], check=True)
    return folder


@pytest.fixture
def sandbox(tmp_path, libraries):
    box = Sandbox(tmp_path, LD_LIBRARY_PATH=str(libraries))
    yield box
    box.end_processes()


@pytest.fixture
def start_kernel(sandbox):
    kernels = []

    def start(**options):
        kernels.append(Kernel(sandbox, **options))
        return kernels[-1]

    yield start
    for each in kernels:
        log = each.log()
        each.close()
        assert "/jupyter_hangwatch/" not in log, f"something of ours raised:\n{log}"


@pytest.fixture
def kernel(start_kernel):
    """One with the extension loaded, and two seconds of patience."""
    started = start_kernel()
    started.run(load())
    return started
