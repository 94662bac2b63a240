"""An open generation, shared by all of a process's handles because LMDB opens a file only once."""

import os
import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import lmdb
import numpy as np

from facebits_core.arrays import Words
from facebits_core.errors import FacebitsError, StateError, StorageError
from facebits_core.progress import unstoppable
from facebits_embedder.embedder import Embedder
from facebits_indexer.ledger.mirror import PhotoMirror
from facebits_indexer.mirror import (
    FieldMirror,
    MemberMirror,
    NameMirror,
    PlaneMirror,
    SubjectMirror,
    TextMirror,
)
from facebits_indexer.scan.planes import LANES, lane_mask, unmark
from facebits_indexer.store.data_file import DATA_FILE
from facebits_indexer.store.environment import Counts, Store
from facebits_indexer.store.folder import Folder
from facebits_indexer.store.records import DamageError

Value = TypeVar("Value")


class Recent(Generic[Value]):
    """The last few values computed. Threads that want one that is under way wait for it."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._entries: dict[Hashable, tuple[threading.Lock, list[Value]]] = {}

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            entry = self._entries.pop(key, None) or (threading.Lock(), [])
            self._entries[key] = entry
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]
        lock, values = entry
        with lock:
            if not values:
                with unstoppable():
                    values.append(compute())
        return values[0]

    def prepare(self, key: Hashable, compute: Callable[[], Value]) -> None:
        """Start on a value in the background. If that fails, `get` tries again."""

        def attempt() -> None:
            with suppress(FacebitsError):
                self.get(key, compute)

        if key not in self._entries:
            threading.Thread(target=attempt, name="facebits-prepare").start()


@dataclass(frozen=True)
class Moment:
    """The store as of one transaction."""

    transaction: int
    counts: Counts
    live: Words  # marks the rows that are not removed
    indexes: dict[str, Any]  # as recorded, by kind
    loaded: dict[str, Recent[Any]]  # the indexes in memory, by file
    ledger: int = 0  # its length
    selections: Recent[Any] = field(default_factory=lambda: Recent(8))


class Generation:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.planes = PlaneMirror(store)
        self.subjects = SubjectMirror(store)
        self.members = MemberMirror()
        self.ids = TextMirror(store, store.ids)
        self.subject_names = TextMirror(store, store.subject_names)
        self.rows_by_id = NameMirror(store, store.ids)
        self.numbers_by_subject = NameMirror(store, store.subject_names)
        self.photos = PhotoMirror(store)
        self.fields: Recent[FieldMirror] = Recent(16)
        self.surveys: Recent[Any] = Recent(2)
        self.censuses: Recent[Any] = Recent(4)
        self._lock = threading.Lock()
        self._moment = Moment(-1, Counts(), lane_mask(np.zeros(0, bool)), {}, {})

    @property
    def name(self) -> str:
        """The gallery's."""
        return self.store.folder.parent.name

    @cached_property
    def embedder(self) -> Embedder:
        return Embedder.from_bytes(self.store.embedder_bytes())

    def now(self) -> Moment:
        seen = self._moment.transaction
        if (last := self.store.last_transaction()) != seen:
            with self._lock, self.store.reading() as txn:
                if last < seen:
                    raise DamageError("it has lost its latest writes")
                if txn.id() != self._moment.transaction:
                    self._moment = self._catch_up(self._moment, txn)
        return self._moment

    def _catch_up(self, before: Moment, txn: lmdb.Transaction) -> Moment:
        counts = Counts(**self.store.fact(txn, "counts"))
        tail = before.counts.rows - before.counts.rows % LANES
        added = np.ones(counts.rows - tail, bool)
        added[: before.counts.rows - tail] = False
        live = np.concatenate([before.live[: tail // 64], lane_mask(added)])
        live[tail // 64 : len(before.live)] |= before.live[tail // 64 :]
        unmark(live, self.store.removed.read(txn, before.counts.removed, counts.removed))
        indexes = self.store.fact(txn, "indexes")
        files = (entry["file"] for entry in indexes.values())
        loaded = {file: before.loaded.get(file) or Recent(1) for file in files}
        return Moment(txn.id(), counts, live, indexes, loaded, self.store.fact(txn, "ledger"))


_lock = threading.RLock()  # a finaliser may run while it is held
_open: dict[tuple[int, int], tuple["weakref.ref[Generation]", Store]] = {}


def open_generation(folder: Path) -> Generation:
    """It closes when the last handle and the last running search have let go of it."""
    try:
        status = (folder / DATA_FILE).stat()
    except OSError as error:
        raise StorageError(f"{folder / DATA_FILE} cannot be read: {error.strerror}.") from None
    identity = status.st_dev, status.st_ino
    with _lock:
        if entry := _open.get(identity):
            if entry[1].inherited:
                raise StateError(
                    f"This process was forked while another thread was using {folder.parent}, so "
                    'it cannot open it. Start processes with the "spawn" method.'
                )
            if generation := entry[0]():
                generation.store.folder = folder  # the gallery may have been moved
                return generation
            _close(identity, entry[1])  # its finaliser is waiting for the lock
        store = Store(folder)
        generation = Generation(store)
        _open[identity] = weakref.ref(generation), store
        weakref.finalize(generation, _close, identity, store).atexit = False
    Folder(folder.parent).tidy()
    return generation


def _close(identity: tuple[int, int], store: Store) -> None:
    with _lock:
        if identity in _open and _open[identity][1] is store:
            del _open[identity]
        store.close()


def _disown() -> None:
    """LMDB's readers belong to a process, so a forked child opens each gallery anew."""
    for identity, (_, store) in list(_open.items()):
        store.inherited = True
        if not store.calls:  # closing would wait for a thread that the child does not have
            _close(identity, store)


os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
os.register_at_fork(after_in_child=_disown)
