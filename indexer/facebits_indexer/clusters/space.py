"""Turning codes into the points that are clustered."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from facebits_core.arrays import Codes, Embeddings, Rows
from facebits_embedder.calibration import Strangers
from facebits_embedder.embedder import Embedder
from facebits_indexer.clusters.means import Floats, Means

Decode: TypeAlias = Callable[[Codes], Embeddings]

_MAX_RAW = 1024  # faces; more are projected
_MIN_AXES, _MAX_AXES = 128, 512
_SAMPLE_BITS = 1 << 24
_ITERATIONS = 3
_TELLING_ROWS = 256  # no two bits are the same in so many codes


class Space(NamedTuple):
    faces: Means
    strangers: Strangers  # what the embedder expects of their angles
    raw: bool  # the points are the codes' bits, so a dot product is 1 - 2 * angle / pi

    @classmethod
    def of(
        cls, codes: Codes, rows: Rows, embedder: Embedder, decode: Decode | None, threads: int
    ) -> Self:
        """For those rows of the codes, which must come in no meaningful order."""
        calibration = embedder.calibration
        if decode is None:
            faces = keyless_points(codes, rows, embedder.dimensions, threads)
            raw = faces.points.shape[1] == embedder.bits
            return cls(faces, calibration.hamming if raw else calibration.rescored, raw)
        width = decode(codes[:1]).shape[1]
        faces = Means.of_each(len(rows), width, lambda piece: decode(codes[rows[piece]]), threads)
        return cls(faces, calibration.rescored, False)

    def as_cosines(self, dots: Floats) -> Floats:
        return np.sin(dots * np.float32(np.pi / 2)) if self.raw else dots


def keyless_points(codes: Codes, rows: Rows, dimensions: int, threads: int) -> Means:
    """From the bits alone, which are first put in an order that no key changes."""
    first, bits = codes[rows[0]], 8 * codes.shape[1]
    telling = np.unpackbits(codes[rows[:_TELLING_ROWS]] ^ first, axis=1)
    columns = np.lexsort(np.packbits(telling, axis=0))

    def signs(piece: slice) -> Embeddings:
        ones = np.unpackbits(codes[rows[piece]] ^ first, axis=1)
        return np.subtract(ones.take(columns, axis=1), 0.5, dtype=np.float32)

    width = int(np.clip(dimensions, _MIN_AXES, _MAX_AXES))
    if len(rows) <= _MAX_RAW or bits <= width:
        return Means.of_each(len(rows), bits, signs, threads)
    axes = _widest_axes(signs(slice(max(_SAMPLE_BITS // bits, 4 * width))), width)
    return Means.of_each(len(rows), width, lambda piece: signs(piece) @ axes, threads)


def _widest_axes(sample: Embeddings, count: int) -> Embeddings:
    """Many bits stand for few floats, so these axes keep the faces and drop the bits' noise."""
    axes = sample[:count].T
    for _ in range(_ITERATIONS):
        axes = np.linalg.qr(sample.T @ (sample @ axes)).Q
    return axes
