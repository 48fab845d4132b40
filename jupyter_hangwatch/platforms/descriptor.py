"""A file descriptor that we keep open in the user's process."""

from __future__ import annotations

import os

from jupyter_hangwatch.platforms import IS_LINUX

if IS_LINUX:
    import fcntl

_LOWEST_NUMBER = 200  # New files get the lowest free number, so a high one is seldom reused.


class Descriptor:
    """A descriptor of ours. A cell may close it, after which its number may go to one of the user's files."""

    def __init__(self, number: int) -> None:
        """Makes a copy. The caller still owns `number`."""
        try:
            self.number = fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, _LOWEST_NUMBER) if IS_LINUX else os.dup(number)
        except OSError:
            self.number = os.dup(number)
        self._status = os.fstat(self.number)

    @classmethod
    def taking(cls, number: int) -> Descriptor:
        try:
            return cls(number)
        finally:
            os.close(number)

    @property
    def is_intact(self) -> bool:
        try:
            return os.path.samestat(self._status, os.fstat(self.number))
        except OSError:
            return False
