"""Enrolling a source's batches, all as one commit."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from facebits_core.inputs import check_name
from facebits_core.results import Added
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.adding import require_compatible
from facebits_indexer.ingest.batches import Batch, Source, as_argument
from facebits_indexer.ingest.photo_ids import PhotoIds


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
    origins = [origin for batch in batches for origin in batch.origins or ()]
    if subject is not None:
        check_name(subject, "The subject")
        subjects = [subject] * len(ids)
        if origins or source.numbered:  # a camera may save everybody's photo under one name
            ids = [f"{subject}/{id_}" for id_ in ids]
    values: NDArray[Any] = np.concatenate([batch.values for batch in batches])
    return gallery.enrol(
        PhotoIds(gallery).settle(ids, origins) if origins else ids,
        subjects=subjects,
        origins=origins or None,
        **as_argument(source, values),
        **demand,
    )
