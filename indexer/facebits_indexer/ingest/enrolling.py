"""Enrolling a source's batches, all as one commit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facebits_core.inputs import check_name
from facebits_core.results import Added, Origin
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.adding import require_compatible
from facebits_indexer.ingest.batches import Batch, Source, as_argument, stamp_of
from facebits_indexer.ingest.photo_ids import known_ids
from facebits_indexer.ledger.naming import as_text, full_path


def enrol_batches(
    gallery: Gallery,
    source: Source,
    batches: list[Batch],
    subject: str | None,
    demand: dict[str, Any],
) -> Added:
    """A `subject` is given to every face."""
    require_compatible(source, gallery)
    ids = [id_ for batch in batches for id_ in batch.ids]
    subjects = [name for batch in batches for name in batch.subjects or [None] * len(batch.ids)]
    origins: list[Origin | None] = []
    for batch in batches:
        origins += batch.origins or [None for _ in batch.ids]
    photos = [] if stamp_of(source) else list(filter(None, origins))  # an export's ids are settled
    if subject is not None:
        check_name(subject, "The subject")
        subjects = [subject] * len(ids)
        if photos or source.numbered:  # a camera may save everybody's photo under one name
            ids = [f"{subject}/{id_}" for id_ in ids]
    values: NDArray[Any] = np.concatenate([batch.values for batch in batches])
    return gallery.enrol(
        _settled(gallery, ids, photos) if photos else ids,
        subjects=subjects,
        metadata=[each for batch in batches for each in batch.metadata or [None] * len(batch.ids)],
        origins=origins,
        **as_argument(source, values),
        **demand,
    )


def _settled(gallery: Gallery, ids: list[str], origins: list[Origin]) -> list[str]:
    """Put the source in front of each id that another photo's face has, or that has it already."""
    long_ids = [as_text(full_path(o.source, id_)) for id_, o in zip(ids, origins, strict=True)]
    stored = gallery.faces(list(known_ids(gallery, ids + long_ids)))
    photos = {face.id: face.origin and face.origin[:2] for face in stored}
    return [
        long if long in photos or photos.get(id_, origin[:2]) != origin[:2] else id_
        for id_, long, origin in zip(ids, long_ids, origins, strict=True)
    ]
