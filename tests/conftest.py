import re
import signal

import pytest
from browser import FLAGS, Notebook, chromium_path
from hypothesis import settings
from playwright.sync_api import sync_playwright
from rig import Kernel, Sandbox, build_libraries, load
from servers import Server

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

# A script's background job ignores SIGINT, and so would every process that the tests start.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    return build_libraries(tmp_path_factory.mktemp("lib"))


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


@pytest.fixture
def start_server(sandbox):
    servers = []

    def start(**options):
        servers.append(Server(sandbox, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()
        assert "/jupyter_hangwatch/" not in "".join(re.findall(r'File ".*', server.log())), server.log()


@pytest.fixture
def open_notebook(start_server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)

        def open_one(*cells, front_end="lab/tree", scheme="light", setup=None, **options):
            page = browser.new_page(viewport={"width": 1300, "height": 1100}, color_scheme=scheme)
            return Notebook(page, start_server(**options), cells, front_end, setup)

        yield open_one
        browser.close()
