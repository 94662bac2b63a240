"""How often two strangers' codes come within a given Hamming distance."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_USUAL_TAIL = 0.025
_USUAL_WEIGHT = 15  # in look-alike pairs
_MAX_TAIL = 0.08  # past this, the near pairs are mates that were taken for strangers


@dataclass(frozen=True)
class Calibration:
    """A beta-binomial bulk of distances, with more look-alikes than such a bulk would hold.

    A distance's rarity is -ln P(two strangers are that near). Where the bulk alone gives it
    z, its real rarity r is lower: z = r + tail * r**2.
    """

    centre: float  # the median distance, as a share of the code's length
    spread: float  # the bulk's standard deviation, likewise
    tail: float  # 0 for random directions, about 0.02 for SFace, 0.05 for dlib

    def __post_init__(self) -> None:
        if not (0 < self.centre < 1 and 0 <= self.spread < 1 and 0 <= self.tail < 1):
            raise ValueError("its calibration is out of range")

    @classmethod
    def measure(cls, counts: NDArray[Any], chance: float, pairs: float) -> Self:
        """From how many pairs of strangers lie at each distance from 0 to the code's length.

        The tail is fitted where a share `chance` of them is nearer. The fewer independent `pairs`
        the counts stand for, the nearer it stays to what real faces usually show.
        """
        bulk = cls(*bulk_of(counts), tail=0.0)
        nearer = np.cumsum(counts) / counts.sum()
        held = counts > 0
        z = np.interp(math.log(chance), np.log(nearer[held]), bulk.rarities(len(counts) - 1)[held])
        rarity, seen = -math.log(chance), chance * pairs
        measured = float(np.clip((z - rarity) / rarity**2, 0, _MAX_TAIL))
        tail = (seen * measured + _USUAL_WEIGHT * _USUAL_TAIL) / (seen + _USUAL_WEIGHT)
        return replace(bulk, tail=tail)

    def rarities(self, bits: int) -> NDArray[np.float64]:
        """For each distance from 0 to `bits`; it falls to 0."""
        independent = self.centre * (1 - self.centre) / bits  # the variance, were the bits so
        correlation = np.clip((self.spread**2 / independent - 1) / (bits - 1), 1e-9, 0.5)
        differ, agree = np.array([self.centre, 1 - self.centre]) * (1 / correlation - 1)
        h = np.arange(bits)
        steps = np.log((bits - h) * (h + differ) / ((h + 1) * (bits - h - 1 + agree)))
        nearer = np.logaddexp.accumulate(np.concatenate([[0], np.cumsum(steps)]))
        z = nearer[-1] - nearer
        rarities: NDArray[np.float64] = 2 * z / (1 + np.sqrt(1 + 4 * self.tail * z))
        return rarities

    def distance_for(self, chance: float, bits: int) -> int:
        """The largest distance that at most this share of pairs of strangers is within, or -1."""
        return int(np.count_nonzero(self.rarities(bits) >= -math.log(chance))) - 1


def bulk_of(counts: NDArray[Any]) -> tuple[float, float]:
    """The centre and spread of a histogram of distances, which stray mates hardly move."""
    bits = len(counts) - 1
    shares, distances = counts / counts.sum(), np.arange(bits + 1)
    median = np.interp(0.5, np.cumsum(np.append(0, shares)), np.arange(bits + 2) - 0.5)
    far_side = np.maximum(distances - median, 0)  # where no two photos of one person lie
    centre = np.clip(median, 0.5, bits - 0.5) / bits
    return float(centre), math.sqrt(2 * shares @ far_side**2) / bits
