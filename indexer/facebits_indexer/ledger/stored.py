"""The ledger in a gallery's store: a log of entries, which a rewrite compacts."""

import lmdb
import numpy as np

from facebits_core.ledger import Entries, Keys, as_entries, as_keys
from facebits_core.results import Face
from facebits_indexer.allowance import claiming
from facebits_indexer.handle import Handle
from facebits_indexer.ledger.entries import KEY, STAMP, among, blinded, latest
from facebits_indexer.scan.planes import marked
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import Store


class StoredLedger:
    """`facebits_core.ledger.Ledger` documents the methods."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def read(self) -> Entries:
        return entries_of(self._handle.snapshot())

    def write(self, entries: Entries) -> None:
        entries = as_entries(entries)
        if len(entries):
            with self._handle.writing() as snapshot, claiming(0, entries.nbytes):
                record(snapshot.store, entries)

    def faces(self, keys: Keys) -> list[Face]:
        keys, snapshot = as_keys(keys), self._handle.snapshot()
        rows = np.flatnonzero(among(keys_by_row(snapshot), keys[keys != 0]))
        return snapshot.faces_at(rows[marked(snapshot.moment.live, rows)])


def entries_of(snapshot: Snapshot) -> Entries:
    with snapshot.store.reading() as txn:
        return latest(snapshot.store.ledger.read(txn, 0, snapshot.moment.ledger))


def keys_by_row(snapshot: Snapshot) -> Keys:
    return snapshot.generation.photos.up_to(snapshot.rows)


def record(store: Store, entries: Entries) -> None:
    """Hold the gallery's lock."""
    with store.writing() as txn:
        _append(store, txn, entries)


def carry_ledger(snapshot: Snapshot, new: Store, txn: lmdb.Transaction) -> None:
    """A photo with no face left is remembered blindly: it stays out, but leaves no id behind."""
    entries = entries_of(snapshot)
    if len(entries):
        live = keys_by_row(snapshot)[snapshot.live_flags()]
        in_use = among(entries[:, KEY], live[live != 0])
        others = entries[~in_use & (entries[:, STAMP] != 0)]
        _append(new, txn, latest(np.concatenate([blinded(others), entries[in_use]])))


def _append(store: Store, txn: lmdb.Transaction, entries: Entries) -> None:
    length = store.fact(txn, "ledger")
    store.ledger.append(txn, length, entries)
    store.put_fact(txn, "ledger", length + len(entries))
