"""Checking a source against a gallery, and adding the faces that `embed` saved of photos."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from facebits_core.arrays import Embeddings
from facebits_core.errors import InputError
from facebits_core.results import Origin
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.batches import Batch, Source, stamp_of
from facebits_indexer.ingest.photo_ids import Change, Sighting, recognise, store, stored_faces
from facebits_indexer.ingest.tally import Tally
from facebits_indexer.ledger.naming import photo_key, split_id


class _Row(NamedTuple):
    id: str
    embedding: Embeddings
    origin: Origin
    subject: str | None
    metadata: dict[str, Any] | None


def require_compatible(source: Source, gallery: Gallery, *, vouched: bool = False) -> None:
    """Refuse what another model made. `vouched`: the user named the gallery's embedder for it."""
    embedder, name = gallery.embedder, f'gallery "{gallery.path}"'
    made_for = embedder.model or "an unnamed model"
    if stamp := stamp_of(source):
        stamp.require_same(source.name, gallery)
    if source.holds_codes:
        if 8 * source.columns != embedder.bits:
            raise InputError(
                f"{source.name}: codes have {8 * source.columns:,} bits, but {name} holds codes "
                f"of {embedder.bits:,}."
            )
    elif source.columns != embedder.dimensions:
        raise InputError(
            f"{source.name}: embeddings have {source.columns:,} columns, but {name} was made for "
            f"{embedder.dimensions:,} ({made_for}). They need a gallery of their own."
        )
    if source.model not in (None, embedder.model) and (embedder.model or not vouched):
        raise InputError(
            f"{source.name}: its faces come from {source.model}, but {name} was made for "
            f"{made_for}. They need a gallery of their own."
        )
    if not (source.holds_codes or source.model or vouched or gallery.info().takes_embeddings):
        raise InputError(
            f"{source.name} does not say which face model made it, and width cannot tell. If it "
            f'was {made_for}, as for {name}, save it with np.savez(..., model="{made_for}"), '
            "or in a table with a column face_model."
        )


def add_photo_rows(gallery: Gallery, batches: Iterable[Batch], tally: Tally) -> None:
    """Rows with embeddings and origins. Those of one photo take the place of its stored faces."""
    model, seen = gallery.embedder.model, set[int]()
    for photos in _by_photo(batches):
        stored = stored_faces(gallery, photos.keys() - seen)  # the others' are from this file
        seen.update(photos)
        changes = []
        for key, rows in photos.items():
            source, path, _ = rows[0].origin
            earlier, faces = stored.get(key, []), []
            matches = recognise(gallery, np.array([row.embedding for row in rows]), earlier)
            for row, match in zip(rows, matches, strict=True):
                _, number = split_id(row.id, *row.origin[:2]) or ("", 1)
                face = Sighting.of(row.embedding, row.origin.box, number, match)
                face.subject = row.subject or face.subject
                face.metadata = (face.metadata or {}) | (row.metadata or {})
                faces.append(face)
            chosen = None if split_id(rows[0].id, source, path) else rows[0].id
            changes.append(Change(source, path, faces, earlier, chosen))
        store(gallery, model, changes, tally)


def _by_photo(batches: Iterable[Batch]) -> Iterator[dict[int, list[_Row]]]:
    """A batch's last photo waits for the next batch, which may hold more of its faces."""
    waiting: list[_Row] = []
    for batch in batches:
        photos: dict[int, list[_Row]] = {}
        blank = [None] * len(batch.ids)
        labels = batch.origins or [], batch.subjects or blank, batch.metadata or blank
        for row in chain(waiting, map(_Row, batch.ids, batch.values, *labels)):
            photos.setdefault(photo_key(*row.origin[:2], row.id), []).append(row)
        waiting = photos.popitem()[1] if photos else []
        yield photos
    for row in waiting[:1]:
        yield {photo_key(*row.origin[:2], row.id): waiting}
