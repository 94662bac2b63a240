"""Changing a gallery. The caller holds the gallery's lock and took the snapshot under it."""

import json
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core import inputs
from facebits_core.arrays import Codes, Rows
from facebits_core.errors import InputError
from facebits_core.keys import KeyLabel
from facebits_core.results import Added, Origin
from facebits_core.shuffles import Shuffle
from facebits_indexer import texts
from facebits_indexer.clusters.membership import carry_over
from facebits_indexer.shuffling import shuffled
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.columns import WINDOW
from facebits_indexer.store.environment import NO_SUBJECT, Batch, Settings, Store
from facebits_indexer.store.folder import Folder

_ROWS_A_COPY = 16 * WINDOW
_NO_ROWS = np.zeros(0, np.int64)


class Labels(NamedTuple):
    """All that an `add` says of its faces besides their codes, checked."""

    ids: list[str]
    subjects: list[str | None] | None
    metadata: texts.Texts
    origins: texts.Texts


def check_labels(
    ids: inputs.Names,
    subjects: inputs.Subjects | None,
    metadata: inputs.Metadata | None,
    origins: Iterable[Origin | None] | None,
) -> Labels:
    ids = inputs.as_paired_names(ids, "ids")
    if len(set(ids)) < len(ids):
        [(repeated, _)] = Counter(ids).most_common(1)
        raise InputError(f"The id {repeated!r} is given more than once. Each face needs its own.")
    blank = np.zeros(len(ids), np.uint8)
    return Labels(
        ids,
        None if subjects is None else inputs.as_subjects(subjects, len(ids)),
        blank if metadata is None else texts.pack(inputs.as_metadata(metadata, len(ids))),
        blank if origins is None else _pack_origins(inputs.as_origins(origins, len(ids))),
    )


def add(snapshot: Snapshot, labels: Labels, codes: Callable[[], Codes]) -> Added:
    """`codes` is called last, so that another thread may protect them meanwhile."""
    ids = texts.pack(labels.ids)
    earlier = snapshot.find(ids)
    replaced = earlier[earlier >= 0]
    numbers, new_names = number_subjects(snapshot, labels.subjects, len(labels.ids))
    if labels.ids:
        batch = Batch(ids, codes(), numbers, new_names, labels.metadata, labels.origins)
        snapshot.store.append(batch, replaced)
    return Added(len(labels.ids) - len(replaced), len(replaced))


def remove(snapshot: Snapshot, rows: Rows) -> int:
    """Rows may repeat, and -1 stands for none."""
    rows = np.unique(rows[rows >= 0])
    if len(rows):
        snapshot.store.append(None, rows)
    return len(rows)


def relabel(snapshot: Snapshot, rows: Rows, subject: str) -> int:
    """Replace the faces by copies that have that subject."""
    if len(rows):
        number, new_names = number_subjects(snapshot, [subject], 1)
        batch = copies(snapshot.store, rows, number.repeat(len(rows)), new_names)
        snapshot.store.append(batch, rows)
    return len(rows)


def purge(folder: Folder, snapshot: Snapshot) -> None:
    _rewrite(folder, snapshot, snapshot.store.settings, None)


def rotate(folder: Folder, snapshot: Snapshot, shuffle: Shuffle, key: KeyLabel | None) -> None:
    _rewrite(folder, snapshot, snapshot.store.settings.under(key), shuffle)


def _rewrite(
    folder: Folder, snapshot: Snapshot, settings: Settings, shuffle: Shuffle | None
) -> None:
    """Copy the live faces, and nothing else, into a new generation, and swap it in."""
    old = snapshot.store
    renumbered = np.full(snapshot.moment.counts.subject_names + 1, NO_SUBJECT, np.int32)
    names = 0
    with (
        folder.next_generation() as path,
        closing(Store(path, (settings, old.embedder_bytes()))) as new,
    ):
        for rows in snapshot.live_rows_by(_ROWS_A_COPY):
            numbers = snapshot.subject_numbers()[rows]  # NO_SUBJECT indexes the spare last place
            unseen = (renumbered[numbers] == NO_SUBJECT) & (numbers != NO_SUBJECT)
            first_seen: Rows = np.unique(numbers[unseen]).astype(np.int64)
            renumbered[first_seen] = np.arange(names, names + len(first_seen))
            names += len(first_seen)
            with old.reading() as txn:
                new_names = old.subject_names.take(txn, first_seen)
            batch = copies(old, rows, renumbered[numbers], new_names)
            if shuffle is not None:
                batch = batch._replace(codes=shuffled(batch.codes, shuffle))
            new.append(batch, _NO_ROWS)
        with new.writing() as txn:
            new.put_fact(txn, "indexes", snapshot.moment.indexes)
            carry_over(snapshot, new, txn, snapshot.live_rows())


def copies(store: Store, rows: Rows, numbers: NDArray[np.int32], new_names: list[str]) -> Batch:
    with store.reading() as txn:
        ids, metadata, origins = (
            column.take_packed(txn, rows) for column in (store.ids, store.metadata, store.origins)
        )
        return Batch(ids, store.codes.take(txn, rows), numbers, new_names, metadata, origins)


def number_subjects(
    snapshot: Snapshot, subjects: list[str | None] | None, faces: int
) -> tuple[NDArray[np.int32], list[str]]:
    """Each face's subject number, and the names that the store does not have yet."""
    if subjects is None:
        return np.full(faces, NO_SUBJECT, np.int32), []
    places: dict[str | None, int] = {None: 0}
    place_of_face = [places.setdefault(name, len(places)) for name in subjects]
    names = [name for name in places if name is not None]
    numbers = snapshot.find_subjects(names)
    new = np.flatnonzero(numbers < 0)
    numbers[new] = snapshot.moment.counts.subject_names + np.arange(len(new))
    by_place = np.concatenate([[NO_SUBJECT], numbers]).astype(np.int32)
    return by_place[place_of_face], [names[place] for place in new.tolist()]


def _pack_origins(origins: list[Origin | None]) -> texts.Texts:
    # JSON's escapes also carry a file name that is not valid Unicode.
    return texts.pack("" if origin is None else json.dumps(origin) for origin in origins)
