"""The binariser that `facebits train` makes of an auto-encoder. It needs no torch."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Embeddings
from facebits_embedder.frame import Floats, onto_sphere, unit_rows

# The encoder multiplies whole numbers, in vectors whose lengths multiply to under 2**24. Every
# partial sum is then exact in float32, so a code depends neither on its batch nor on the BLAS.
_ROW_LENGTH = 2**11
_VECTOR_LENGTH = 2**12
_BIAS_INPUT = 0.125  # the constant that a bias weighs; small, so that it drowns no offset
_FLOATS_AT_ONCE = 1 << 18  # 1 MiB, which stays in cache


class Trained:
    """A linear encoder and decoder. Both work on an *offset*: a unit embedding less the mean."""

    kind: ClassVar[str] = "auto-encoder"

    def __init__(
        self, mean: Floats, transform: Floats, encoder: NDArray[np.int16], decoder: Floats
    ) -> None:
        self.mean = mean  # [dimensions]
        self.transform = transform  # [dimensions, dimensions], from offsets to the scoring space
        self.encoder = encoder  # [dimensions + 1, bits], from offsets; the last row is the bias
        self.decoder = decoder  # [bits + 1, dimensions], from bits as ±1/2 to the scoring space
        self.dimensions: int = len(mean)
        self.bits: int = encoder.shape[1]
        self._step = max(16, _FLOATS_AT_ONCE // max(encoder.shape))

    @classmethod
    def rounded(
        cls, mean: Floats, transform: Floats, weights: Floats, biases: Floats, decoder: Floats
    ) -> Self:
        """A bit is 1 where offset @ weights + biases is above zero."""
        rows = unit_rows(np.vstack([weights, biases / _BIAS_INPUT]).T) * _ROW_LENGTH
        return cls(mean, transform, np.rint(rows.T).astype(np.int16, order="C"), decoder)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]]) -> Self:
        floats = mean, transform, decoder = [tensors[n] for n in ("mean", "transform", "decoder")]
        encoder = tensors["encoder"]
        if (
            any(each.dtype != np.float32 or not np.isfinite(each).all() for each in floats)
            or (mean.ndim, encoder.ndim, encoder.dtype.name) != (1, 2, "int16")
            or not mean.size
            or transform.shape != 2 * mean.shape
            or (len(encoder), decoder.shape) != (len(mean) + 1, (encoder.shape[1] + 1, len(mean)))
        ):
            raise ValueError("its weights make no auto-encoder")
        return cls(mean, transform, encoder, decoder)

    def tensors(self) -> dict[str, NDArray[Any]]:
        names = ("mean", "transform", "encoder", "decoder")
        return {name: np.ascontiguousarray(getattr(self, name)) for name in names}

    def encode(self, embeddings: Embeddings) -> Codes:
        codes = np.empty((len(embeddings), self.bits // 8), np.uint8)
        for start in range(0, len(embeddings), self._step):
            piece = slice(start, start + self._step)
            offsets = unit_rows(embeddings[piece]) - self.mean
            inputs = unit_rows(np.insert(offsets, self.dimensions, _BIAS_INPUT, axis=1))
            codes[piece] = np.packbits(np.rint(inputs * _VECTOR_LENGTH) @ self._weights > 0, axis=1)
        return codes

    def decode(self, codes: Codes) -> Embeddings:
        return onto_sphere(self.mean, unit_rows(self.reconstruct(codes) @ self._inverse))

    def project(self, embeddings: Embeddings) -> Embeddings:
        return unit_rows((unit_rows(embeddings) - self.mean) @ self.transform)

    def reconstruct(self, codes: Codes) -> Embeddings:
        points = np.empty((len(codes), self.dimensions), np.float32)
        for start in range(0, len(codes), self._step):
            piece = slice(start, start + self._step)
            halves = np.unpackbits(codes[piece], axis=1) - np.float32(0.5)
            points[piece] = unit_rows(halves @ self.decoder[:-1] + self.decoder[-1])
        return points

    @cached_property
    def _weights(self) -> Floats:
        return self.encoder.astype(np.float32)

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.pinv(self.transform).astype(np.float32)
