"""Changing a gallery. The caller holds the gallery's lock and took the snapshot under it."""

import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core import inputs
from facebits_core.arrays import Codes, Rows
from facebits_core.errors import ExistsError
from facebits_core.results import Added, Origin
from facebits_indexer import texts
from facebits_indexer.allowance import claiming
from facebits_indexer.ids import Ids, as_ids
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT, Also, Batch, Store


class Labels(NamedTuple):
    """All that an `add` says of its faces besides their codes, checked."""

    ids: Ids
    subjects: list[str | None] | None
    metadata: texts.Texts
    origins: texts.Texts


class CheckedMetadata(NamedTuple):
    """What `as_metadata` made of each face's, for a caller that got it piece by piece."""

    packed: texts.Texts


def check_labels(
    ids: inputs.Names,
    subjects: inputs.Subjects | None,
    metadata: inputs.Metadata | None,
    origins: Iterable[Origin | None] | None,
) -> Labels:
    ids = as_ids(ids)
    blank = np.zeros(len(ids), np.uint8)
    return Labels(
        ids,
        None if subjects is None else inputs.as_subjects(subjects, len(ids)),
        blank if metadata is None else _pack_metadata(metadata, len(ids)),
        blank if origins is None else _pack_origins(inputs.as_origins(origins, len(ids))),
    )


def add(
    snapshot: Snapshot, labels: Labels, codes: Callable[[], Codes], replace: bool = True
) -> Added:
    """`codes` is called last, so that another thread may protect them meanwhile."""
    ids = labels.ids.packed
    all_new = not snapshot.rows or labels.ids.absent_from == (snapshot.store.folder, snapshot.rows)
    earlier = np.zeros(0, np.int64) if all_new else snapshot.find(ids)
    replaced = earlier[earlier >= 0]
    if len(replaced) and not replace:
        raise ExistsError(
            f'Gallery "{snapshot.name}" has a face with the id '
            f"{snapshot.ids_at(replaced[:1])[0]!r} already, so nothing was added."
        )
    numbers, new_names = number_subjects(snapshot, labels.subjects, len(labels.ids))
    if labels.ids:
        batch = Batch(ids, codes(), numbers, new_names, labels.metadata, labels.origins)
        _append(snapshot, batch, replaced)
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
        store_again(snapshot, rows, number.repeat(len(rows)), new_names)
    return len(rows)


def store_again(
    snapshot: Snapshot,
    rows: Rows,
    numbers: NDArray[np.int32],
    new_names: list[str],
    also: Also = None,
) -> None:
    """Replace the faces by copies with those subject numbers, and do `also`, in one transaction."""
    _append(snapshot, copies(snapshot.store, rows, numbers, new_names), rows, also)


def _append(snapshot: Snapshot, batch: Batch, replaced: Rows, also: Also = None) -> None:
    size = sum(
        part.nbytes if isinstance(part, np.ndarray) else len("".join(part)) for part in batch
    )
    with claiming(len(batch.codes) - len(replaced), size):
        snapshot.store.append(batch, replaced, also)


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


def _pack_metadata(metadata: inputs.Metadata | CheckedMetadata, faces: int) -> texts.Texts:
    if isinstance(metadata, CheckedMetadata):
        return metadata.packed
    return texts.pack(inputs.as_metadata(metadata, faces))


def _pack_origins(origins: list[Origin | None]) -> texts.Texts:
    # JSON's escapes also carry a file name that is not valid Unicode.
    return texts.pack("" if origin is None else json.dumps(origin) for origin in origins)
