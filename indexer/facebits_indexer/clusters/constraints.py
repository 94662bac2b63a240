"""What is known of some faces before their codes are looked at: who must, and must not, meet."""

import json
from typing import NamedTuple, Self

import numpy as np

from facebits_core.arrays import Rows
from facebits_indexer import texts
from facebits_indexer.clusters.bars import Bars
from facebits_indexer.clusters.membership import NONE, Membership
from facebits_indexer.clusters.numbering import commonest
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT

_ROWS_AT_ONCE = 1 << 16


class Constraints(NamedTuple):
    ties: Rows  # each face's first group, numbered from 0 with no gap
    bars: Bars  # by face

    @classmethod
    def none(cls, faces: int) -> Self:
        return cls(np.arange(faces), Bars.none(faces))

    @classmethod
    def of_users(cls, snapshot: Snapshot, membership: Membership, rows: Rows) -> Self:
        """From subjects, merges and splits. A subject that was given later overrules a pin."""
        subjects = membership.own_subjects(snapshot)[rows].astype(np.int64)
        pins = membership.pins[rows].astype(np.int64)
        named, pinned = subjects != NO_SUBJECT, pins != NONE
        by_pin = commonest(pins[named & pinned], subjects[named & pinned], membership.next_pin)
        subjects[pinned & ~named] = by_pin[pins[pinned & ~named]]

        names = snapshot.moment.counts.subject_names
        alone = names + membership.next_pin + np.arange(len(rows))
        keys = np.select([subjects != NO_SUBJECT, pinned], [subjects, names + pins], alone)
        ties = np.unique_inverse(keys).inverse_indices

        # One face of each tie stands for all that have its pin.
        places = np.flatnonzero(pinned)
        places = places[np.unique(ties[places] << 32 | pins[places], return_index=True)[1]]
        held = [
            (place, split)
            for place, pin in zip(places.tolist(), pins[places].tolist(), strict=True)
            for split in membership.splits.get(pin, ())
        ]
        holders, splits = np.array(held, np.int64).reshape(-1, 2).T
        return cls(ties, Bars.none(len(rows)).with_sides(subjects).with_tokens(holders, splits))

    def with_photos(self, snapshot: Snapshot, rows: Rows) -> Self:
        """Two faces of one photo are two people."""
        photos = _photo_numbers(snapshot, rows)
        shared = np.flatnonzero((photos >= 0) & (np.bincount(photos + 1)[photos + 1] > 1))
        return self._replace(bars=self.bars.with_tokens(shared, photos[shared]))

    def take(self, faces: Rows) -> Self:
        """For some of the faces, in rising order, which must be whole ties."""
        return type(self)(
            np.unique_inverse(self.ties[faces]).inverse_indices, self.bars.take(faces)
        )

    def settle(self, clusters: Rows) -> Rows:
        """Each face's group, which is as much of its cluster as is allowed. -1 is no cluster."""
        faces = np.flatnonzero(clusters != NONE)
        ties = self.ties[faces]
        dense = np.unique_inverse(clusters[faces]).inverse_indices
        largest = commonest(dense, ties, dense.max(initial=-1) + 1)
        return self.bars.merged(self.ties).join(largest[dense], ties)[self.ties]

    def keeping(self, clusters: Rows) -> Self:
        """The clusters may gain faces, but neither lose any nor merge."""
        ties = self.settle(clusters)
        return type(self)(ties, self.bars.with_sides(np.where(clusters == NONE, -1, ties)))


def _photo_numbers(snapshot: Snapshot, rows: Rows) -> Rows:
    """-1 for a face with no origin, and for one that is an earlier face under another id."""
    numbers, known = np.full(len(rows), -1), dict[tuple[str, str], int]()
    spots = np.zeros(len(rows), np.int64)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        with snapshot.store.reading() as txn:
            packed = snapshot.store.origins.take_packed(txn, rows[start : start + _ROWS_AT_ONCE])
        places = start + np.flatnonzero(np.diff(texts.boundaries(packed)) > 1)
        if len(places):
            stored = list(filter(None, texts.unpack(packed)))
            origins = json.loads(f"[{','.join(stored)}]")
            numbers[places] = [known.setdefault((each[0], each[1]), len(known)) for each in origins]
            spots[places] = list(map(hash, stored))
    placed = np.flatnonzero(numbers >= 0)
    numbers[np.delete(placed, np.unique(spots[placed], return_index=True)[1])] = -1
    return numbers
