"""The portable `processes`."""

# ruff: noqa: F403
from jupyter_hangwatch.platforms.portable.facts import *
from jupyter_hangwatch.platforms.portable.process import *
from jupyter_hangwatch.platforms.portable.signals import *
