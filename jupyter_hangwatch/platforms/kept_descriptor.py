"""What the descriptors of all platforms have in common."""

from __future__ import annotations

import os


class KeptDescriptor:
    """A descriptor of ours. A cell may close it, after which its number may go to one of the user's files."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._status = os.fstat(number)

    @property
    def is_intact(self) -> bool:
        try:
            return os.path.samestat(self._status, os.fstat(self.number))
        except OSError:
            return False
