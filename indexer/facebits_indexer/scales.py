"""The two ways to score a pair of faces. Each maps its scores onto whole-numbered distances."""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facebits_core.arrays import Codes, Distances, Embeddings, Rows
from facebits_embedder.calibration import ANGLE_STEPS, Strangers
from facebits_embedder.embedder import Embedder

Scores: TypeAlias = NDArray[np.float64]

_DECIMALS = 4  # of a re-scored score, so that a printed one is the one that was compared
_PAIRS_AT_ONCE = 1024


class Scale:
    """By Hamming distance, where a score is 1 - 2 * distance / bits."""

    rescored = False

    def __init__(self, strangers: Strangers, steps: int) -> None:
        self.strangers, self.steps = strangers, steps  # `steps` is the largest distance

    def score_at(self, distance: int) -> float:
        """The least score within that distance. For -1 it is more than any pair scores."""
        return float(self._least()[distance]) if distance >= 0 else 1 + 2 / self.steps

    def distance_for(self, threshold: float) -> int:
        """The largest distance at which every score reaches the threshold, or -1."""
        return self.steps - int(self._least()[::-1].searchsorted(threshold))

    def scores_at(self, distances: Distances) -> Scores:
        return self._least()[distances]

    def distances_of(self, scores: ArrayLike) -> Rows:
        return self.steps + 1 - self._least()[::-1].searchsorted(scores, "right")

    def between(self, codes: Codes, left: Rows, right: Rows) -> Rows:
        """The distances from codes[left] to codes[right], which are as stored."""
        distances: Rows = np.bitwise_count(codes[left] ^ codes[right]).sum(axis=1, dtype=np.int64)
        return distances

    def _least(self) -> Scores:
        return _hamming_scores(self.steps)


class Rescored(Scale):
    """By the cosine between a probe's floats and what a code decodes to."""

    rescored = True

    def __init__(self, strangers: Strangers, reconstruct: Callable[[Codes], Embeddings]) -> None:
        super().__init__(strangers, ANGLE_STEPS)
        self._reconstruct = reconstruct

    def scores(self, probes: Embeddings, which: Rows, codes: Codes) -> Scores:
        """Of probes[which] against the stored codes, pair by pair."""
        scores = np.empty(len(codes))
        for start in range(0, len(codes), _PAIRS_AT_ONCE):
            piece = slice(start, start + _PAIRS_AT_ONCE)
            scores[piece] = np.vecdot(probes[which[piece]], self._reconstruct(codes[piece]))
        return scores.round(_DECIMALS)

    def between(self, codes: Codes, left: Rows, right: Rows) -> Rows:
        faces = self._reconstruct(codes)
        return self.distances_of(np.vecdot(faces[left], faces[right]).clip(-1, 1))

    def _least(self) -> Scores:
        return _cosines()


def hamming_scale(embedder: Embedder) -> Scale:
    return Scale(embedder.calibration.hamming, embedder.bits)


@cache
def _hamming_scores(bits: int) -> Scores:
    return 1 - 2 * np.arange(bits + 1) / bits


@cache
def _cosines() -> Scores:
    cosines = np.cos(np.linspace(0, np.pi, ANGLE_STEPS + 1))
    return np.ceil(cosines * 10.0**_DECIMALS) / 10.0**_DECIMALS
