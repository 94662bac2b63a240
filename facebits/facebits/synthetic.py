"""Made-up people, about as hard to tell apart as real ones are for SFace.

Two faces of one person have a cosine of about 0.65, and faces of two people one of about 0.09,
both give or take 0.1. Real populations also hold relatives, look-alikes and wrong labels.
"""

import numpy as np

from facebits_core.arrays import Embeddings, Rows

_COMMON = 0.3  # the length of the part that all faces share
_LIKENESS = (6.0, 3.7)  # Beta distribution of the share of a face's variance that is its person's


class Population:
    """People numbered from 0. The same seed and calls give the same faces."""

    def __init__(self, people: int, dimensions: int = 128, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        # As in a face model's embeddings, some directions vary more than others.
        self._spreads = np.linspace(1.4, 0.4, dimensions, dtype=np.float32)
        self._common = self._directions(1)
        self._people = self._directions(people)

    def faces(self, people: Rows) -> Embeddings:
        """A new unit embedding for each number given, some better likenesses than others."""
        likeness = self._random.beta(*_LIKENESS, (len(people), 1)).astype(np.float32)
        own = np.sqrt(likeness) * self._people[people]
        own += np.sqrt(1 - likeness) * self._directions(len(people))
        return _unit(own + _COMMON * self._common)

    def _directions(self, count: int) -> Embeddings:
        noise = self._random.standard_normal((count, len(self._spreads)), np.float32)
        return _unit(noise * self._spreads)


def _unit(vectors: Embeddings) -> Embeddings:
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors
