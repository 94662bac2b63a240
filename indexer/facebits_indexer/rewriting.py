"""Copying a gallery's live faces, and nothing else, into a new store. Only that erases."""

from collections.abc import Callable
from contextlib import closing
from typing import TypeAlias

import numpy as np

from facebits_core.arrays import Codes, Rows
from facebits_core.keys import KeyLabel
from facebits_core.progress import report
from facebits_core.shuffles import Shuffle
from facebits_indexer.clusters.membership import Membership
from facebits_indexer.ledger.stored import carry_ledger
from facebits_indexer.shuffling import shuffled
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.columns import WINDOW
from facebits_indexer.store.environment import NO_SUBJECT, Settings, Store
from facebits_indexer.store.folder import Folder
from facebits_indexer.writing import copies

Recode: TypeAlias = Callable[[Rows, Codes], Codes]  # from some rows' stored codes to their new ones

_ROWS_A_COPY = 16 * WINDOW
_NO_ROWS = np.zeros(0, np.int64)


def purge(folder: Folder, snapshot: Snapshot) -> None:
    rewrite(folder, snapshot, snapshot.store.settings, snapshot.store.embedder_bytes())


def rotate(folder: Folder, snapshot: Snapshot, shuffle: Shuffle, key: KeyLabel | None) -> None:
    settings, embedder = snapshot.store.settings.under(key), snapshot.store.embedder_bytes()
    rewrite(folder, snapshot, settings, embedder, lambda _, codes: shuffled(codes, shuffle))


def rewrite(
    folder: Folder,
    snapshot: Snapshot,
    settings: Settings,
    embedder: bytes,
    recode: Recode | None = None,
) -> None:
    """Swap the copy in. The caller holds the gallery's lock and took the snapshot under it."""
    with folder.next_generation() as path, closing(Store(path, (settings, embedder))) as new:
        copy_live(snapshot, new, recode)


def copy_live(snapshot: Snapshot, new: Store, recode: Recode | None = None) -> None:
    """This needs no lock."""
    old = snapshot.store
    membership = Membership.of(snapshot)  # at once, since clusters are changed in place
    renumbered = np.full(snapshot.moment.counts.subject_names + 1, NO_SUBJECT, np.int32)
    names = done = 0
    for rows in snapshot.live_rows_by(_ROWS_A_COPY):
        report("Copying faces", done, snapshot.faces)
        numbers = snapshot.subject_numbers()[rows]  # NO_SUBJECT indexes the spare last place
        unseen = (renumbered[numbers] == NO_SUBJECT) & (numbers != NO_SUBJECT)
        first_seen: Rows = np.unique(numbers[unseen]).astype(np.int64)
        renumbered[first_seen] = np.arange(names, names + len(first_seen))
        names, done = names + len(first_seen), done + len(rows)
        with old.reading() as txn:
            new_names = old.subject_names.take(txn, first_seen)
        batch = copies(old, rows, renumbered[numbers], new_names)
        if recode is not None:
            batch = batch._replace(codes=recode(rows, batch.codes))
        new.append(batch, _NO_ROWS)
    with new.writing() as txn:
        new.put_fact(txn, "indexes", snapshot.moment.indexes)
        membership.carry_over(new, txn, snapshot.live_rows())
        carry_ledger(snapshot, new, txn)
