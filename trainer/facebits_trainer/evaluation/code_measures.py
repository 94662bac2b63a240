"""What codes are like, apart from their error rates."""

from dataclasses import dataclass

import numpy as np

from facebits_core.arrays import Codes
from facebits_trainer.evaluation.comparators import Comparator
from facebits_trainer.evaluation.metrics import Scores, Shares

NEIGHBOURS = 10
_ANCHORS = 400
_OTHERS = 4000


@dataclass(frozen=True)
class Order:
    triples: float  # of random (anchor, a, b) in which the one nearer as floats stays nearer
    nearest: float  # of an anchor's NEIGHBOURS nearest as floats that stay among them


def share_of_ones(codes: Codes) -> Shares:
    """For each bit."""
    ones = [np.count_nonzero(codes & (128 >> bit), axis=0) for bit in range(8)]
    return np.array(ones, np.float64).T.ravel() / len(codes)


def summed_entropy(ones: Shares) -> float:
    """In bits, as if each were independent of the others."""
    shares = np.concatenate([ones, 1 - ones])
    shares = shares[shares > 0]
    return float(shares @ np.log2(1 / shares))


def degrees_of_freedom(non_mated: Scores) -> float | None:
    """Daugman's measure: how many independent bits would spread strangers' distances as widely."""
    differing = (1 - non_mated) / 2
    if not np.ptp(differing):
        return None
    return float(differing.mean() * (1 - differing.mean()) / differing.var())


def hamming_instructions(bits: int) -> int:
    """As Drozdowski et al. count: an XOR and a popcount for each 64 bits, and the additions."""
    return 3 * -(-bits // 64) - 1


def float_instructions(dimensions: int) -> int:
    """Likewise, for a squared Euclidean distance."""
    return 3 * dimensions - 1


def kept_order(floats: Comparator, coded: Comparator, faces: int, seed: int) -> Order:
    """Equation 1 of Hmani et al. on a sample of the faces. Ties count as a fair draw would."""
    shuffled = np.random.default_rng(seed).permutation(faces)
    anchors, others = np.split(shuffled, [min(_ANCHORS, faces // 3)])
    before, after = (each.table(anchors, others[:_OTHERS]) for each in (floats, coded))
    # The others are in random order, so two that lie side by side make a random pair.
    agree = np.sign(np.diff(before)) * np.sign(np.diff(after))
    count = min(NEIGHBOURS, before.shape[1] // 2)
    nearest = np.take_along_axis(after, before.argpartition(-count)[:, -count:], axis=1)
    last = np.partition(after, -count)[:, [-count]]
    room = (count - (after > last).sum(axis=1)) / (after == last).sum(axis=1)
    kept = (nearest > last).sum(axis=1) + room * (nearest == last).sum(axis=1)
    return Order(float(1 + agree.mean(dtype=np.float64)) / 2, float(kept.mean()) / count)
