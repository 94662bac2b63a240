"""How often two strangers come within a given distance, by Hamming distance and re-scored.

A re-scored score is a cosine. Its angle, in whole steps, is a distance too: one model serves both.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

ANGLE_STEPS = 4096  # in half a turn

_MARGIN = 2.4  # deviations, which cover 99% of the faces at a threshold and 99.9% of all that pass
_USUAL_TAIL = 0.025
_USUAL_WEIGHT = 15  # in look-alike pairs
_MAX_TAIL = 0.14  # past this, the near pairs are mates that were taken for strangers


@dataclass(frozen=True)
class Strangers:
    """A beta-binomial bulk of distances, with more look-alikes than such a bulk would hold.

    A distance's rarity is -ln P(two strangers are that near). Where the bulk alone gives it
    z, its real rarity r is lower: z = r + tail * r**2.
    """

    centre: float  # the median distance, as a share of the largest possible
    spread: float  # the bulk's standard deviation, likewise
    tail: float  # 0 for random directions, about 0.02 for SFace, 0.05 to 0.14 for dlib

    def __post_init__(self) -> None:
        if not (0 < self.centre < 1 and 0 <= self.spread < 1 and 0 <= self.tail < 1):
            raise ValueError("its calibration is out of range")

    @classmethod
    def measure(cls, counts: NDArray[Any], chance: float, pairs: float) -> Self:
        """From how many pairs of strangers lie at each distance from 0 to the largest possible.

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

    @lru_cache(maxsize=64)  # noqa: B019 - an instance is three numbers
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
        rarities.setflags(write=False)
        return rarities

    def distance_for(self, chance: float, bits: int) -> int:
        """The largest distance that at most this share of pairs of strangers is within, or -1."""
        return int(np.count_nonzero(self.rarities(bits) >= -math.log(chance))) - 1


@dataclass(frozen=True)
class Calibration:
    hamming: Strangers
    rescored: Strangers  # of angles
    # Faces at a re-scored angle lie offset + slope * angle apart by Hamming distance, give or take
    # `deviation`. All are shares of the largest possible.
    offset: float
    slope: float
    deviation: float

    def __post_init__(self) -> None:
        if not (math.isfinite(self.offset + self.slope) and 0 <= self.deviation < 1):
            raise ValueError("its calibration is out of range")

    @classmethod
    def from_numbers(cls, numbers: Sequence[float]) -> Self:
        return cls(Strangers(*numbers[:3]), Strangers(*numbers[3:6]), *numbers[6:])

    def numbers(self) -> tuple[float, ...]:
        hamming, rescored, *line = astuple(self)
        return *hamming, *rescored, *line

    def radii_for(self, scores: ArrayLike, bits: int, margin: float = _MARGIN) -> NDArray[np.int64]:
        """The Hamming distances to search for the faces that re-score this high or higher."""
        shares = (
            self.offset + margin * self.deviation + self.slope * angles_of(scores) / ANGLE_STEPS
        )
        radii: NDArray[np.int64] = np.ceil(bits * shares.clip(0, 1)).astype(np.int64)
        return radii


def angles_of(scores: ArrayLike) -> NDArray[np.int64]:
    """Rounded up, in steps."""
    turned = np.arccos(np.clip(scores, -1, 1), dtype=np.float64)
    angles: NDArray[np.int64] = np.ceil(turned * (ANGLE_STEPS / math.pi)).astype(np.int64)
    return angles


def bulk_of(counts: NDArray[Any]) -> tuple[float, float]:
    """The centre and spread of a histogram of distances, which stray mates hardly move."""
    bits = len(counts) - 1
    shares, distances = counts / counts.sum(), np.arange(bits + 1)
    median = np.interp(0.5, np.cumsum(np.append(0, shares)), np.arange(bits + 2) - 0.5)
    far_side = np.maximum(distances - median, 0)  # where no two photos of one person lie
    centre = np.clip(median, 0.5, bits - 0.5) / bits
    return float(centre), math.sqrt(2 * shares @ far_side**2) / bits
