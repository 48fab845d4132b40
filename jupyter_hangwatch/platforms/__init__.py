"""The only package that knows which operating system this is.

The rest of the code uses two modules, `this_process` and `processes`, whose protocols are in `interface`. `linux`
provides them on Linux, and `portable` on every other system.
"""

import os
import sys
from typing import TYPE_CHECKING

IS_LINUX = sys.platform == "linux" and os.environ.get("HANGWATCH_PLATFORM") != "portable"

if TYPE_CHECKING:  # mypy takes the two modules for their protocols, and checks that both platforms fit.
    import jupyter_hangwatch.platforms.processes as linux_processes
    import jupyter_hangwatch.platforms.this_process as linux_this_process
    from jupyter_hangwatch.platforms import interface
    from jupyter_hangwatch.platforms.portable import processes as portable_processes
    from jupyter_hangwatch.platforms.portable import this_process as portable_this_process

    processes: interface.Processes = linux_processes
    processes = portable_processes
    this_process: interface.ThisProcess = linux_this_process
    this_process = portable_this_process
