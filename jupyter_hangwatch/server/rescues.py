"""The rescues of this server's kernels and notebooks."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from tornado.web import HTTPError

from jupyter_hangwatch.model.record import Json
from jupyter_hangwatch.recovery.rescue import listing, rescue_files
from jupyter_hangwatch.storage.files import Origin


class Rescues:
    def __init__(self, root: str) -> None:
        self._root = Path(root)

    async def listing(self, origins: Mapping[str, Origin]) -> list[Json]:
        """`origins` has those of the running kernels, by id."""
        return await asyncio.to_thread(self._ours, origins)

    def _ours(self, origins: Mapping[str, Origin]) -> list[Json]:
        found = []
        for entry in listing.entries():
            owners = (id for id, origin in origins.items() if rescue_files.belongs_to(origin, Path(entry.file)))
            notebook = Path(os.path.expanduser(entry.notebook or ""))
            relative = notebook.relative_to(self._root).as_posix() if notebook.is_relative_to(self._root) else None
            if (kernel := next(owners, None)) or relative:
                found.append({**_shown(entry), "kernel": kernel, "path": relative})
        return found

    async def discard(self, id: str, origins: Mapping[str, Origin]) -> None:
        """`id` is looked up among the listed ones, and never used as a path."""
        if not any(rescue["id"] == id for rescue in await self.listing(origins)):
            raise HTTPError(404, f"This server has no rescue with the id {id!r}.")
        try:
            await asyncio.to_thread(listing.discard, [id])
        except ValueError as error:
            raise HTTPError(409, str(error)) from None


def waiting_for(origin: Origin) -> list[Json]:
    return [_shown(entry) for entry in listing.entries(rescue_files.waiting_for(origin)) if entry.state != "unreadable"]


def _shown(entry: listing.Entry) -> Json:
    notebook = rescue_files.notebook_of(Path(entry.file))
    # A rescue with no record of its notebook may be from a kernel with release 0.1, which knows no ids.
    code = listing.restore_code(entry.id if notebook else entry.file)
    return {**entry.as_json(), "cell": notebook.last_cell if notebook else None, "code": code}
