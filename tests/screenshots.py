"""Takes the pictures in the docs, from a real JupyterLab."""

import subprocess
import tempfile
from pathlib import Path

from browser import FLAGS, Notebook, Server, chromium_path
from playwright.sync_api import sync_playwright
from rig import ROOT, Sandbox, load

SETUP = (
    load(3)
    + """
import ctypes
def start_cuda():
    ctypes.PyDLL("libcuda.so.1").cuInit(0)"""
)
SHOTS = {
    "card": ("light", "batch = [1, 2, 3]\nstart_cuda()", "Stuck for 14 s"),
    "quiet-dark": ("dark", "x = 0.0\nwhile x != 1.0:\n    x += 0.1", "progress for 8 s"),
}


def take(browser, folder, name):
    scheme, code, headline = SHOTS[name]
    for source in ROOT.glob("notebooks/stand_in/*.c"):
        subprocess.run(["cc", "-shared", "-fPIC", "-s", "-o", folder / source.stem, source], check=True)
    sandbox = Sandbox(folder, LD_LIBRARY_PATH=str(folder))
    server = Server(sandbox)
    try:
        page = browser.new_page(viewport={"width": 1280, "height": 1000}, color_scheme=scheme, device_scale_factor=1.5)
        notebook = Notebook(page, server, [code], setup=SETUP)
        output = notebook.run(1)
        if name.startswith("quiet"):
            output.locator(".hw-unfold summary").click()
        output.locator(".hw-live").get_by_text(headline).wait_for()
        notebook.cell(1).screenshot(path=ROOT / f"docs/images/{name}.png")
    finally:
        server.close()
        sandbox.end_processes()


if __name__ == "__main__":
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)
        for shot in SHOTS:
            with tempfile.TemporaryDirectory() as scratch:
                take(chromium, Path(scratch), shot)
