"""Loading and unloading, and the `%hangwatch` magics."""

from __future__ import annotations

import os
import sys
from typing import Any

from IPython.core.error import UsageError

from . import options
from .notice import say
from .settings import HangWatch

_ATTRIBUTE = "_hangwatch"


class Extension:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.settings = HangWatch()
        self.settings.update_config(shell.config)
        self._hooks: Any = None
        self._has_warned = False

    def turn_on(self) -> None:
        if sys.platform != "linux":
            say(f"watching cells needs Linux, so there are no cards, stacks or GPU counters on {sys.platform}.")
            return
        if self._hooks and self._hooks.watcher_pid:
            return
        self.turn_off()
        try:
            from .hooks import Hooks

            hooks = Hooks(self.shell, self.settings, self._relay())
            hooks.install()
            self._hooks = hooks
        except Exception as error:
            say(f"cells are not watched, because the watcher could not start: {error}")

    def turn_off(self) -> None:
        hooks, self._hooks = self._hooks, None
        if hooks:
            hooks.remove()

    def _relay(self) -> Any:
        from . import permanent, relay

        if not hasattr(self.shell, "kernel"):
            return None
        try:
            return relay.install(permanent.folder())
        except relay.RelayError as error:
            if not self._has_warned:
                say(f"this kernel cannot show cards ({error}). Reports go to Jupyter's log and `hangwatch status`.")
            self._has_warned = True
            return None

    def line_magic(self, line: str) -> None:
        """Watch for stuck cells.

        %hangwatch          say whether cells are watched, and show the last report
        %hangwatch on       watch cells; `%load_ext` has done this already
        %hangwatch off      stop watching, and end the watcher
        %hangwatch doctor   check the GPU set-up, and all that hangwatch needs
        """
        commands = {"": self._status, "on": self.turn_on, "off": self.turn_off, "doctor": self._doctor}
        if line.strip() not in commands:
            raise UsageError(f"%hangwatch takes on, off or doctor, not {line.strip()!r}.")
        commands[line.strip()]()

    def cell_magic(self, line: str, cell: str) -> None:
        """Change how this one cell is watched.

        %%hangwatch --patience SECONDS
        %%hangwatch --off
        """
        # A valid line has been taken off the cell already, so this is reached for errors and by direct calls.
        options.parse(line)
        self.shell.run_cell(cell)

    def _status(self) -> None:
        from ..store import KernelRecord

        if self._hooks and self._hooks.watcher_pid:
            limits = f"patience {self.settings.patience:g} s, quiet_after {self.settings.quiet_after:g} s"
            print(f"hangwatch is on: {limits}. Kernel {os.getpid()}, watcher {self._hooks.watcher_pid}.")
            if report := (KernelRecord(os.getpid()).read() or {}).get("report"):
                print(f"\nThe last report:\n{report}")
        else:
            print("hangwatch is off. `%hangwatch on` turns it on.")

    def _doctor(self) -> None:
        if sys.platform != "linux":
            raise UsageError("%hangwatch doctor needs Linux.")
        from .. import doctor

        doctor.run(in_kernel=hasattr(self.shell, "kernel"))


def load(shell: Any) -> None:
    if not hasattr(shell, _ATTRIBUTE):
        setattr(shell, _ATTRIBUTE, Extension(shell))
    extension: Extension = getattr(shell, _ATTRIBUTE)
    if extension.settings not in shell.configurables:
        shell.configurables.append(extension.settings)
        shell.input_transformers_cleanup.append(options.strip_line)
    shell.register_magic_function(extension.line_magic, "line", "hangwatch")
    shell.register_magic_function(extension.cell_magic, "cell", "hangwatch")
    extension.turn_on()


def unload(shell: Any) -> None:
    """The settings are kept for the next load."""
    extension: Extension | None = getattr(shell, _ATTRIBUTE, None)
    if extension and extension.settings in shell.configurables:
        extension.turn_off()
        shell.configurables.remove(extension.settings)
        shell.input_transformers_cleanup.remove(options.strip_line)
        for magics in shell.magics_manager.magics.values():
            magics.pop("hangwatch", None)
