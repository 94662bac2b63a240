"""Adding a source's batches to a gallery, each as one commit."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from facebits_core.errors import InputError
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.batches import Batch, Source
from facebits_indexer.ingest.photo_ids import PhotoIds

_COMPARED_ROWS = 64


@dataclass(slots=True)
class Tally:
    """What has been committed so far; it stays true if the run breaks off."""

    new: int = 0
    replaced: int = 0
    removed: int = 0  # faces that a photo indexed again no longer gives
    lengthened: int = 0  # ids that got their source in front
    unlabelled: int = 0  # photos' faces that had a subject, and were replaced by ones without


def require_compatible(source: Source, gallery: Gallery, *, vouched: bool = False) -> None:
    """Refuse what another model made. `vouched`: the user named the gallery's embedder for it."""
    embedder, name = gallery.embedder, f'gallery "{gallery.path}"'
    made_for = embedder.model or "an unnamed model"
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
            f'was {made_for}, as for {name}, save it with np.savez(..., model="{made_for}").'
        )


def add_batches(gallery: Gallery, source: Source, batches: Iterable[Batch], tally: Tally) -> None:
    photo_ids = PhotoIds(gallery)
    for batch in batches:
        if not batch.ids:
            continue
        if source.numbered and not tally.new + tally.replaced:
            _require_same_file(gallery, source, batch)
        ids = photo_ids.settle(batch.ids, batch.origins) if batch.origins else batch.ids
        unlabelled = _losing_subjects(gallery, ids, batch.subjects) if batch.origins else 0
        added = gallery.add(
            ids,
            codes=batch.codes(gallery.embedder),
            subjects=batch.subjects,
            origins=batch.origins,
        )
        tally.new += added.new
        tally.replaced += added.replaced
        tally.unlabelled += unlabelled
        tally.lengthened = photo_ids.lengthened
    if left_over := photo_ids.left_over():
        tally.removed = gallery.remove(left_over)


def _losing_subjects(gallery: Gallery, ids: list[str], subjects: list[str | None] | None) -> int:
    bare = [name for row, name in enumerate(ids) if not (subjects and subjects[row])]
    stored = gallery.faces([name for name in bare if name in gallery])
    return sum(face.subject is not None for face in stored)


def _require_same_file(gallery: Gallery, source: Source, first: Batch) -> None:
    """Two files called faces.npy number their rows alike, and one must not replace the other."""
    sample = range(0, len(first.ids), 1 + len(first.ids) // _COMPARED_ROWS)
    rows = [row for row in sample if first.ids[row] in gallery]
    if not rows:
        return
    stored = gallery.codes([first.ids[row] for row in rows])
    distances = np.bitwise_count(stored ^ first.codes(gallery.embedder)[rows]).sum(axis=1)
    if distances.max() > gallery.embedder.bits // 16:  # rounding alone flips a bit or two
        raise InputError(
            f'{source.name} has no ids, and gallery "{gallery.path}" holds other faces from a file '
            "of that name. Rename the file, or save it as .npz with an array of ids."
        )
