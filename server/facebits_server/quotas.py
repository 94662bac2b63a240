"""What a tenant's galleries take up, and refusing what would take more than its quotas."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from facebits_core.errors import FacebitsError, QuotaError
from facebits_indexer.store.folder import Folder
from facebits_server.folders import gallery_names
from facebits_server.registry import Quotas
from facebits_server.tallies import Tallies

_RECOUNT_SECONDS = 60  # other processes may write to the folder too
_MANY_CHANGES = 10_000


class Usage(NamedTuple):
    faces: int = 0
    galleries: int = 0
    disk_bytes: int = 0


_UNITS = ("faces", "galleries", "bytes of disk")


class Ledger:
    """A check and the write that it allows are one step, so calls side by side cannot beat it."""

    def __init__(self, folder: Path, quotas: Quotas) -> None:
        self.quotas, self.tallies = quotas, Tallies(folder)
        self._folder, self._lock = folder, threading.RLock()
        self._counted: dict[str, Usage] = {}
        self._changed: set[str] = set()
        self._good_until = float("-inf")
        self._reserved = 0  # bytes, for files that are being written

    def usage(self) -> Usage:
        with self._lock:
            if time.monotonic() > self._good_until:
                self._changed.update(self._counted, gallery_names(self._folder))
                self._good_until = time.monotonic() + _RECOUNT_SECONDS
            while self._changed:
                self._measure(self._changed.pop())
            return Usage(*map(sum, zip(*self._counted.values(), strict=True)))

    def recount(self, name: str) -> None:
        """After any change to that gallery. It is measured when next needed."""
        self._changed.add(name)
        if len(self._changed) > len(self._counted) + _MANY_CHANGES:
            self.usage()  # or the names of galleries that come and go would pile up

    def require_room(self, more: Usage) -> None:
        allowed = self.quotas.faces, self.quotas.galleries, self.quotas.disk_bytes
        if not any(wanted and most is not None for wanted, most in zip(more, allowed, strict=True)):
            return
        with self._lock:
            used = self.usage()
            used = used._replace(disk_bytes=used.disk_bytes + self._reserved)
        for wanted, most, now, unit in zip(more, allowed, used, _UNITS, strict=True):
            if wanted > 0 and most is not None and now + wanted > most:
                raise QuotaError(
                    f"This would pass the tenant's quota of {most:,} {unit}: it has {now:,}, and "
                    f"this needs {wanted:,} more. Nothing was changed. Remove faces and purge, "
                    "delete a gallery, or ask for a larger quota."
                )

    @contextmanager
    def growing(self, name: str, more: Usage) -> Iterator[None]:
        """For a short write. The tenant's other writes wait."""
        if (self.quotas.faces, self.quotas.galleries, self.quotas.disk_bytes) == (None,) * 3:
            yield
            return
        with self._lock:
            self.require_room(more)
            try:
                yield
            finally:
                self.recount(name)

    @contextmanager
    def reserving(self, name: str, disk_bytes: int) -> Iterator[None]:
        """For long work, which others need not wait for."""
        with self._lock:
            self.require_room(Usage(disk_bytes=disk_bytes))
            self._reserved += disk_bytes
        try:
            yield
        finally:
            with self._lock:
                self._reserved -= disk_bytes
                self.recount(name)

    def _measure(self, name: str) -> None:
        folder, faces = Folder(self._folder / name), 0
        if folder.holds_gallery():
            with suppress(FacebitsError):  # a damaged gallery must not stop writes to the others
                faces = self.tallies.of(name).faces
            self._counted[name] = Usage(faces, 1, folder.disk_bytes())
        else:
            self._counted.pop(name, None)
            self.tallies.forget(name)
