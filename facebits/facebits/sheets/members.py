"""A gallery's clusters with all that is shown of each face. Only public methods are used."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Flags, Rows
from facebits_core.errors import NotFoundError
from facebits_core.filters import Filter
from facebits_core.results import Clusters, Face, Origin

if TYPE_CHECKING:
    from facebits_indexer.gallery import Gallery

_FACES_AT_ONCE = 1 << 14
_DOUBTFUL = 0.6  # of the gallery's median fit


@dataclass(frozen=True, eq=False)
class Members:
    """Columns with a row a face, in order of cluster and then of id."""

    ids: list[str]
    clusters: Rows
    fits: NDArray[np.float32]
    doubtful: Flags
    subjects: list[str | None]
    origins: list[Origin | None]
    starts: Rows  # of each cluster's rows, and their end
    names: dict[int, str]

    @classmethod
    def of(cls, gallery: Gallery, clusters: Clusters) -> Self:
        ids, subjects, origins = [], [], []
        gc.disable()  # it would walk a million origins again and again, for half of the time
        try:
            for face in faces_of(gallery, clusters.ids):
                ids.append(face.id)
                subjects.append(face.subject)
                origins.append(face.origin)
        finally:
            gc.enable()
        labels, fits = clusters.labels, clusters.fits
        if len(ids) < len(clusters.ids):
            present = set(ids)
            kept = [name in present for name in clusters.ids]
            labels, fits = labels[kept], fits[kept]

        # Copies of one photo fit perfectly, which says nothing of what is usual.
        usual = fits[fits < 1]
        doubtful = fits < _DOUBTFUL * (np.median(usual) if len(usual) else 0)
        if clusters.names:
            names = map(clusters.names.get, labels.tolist())
            doubtful |= [own not in (None, name) for own, name in zip(subjects, names, strict=True)]

        order = np.array(sorted(range(len(ids)), key=ids.__getitem__), np.int64)
        order = order[np.argsort(labels[order], kind="stable")]
        rows = order.tolist()
        return cls(
            [ids[row] for row in rows],
            labels[order],
            fits[order],
            doubtful[order],
            [subjects[row] for row in rows],
            [origins[row] for row in rows],
            np.append(np.flatnonzero(np.diff(labels[order], prepend=-1)), len(order)),
            clusters.names,
        )

    @property
    def sizes(self) -> Rows:
        """Of each cluster."""
        return np.diff(self.starts)

    def by_cluster(self) -> Iterator[tuple[int, range]]:
        for start, end in pairwise(self.starts.tolist()):
            yield int(self.clusters[start]), range(start, end)


def faces_of(gallery: Gallery, ids: list[str]) -> Iterator[Face]:
    """In order, less any that another process has removed meanwhile."""
    for start in range(0, len(ids), _FACES_AT_ONCE):
        batch = ids[start : start + _FACES_AT_ONCE]
        try:
            yield from gallery.faces(batch)
        except NotFoundError:
            present = set(gallery.ids(among=Filter(ids=batch)))
            yield from gallery.faces([name for name in batch if name in present])
