"""The stored clusters: which one each face is in, and what users have decided about it."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Self

import lmdb
import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Rows
from facebits_indexer.scan.planes import marked
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT, Store

NONE = -1  # no cluster, or no pin
_SAME_FACE = 1 / 4  # of the bits may differ between a face and the one that replaces it
_ROWS_AT_ONCE = 1 << 16


class Role(IntEnum):
    """How a face came by its subject."""

    GIVEN = NONE  # when it was added, if it has one
    NAMED = 0  # a user named its cluster, so the name passes to the faces that join
    INFERRED = 1  # it joined such a cluster, and loses the name if it leaves


@dataclass
class Membership:
    """Faces with one pin stay together. Two pins that share a split stay apart."""

    table: NDArray[np.int32]  # [rows, 3]: cluster, pin, role
    removed: int  # the removals that it reflects
    next_cluster: int = 0  # an id is never used again
    next_pin: int = 0
    splits: dict[int, list[int]] = field(default_factory=dict)  # by pin
    rescored: bool = False

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        """As stored now, for the snapshot's live rows."""
        with snapshot.store.reading() as txn:
            notes = snapshot.store.fact(txn, "clusters") or {"rows": 0, "removed": 0}
            table = _read(snapshot.store, txn, notes.pop("rows"), snapshot.rows)
        removed = snapshot.removed_rows()
        gone = removed[notes.pop("removed") :]  # since it was stored
        gone = gone[table[gone, 0] != NONE]
        now = follow(snapshot, gone)
        table[now[now >= 0]] = table[gone[now >= 0]]
        _pass_to_copies(snapshot, table, gone[now < 0])
        table[removed] = NONE
        notes["splits"] = dict(notes.get("splits", ()))
        return cls(table, len(removed), **notes)

    @property
    def clusters(self) -> NDArray[np.int32]:
        return self.table[:, 0]

    @property
    def pins(self) -> NDArray[np.int32]:
        return self.table[:, 1]

    @property
    def roles(self) -> NDArray[np.int32]:
        return self.table[:, 2]

    def own_subjects(self, snapshot: Snapshot) -> NDArray[np.int32]:
        """Each row's subject number, unless it has that only from the rest of its cluster."""
        subjects = snapshot.subject_numbers().copy()
        inferred, named = (
            np.flatnonzero(self.roles == role) for role in (Role.INFERRED, Role.NAMED)
        )
        mine, theirs = (
            self.clusters[rows].astype(np.int64) << 32 | subjects[rows].view(np.uint32)
            for rows in (inferred, named)
        )
        subjects[inferred[np.isin(mine, theirs)]] = NO_SUBJECT
        return subjects

    def pin(self, rows: Rows) -> list[int]:
        """Tie the faces together, and return their splits, to which more may be added."""
        earlier = np.unique(self.pins[rows]).tolist()
        inherited = {split for pin in earlier for split in self.splits.get(pin, ())}
        self.pins[rows] = self.next_pin
        splits = self.splits[self.next_pin] = sorted(inherited)
        self.next_pin += 1
        return splits

    def put(self, store: Store, txn: lmdb.Transaction) -> None:
        in_use = np.unique(self.pins[self.pins != NONE]).tolist()
        notes = {
            "rows": len(self.table),
            "removed": self.removed,
            "next_cluster": self.next_cluster,
            "next_pin": self.next_pin,
            "splits": [(pin, self.splits[pin]) for pin in in_use if self.splits.get(pin)],
            "rescored": self.rescored,
        }
        # Removed rows keep their entries, for the snapshots in which they are still live.
        rows = (store.fact(txn, "clusters") or {"rows": 0})["rows"]
        before = _read(store, txn, rows, len(self.table))
        store.clusters.write(txn, np.where(self.table[:, :1] == NONE, before, self.table))
        store.put_fact(txn, "clusters", notes)

    def carry_over(self, new: Store, txn: lmdb.Transaction, rows: Rows) -> None:
        """Into a new store that has just those rows, and no removals."""
        if self.next_cluster:
            replace(self, table=self.table[rows], removed=0).put(new, txn)


def follow(snapshot: Snapshot, rows: Rows) -> Rows:
    """Where each face is now, or -1. One that was stored again, little changed, is the same."""
    now = rows.copy()
    moved = np.flatnonzero(~marked(snapshot.moment.live, rows))
    for start in range(0, len(moved), _ROWS_AT_ONCE):
        places = moved[start : start + _ROWS_AT_ONCE]
        with snapshot.store.reading() as txn:
            ids = snapshot.store.ids.take_packed(txn, rows[places])
        now[places] = snapshot.find(ids)
        places = places[now[places] >= 0]
        differing = snapshot.codes_at(rows[places]) ^ snapshot.codes_at(now[places])
        changed = np.bitwise_count(differing).mean(axis=1) > 8 * _SAME_FACE
        now[places[changed]] = -1
    return now


def _pass_to_copies(snapshot: Snapshot, table: NDArray[np.int32], lost: Rows) -> None:
    """A photo that was moved gives the same code under a new id, before or after the old one goes.

    So a new face takes the entry of such a `lost` one, or of a live one that a user decided on.
    """
    live, subjects = snapshot.live_flags(), snapshot.subject_numbers()
    decided = np.flatnonzero(live & ((table[:, 1] != NONE) | (table[:, 2] != Role.GIVEN)))
    if not (len(lost) or len(decided)):
        return
    new = np.flatnonzero(live & (table[:, 0] == NONE))
    donors = np.append(decided[np.isin(subjects[decided], subjects[new])], lost)
    if not (len(new) and len(donors)):
        return
    whole = f"V{snapshot.store.settings.bits // 8}"
    codes, firsts = np.unique(snapshot.codes_at(donors).view(whole)[:, 0], return_index=True)
    for start in range(0, len(new), _ROWS_AT_ONCE):
        heirs = new[start : start + _ROWS_AT_ONCE]
        theirs = snapshot.codes_at(heirs).view(whole)[:, 0]
        places = codes.searchsorted(theirs) % len(codes)
        found = donors[firsts[places]]
        same = (codes[places] == theirs) & (~live[found] | (subjects[found] == subjects[heirs]))
        table[heirs[same]] = table[found[same]]


def _read(store: Store, txn: lmdb.Transaction, stored: int, rows: int) -> NDArray[np.int32]:
    table = np.full((rows, 3), NONE, np.int32)
    table[:stored] = store.clusters.read(txn, stored)[:rows]
    return table
