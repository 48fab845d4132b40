"""The portable `this_process`."""

# ruff: noqa: F403
from jupyter_hangwatch.platforms.portable.channels import *
from jupyter_hangwatch.platforms.portable.descriptors import *
from jupyter_hangwatch.platforms.portable.handlers import *
from jupyter_hangwatch.platforms.portable.helpers import *
from jupyter_hangwatch.platforms.portable.own import *

FORKS = KEEPS_NATIVE_OUTPUT = SIGNALS_THREADS = False
