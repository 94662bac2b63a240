"""The frame binariser: a code's bits are the signs with which fixed vectors add up to the face."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Embeddings
from facebits_embedder.schedule import BLOCK, gains_for, steps_for
from facebits_embedder.space import Space

Floats = NDArray[np.float32]

_FACES_AT_ONCE = 1024  # so that their points stay in cache
_FLOAT_TENSORS = ("mean", "axes", "scales", "steps")


def unit_rows(vectors: Embeddings) -> Embeddings:
    """Each row at length 1; a zero row stays zero."""
    # A plain sum adds in one fixed order, which einsum and BLAS do not promise.
    norms = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    unit: Embeddings = vectors / np.maximum(norms, np.finfo(np.float32).tiny)
    return unit


def onto_sphere(mean: Floats, directions: Embeddings) -> Embeddings:
    """A code keeps no length: go from the mean along its unit direction, to the unit sphere."""
    along = directions @ mean
    lengths = np.sqrt(np.maximum(along**2 + 1 - mean @ mean, 0)) - along
    embeddings: Embeddings = mean + lengths[:, None] * directions
    return embeddings


def draw_signs(bits: int, random: np.random.Generator) -> NDArray[np.int8]:
    """What makes each basis of a frame differ. They serve for any length up to `bits`."""
    return random.choice(np.array([-1, 1], np.int8), 2 * max(bits, BLOCK))


class Frame:
    """Hadamard bases over a `Space`. `shaping` has the kernels, and explains the shapes.

    The kernels are imported on first use, since Numba takes long to load.
    """

    kind: ClassVar[str] = "frame"

    def __init__(
        self, mean: Floats, axes: Floats, scales: Floats, steps: Floats, bits: int
    ) -> None:
        self.mean, self.axes, self.scales, self.steps = mean, axes, scales, steps
        self.bits = bits
        self.dimensions: int = len(mean)
        parts, bases, _ = scales.shape
        octets = np.arange(scales.size // 8).reshape(parts, bases, BLOCK // 8)
        # Where the bits fall short of whole bases, every part's last basis does so alike.
        used = np.isin(octets, octets.transpose(1, 2, 0).ravel()[: bits // 8])
        self.limits = used.repeat(8, axis=2).astype(np.float32)
        # The bases take turns byte by byte, so that every slice of a code is a fair sample of it.
        self.places = octets.T[used.T].astype(np.uint32)

    @classmethod
    def over(cls, space: Space, bits: int, signs: NDArray[np.int8]) -> Self:
        parts = len(space.variances) // BLOCK
        bases = -(-bits // (parts * BLOCK))
        gains = gains_for(bits, space.variances).reshape(parts, 1, BLOCK)
        weighted = signs[: parts * bases * BLOCK].reshape(parts, bases, BLOCK) * gains
        steps = steps_for(bits, parts, bases)
        mean, axes, scales = (
            np.ascontiguousarray(each, np.float32) for each in (space.mean, space.axes, weighted)
        )
        return cls(mean, axes, scales, steps, bits)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, NDArray[Any]]) -> Self:
        floats = mean, axes, scales, steps = [tensors[n] for n in _FLOAT_TENSORS]
        bits = tensors["bits"]
        # The kernels check no bounds.
        if (
            any(each.dtype != np.float32 or not each.size for each in floats)
            or not all(np.isfinite(each).all() for each in floats)
            or (mean.ndim, scales.shape[2:], steps.shape[1:]) != (1, (BLOCK,), (3,))
            or axes.shape != (len(mean), len(scales) * BLOCK)
            or (bits.dtype.name, bits.shape) != ("int64", (1,))
            or not 0 < bits[0] <= scales.size
            or not np.linalg.norm(mean) <= 1
        ):
            raise ValueError("its tensors make no frame")
        return cls(mean, axes, scales, steps, int(bits[0]))

    def tensors(self) -> dict[str, NDArray[Any]]:
        floats = {name: getattr(self, name) for name in _FLOAT_TENSORS}
        return {**floats, "bits": np.array([self.bits], np.int64)}

    def encode(self, embeddings: Embeddings) -> Codes:
        from facebits_embedder.shaping import choose_bits

        codes = np.empty((len(embeddings), self.bits // 8), np.uint8)
        for start in range(0, len(embeddings), _FACES_AT_ONCE):
            piece = slice(start, start + _FACES_AT_ONCE)
            points = self.project(embeddings[piece])
            codes[piece] = choose_bits(points, self.scales, self.limits, self.places, self.steps)
        return codes

    def decode(self, codes: Codes) -> Embeddings:
        return onto_sphere(self.mean, unit_rows(self.reconstruct(codes) @ self._inverse))

    def project(self, embeddings: Embeddings) -> Embeddings:
        from facebits_embedder.compiled import read_only
        from facebits_embedder.shaping import project

        table = read_only(np.ascontiguousarray(embeddings, np.float32))
        return project(table, self.mean, self.axes)

    def reconstruct(self, codes: Codes) -> Embeddings:
        from facebits_embedder.compiled import read_only
        from facebits_embedder.shaping import reconstruct

        return reconstruct(read_only(np.ascontiguousarray(codes)), self.scales, self.places)

    @cached_property
    def _inverse(self) -> Floats:
        return np.linalg.pinv(self.axes, rtol=1e-4).astype(np.float32)
