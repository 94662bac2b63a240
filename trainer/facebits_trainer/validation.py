"""Error rates over all pairs of the held-out faces."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Embeddings, Rows
from facebits_embedder.binariser import Binariser
from facebits_trainer.evaluation.metrics import eer, fnmr_at_fmr

FMRS = (1e-1, 1e-2, 1e-3, 1e-4)


class Rates(NamedTuple):
    eer: float
    fnmr: float  # the mean over FMRS, which tells apart weak networks and strong ones alike


class Verdict(NamedTuple):
    hamming: Rates
    rescored: Rates


def judge(binariser: Binariser, embeddings: Embeddings, people: Rows) -> Verdict:
    codes = binariser.encode(embeddings)
    halves = np.unpackbits(codes, axis=1) - np.float32(0.5)
    rescored = binariser.project(embeddings) @ binariser.reconstruct(codes).T
    return Verdict(rates_of(halves @ halves.T, people), rates_of(rescored, people))


def rates_of(scores: NDArray[np.float32], people: Rows) -> Rates:
    pairs = _pairs(scores, people)
    return Rates(eer(*pairs), _mean_fnmr(*pairs))


def mean_fnmr(scores: NDArray[np.float32], people: Rows) -> float:
    return _mean_fnmr(*_pairs(scores, people))


def _mean_fnmr(mated: NDArray[np.float32], non_mated: NDArray[np.float32]) -> float:
    return float(np.mean([fnmr_at_fmr(mated, non_mated, fmr) for fmr in FMRS]))


def _pairs(
    scores: NDArray[np.float32], people: Rows
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    mates = people[:, None] == people
    return scores[np.triu(mates, 1)], scores[np.triu(~mates)]
