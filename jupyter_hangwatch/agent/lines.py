"""Where a piece of code is from."""

from __future__ import annotations

from types import CodeType

from jupyter_hangwatch.platforms.paths import slashed


def file_of(code: CodeType) -> str:
    return slashed(code.co_filename)


def runs_cell(code: CodeType) -> bool:
    """IPython's function, from which each statement of a cell is called."""
    return code.co_name == "run_code" and code.co_filename.endswith("interactiveshell.py")
