"""The frame binariser: which side of each of many hyperplanes a centred embedding lies on."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Embeddings

# Both factors of a projection are whole numbers whose norms multiply to under 2**24. Every partial
# sum is then exact in float32, so a code depends neither on its batch nor on the BLAS.
_ROW_NORM = 2**11
_VECTOR_NORM = 2**12
_FLOATS_AT_ONCE = 1 << 18  # 1 MiB, which stays in cache


def unit_rows(vectors: Embeddings) -> Embeddings:
    """Each row at length 1; a zero row stays zero."""
    # A plain sum adds in one fixed order, which einsum and BLAS do not promise.
    norms = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    unit: Embeddings = vectors / np.maximum(norms, np.finfo(np.float32).tiny)
    return unit


class Frame:
    """Signs under stacked random orthogonal matrices. Any prefix of a frame is a frame."""

    kind: ClassVar[str] = "frame"

    def __init__(self, mean: NDArray[np.float32], rows: NDArray[np.int8]) -> None:
        self.mean = mean  # [dimensions], of unit embeddings
        self.rows = rows  # [bits, dimensions]
        self.bits: int = rows.shape[0]
        self.dimensions: int = rows.shape[1]
        self._step = max(16, _FLOATS_AT_ONCE // max(rows.shape))

    @classmethod
    def draw(cls, mean: NDArray[np.float32], bits: int, seed: int) -> Self:
        random = np.random.default_rng(seed)
        block = min(bits, len(mean))
        gaussian = random.standard_normal((-(-bits // block), len(mean), block))
        rows = np.linalg.qr(gaussian).Q.transpose(0, 2, 1).reshape(-1, len(mean))[:bits]
        scale = min(127 / np.abs(rows).max(), _ROW_NORM)
        return cls(mean, np.rint(rows * scale).astype(np.int8, order="C"))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]]) -> Self:
        mean, rows = tensors["mean"], tensors["rows"]
        if (
            (mean.dtype.name, mean.ndim, rows.dtype.name) != ("float32", 1, "int8")
            or rows.shape[1:] != mean.shape
            or not rows.size
            or not np.linalg.norm(mean) <= 1
        ):
            raise ValueError("its mean and rows make no frame")
        return cls(mean, rows)

    def tensors(self) -> dict[str, NDArray[Any]]:
        return {"mean": self.mean, "rows": self.rows}

    def encode(self, embeddings: Embeddings) -> Codes:
        codes = np.empty((len(embeddings), self.bits // 8), np.uint8)
        for start in range(0, len(embeddings), self._step):
            piece = slice(start, start + self._step)
            centred = self.project(embeddings[piece])
            codes[piece] = np.packbits(np.rint(centred * _VECTOR_NORM) @ self._encoder > 0, axis=1)
        return codes

    def decode(self, codes: Codes) -> Embeddings:
        # A code keeps no length: go from the mean along its direction, to the unit sphere.
        directions = self.reconstruct(codes)
        along = directions @ self.mean
        lengths = np.sqrt(np.maximum(along**2 + 1 - self.mean @ self.mean, 0)) - along
        embeddings: Embeddings = self.mean + lengths[:, None] * directions
        return embeddings

    def project(self, embeddings: Embeddings) -> Embeddings:
        return unit_rows(unit_rows(embeddings) - self.mean)

    def reconstruct(self, codes: Codes) -> Embeddings:
        directions = np.empty((len(codes), self.dimensions), np.float32)
        for start in range(0, len(codes), self._step):
            piece = slice(start, start + self._step)
            signs = np.unpackbits(codes[piece], axis=1) - np.float32(0.5)
            directions[piece] = unit_rows(signs @ self._decoder)
        return directions

    @cached_property
    def _encoder(self) -> NDArray[np.float32]:
        return np.ascontiguousarray(self.rows.T, np.float32)

    @cached_property
    def _decoder(self) -> NDArray[np.float32]:
        return np.linalg.pinv(self._encoder).astype(np.float32)
