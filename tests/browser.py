"""A real Jupyter server on loopback, and real Chromium."""

import json
import os
import shutil
import subprocess
import sys
import uuid

import nbformat
import pytest
from rig import TIMEOUT, load, wait_until

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def chromium_path():
    names = (os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome")
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    message = "no Chromium: install it, or name it in $CHROMIUM"
    return pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)


class Server:
    def __init__(self, sandbox, widgets=True):
        self.sandbox, self.token = sandbox, uuid.uuid4().hex
        settings = sandbox.folder / "config/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false", "checkForUpdates": false}')
        (settings / "themes.jupyterlab-settings").write_text('{"adaptive-theme": true}')
        if not widgets:
            (sandbox.folder / "config/labconfig").mkdir()
            disabled = {"disabledExtensions": {"@jupyter-widgets/jupyterlab-manager": True}}
            (sandbox.folder / "config/labconfig/page_config.json").write_text(json.dumps(disabled))
        command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
        command += [f"--IdentityProvider.token={self.token}", "--expose-app-in-browser"]
        command += ["--LabApp.extension_manager=readonly", "--JupyterNotebookApp.expose_app_in_browser=True"]
        env = {**sandbox.env, "PATH": os.defpath}  # py-spy has to be found without it.
        with (sandbox.folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=sandbox.folder, env=env, stdout=log, stderr=log)
        self.url = wait_until(self._url, "the server")

    def _url(self):
        for path in self.sandbox.folder.glob("runtime/jpserver-*.json"):
            if text := path.read_text():
                return json.loads(text)["url"]
        return None

    def close(self):
        self.process.kill()
        self.process.wait()


class Notebook:
    """An open notebook whose first cell, which loads the extension, has run."""

    def __init__(self, page, server, cells, front_end="lab/tree", setup=None):
        self.page, self.path = page, server.sandbox.folder / "test.ipynb"
        notebook = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(code) for code in [setup or load(), *cells]]
        )
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
        nbformat.write(notebook, self.path)
        page.set_default_timeout(TIMEOUT * 1000)
        page.goto(f"{server.url}{front_end}/test.ipynb?token={server.token}")
        self.wait_for_kernel()
        self.run(0)
        self.cell(0).locator(".jp-InputPrompt", has_text="[1]").wait_for()

    def wait_for_kernel(self):
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.connectionStatus === 'connected' && {kernel}.status === 'idle'")

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-OutputArea")

    def run(self, index):
        self.page.evaluate(
            """index => {
                jupyterapp.shell.currentWidget.content.activeCellIndex = index;
                jupyterapp.commands.execute('notebook:run-cell');
            }""",
            index,
        )
        return self.output(index)

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, 4)
