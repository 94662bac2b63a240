"""Adding the rows of a file to a gallery, a commit a batch, leaving alone what it holds already."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from facebits_core.arrays import Codes, Rows
from facebits_core.errors import InputError
from facebits_core.filters import Filter
from facebits_embedder.parallel import map_ahead
from facebits_indexer.gallery import Gallery
from facebits_indexer.ids import as_ids
from facebits_indexer.ingest.array_files import ArraySource
from facebits_indexer.ingest.batches import Batch, as_argument
from facebits_indexer.ingest.tally import Tally


def add_rows(gallery: Gallery, source: ArraySource, batches: Iterable[Batch], tally: Tally) -> None:
    """So a run that broke off carries on, and one that did not adds nothing when repeated."""
    embedder, was_empty, stored = gallery.embedder, not len(gallery), 0
    generation = gallery._handle.generation().store.folder if isinstance(gallery, Gallery) else None

    def encoded(batch: Batch) -> Batch:
        return replace(batch, values=batch.codes(embedder))

    filled = (batch for batch in batches if batch.ids)
    for whole in filled if source.holds_codes else map_ahead(encoded, filled, source.threads, 1):
        batch = whole if was_empty else _news(gallery, source, whole)
        tally.unchanged += len(whole.ids) - len(batch.ids)
        if not batch.ids:
            continue
        faces = as_argument(source, batch.values) if source.holds_codes else {"codes": batch.values}
        ids = as_ids(batch.ids)
        # A source gives an id once, so while all rows are this run's, none need be looked up.
        ids.absent_from, stored = (generation, stored), stored + len(ids)
        added = gallery.add(
            ids,
            subjects=batch.subjects,
            metadata=batch.metadata,
            origins=batch.origins,
            **faces,
        )
        tally.new += added.new
        tally.replaced += added.replaced


def _news(gallery: Gallery, source: ArraySource, batch: Batch) -> Batch:
    """The rows that change something. A face with the same code keeps what its row leaves empty."""
    held, stored = _held(gallery, batch.ids, bool(source.stamp and source.stamp.key))
    if not len(held):
        return batch
    differences: Codes = stored ^ batch.values[held].view(np.uint8)
    differs = differences.any(axis=1)
    if source.numbered:
        _require_same_file(gallery, source, differences[differs])
    same, changed = held[~differs], np.ones(len(batch.ids), bool)
    changed[same] = False
    if batch.subjects or batch.metadata or batch.origins:
        batch, relabelled = _merged(gallery, batch, same)
        changed[relabelled] = True
    return batch.take(np.flatnonzero(changed))


def _merged(gallery: Gallery, batch: Batch, rows: Rows) -> tuple[Batch, list[int]]:
    """The batch with its gaps filled from these stored faces, and the rows that still differ."""
    subjects, metadata, origins = columns = [
        list[Any](column or [None] * len(batch.ids))
        for column in (batch.subjects, batch.metadata, batch.origins)
    ]
    relabelled, ids = [], list(batch.ids)
    faces = gallery.faces([ids[row] for row in rows.tolist()])
    for row, face in zip(rows.tolist(), faces, strict=True):
        stored = face.subject, face.metadata or None, face.origin
        merged = subjects[row] or stored[0], metadata[row] or stored[1], origins[row] or stored[2]
        if merged != stored:
            relabelled.append(row)
            for column, cell in zip(columns, merged, strict=True):
                column[row] = cell
    return replace(batch, subjects=subjects, metadata=metadata, origins=origins), relabelled


def _held(gallery: Gallery, ids: Sequence[str], protected: bool) -> tuple[Rows, Codes]:
    """Which of the ids the gallery has, and their codes."""
    if not isinstance(gallery, Gallery):  # it is on a server
        known = set(gallery.ids(among=Filter(ids=ids)))
        fetch = gallery.protected_codes if protected else gallery.codes
        return np.flatnonzero([id_ in known for id_ in ids]), fetch([i for i in ids if i in known])
    snapshot = gallery._handle.snapshot()
    rows = snapshot.find(as_ids(ids).packed)
    held = np.flatnonzero(rows >= 0)
    codes = snapshot.codes_once(rows[held])
    keyring = gallery._handle.keyring
    return held, codes if protected else keyring.unprotect(snapshot.generation, codes)


def _require_same_file(gallery: Gallery, source: ArraySource, differences: Codes) -> None:
    """Two files called faces.npy number their rows alike, and one must not replace the other."""
    distances = np.bitwise_count(differences).sum(axis=1)
    if (distances > gallery.embedder.bits // 16).any():  # rounding alone flips a bit or two
        raise InputError(
            f'{source.name} has no ids, and gallery "{gallery.path}" holds other faces from a file '
            "of that name. Rename the file, or give its rows ids."
        )
