"""Where faces lie among all embeddings, as a sample of them shows."""

import numpy as np

from facebits_core.arrays import Embeddings, Rows
from facebits_embedder.frame import Frame, draw_signs, unit_rows
from facebits_embedder.space import Space

_EVEN_SHARE = 0.3  # of synthetic vectors' variance, since other people reach other directions


class Population:
    def __init__(self, embeddings: Embeddings, people: Rows) -> None:
        self.weights = (1 / np.bincount(people)[people]).astype(np.float32)  # 1 for each person
        shares = self.weights / self.weights.sum()
        self.mean: Embeddings = shares @ embeddings
        self.offsets: Embeddings = embeddings - self.mean
        covariance = (self.offsets.T * shares.astype(np.float64)) @ self.offsets
        even = np.eye(len(covariance)) * max(covariance.diagonal().mean(), 1e-12)
        mixed = (1 - _EVEN_SHARE) * covariance + _EVEN_SHARE * even
        self._factor = np.linalg.cholesky(mixed).T.astype(np.float32)

    def synthetic(self, count: int, random: np.random.Generator) -> Embeddings:
        """Gaussian offsets from the mean, spread like the real ones."""
        return random.standard_normal((count, len(self.mean)), np.float32) @ self._factor

    def space(self, transform: Embeddings, bits: int, random: np.random.Generator) -> Space:
        """In which faces are compared by their offsets times `transform`."""
        space = Space.of(self.mean, unit_rows(self.offsets @ transform), self.weights, bits, random)
        return space._replace(axes=transform @ space.axes)

    def frame(self, transform: Embeddings, bits: int, seed: int) -> Frame:
        random = np.random.default_rng(seed)
        return Frame.over(self.space(transform, bits, random), bits, draw_signs(bits, random))
