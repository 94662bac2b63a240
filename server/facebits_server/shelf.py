"""The galleries that stay loaded between calls, of all tenants together."""

import threading
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

from facebits_core.errors import FacebitsError
from facebits_indexer.gallery import Gallery
from facebits_indexer.handle import Handle
from facebits_server.lease import Lease


class Loaded:
    """One generation of a gallery. Its files and memory are freed with the last reference."""

    def __init__(self, path: Path, lease: Lease) -> None:
        self.handle, self.lease = Handle(path, None, None, 1), lease
        self.generation = self.handle.generation()
        self.shared: Gallery | None = None  # by the calls that only read, and send no key

    def is_current(self) -> bool:
        with suppress(FacebitsError):  # the gallery is gone or damaged
            return self.handle.generation() is self.generation
        return False


class Shelf:
    """Holds a lease for each gallery, and drops the least recently used."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._loaded: OrderedDict[tuple[Lease, str], Loaded] = OrderedDict()

    def __len__(self) -> int:
        return len(self._loaded)

    def get(self, lease: Lease, name: str) -> Loaded | None:
        with self._lock:
            if loaded := self._loaded.get((lease, name)):
                self._loaded.move_to_end((lease, name))
            return loaded

    def put(self, name: str, loaded: Loaded) -> Loaded:
        """Hold the lease. If another thread was first, this returns what it put."""
        with self._lock:
            kept = self._loaded.setdefault((loaded.lease, name), loaded)
            if kept is loaded:
                loaded.lease.__enter__()
            oldest = next(iter(self._loaded)) if len(self._loaded) > self._size else None
        if oldest:
            self.drop(*oldest)
        return kept

    def drop(self, lease: Lease, name: str) -> None:
        with self._lock:
            dropped = self._loaded.pop((lease, name), None)
        if dropped:
            del dropped
            lease.__exit__()

    def drop_all(self, of: Lease | None = None) -> None:
        with self._lock:
            places = [place for place in self._loaded if of in (None, place[0])]
        for place in places:
            self.drop(*place)

    def drop_outdated(self) -> None:
        """Or the files that another process has purged or deleted would stay on the disk."""
        with self._lock:
            entries = list(self._loaded.items())
        for place, loaded in entries:
            if not loaded.is_current():
                self.drop(*place)
