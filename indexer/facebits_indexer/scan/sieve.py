"""Where a scan pauses, and how far off a code may be there and still be worth finishing.

A slice is a random sample of a code's bits. So for a code at distance d, the distance over the
slice is hypergeometric, whatever the bits mean, and a quantile of it bounds the chance of a miss.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Distances, Rows
from facebits_embedder.compiled import kernel
from facebits_indexer.scan.planes import layout_for

MISS_CHANCE = 1e-3  # at most, for a face right on the radius; it falls steeply for nearer ones
_MAX_CHECKS = 3
_CHANCE_A_CHECK = MISS_CHANCE / _MAX_CHECKS
# A check pays only if it can drop all 512 codes of a block. Unrelated codes differ in half their
# bits, so its cut-off must lie this many of their standard deviations below that.
_MIN_MARGIN = 5.0


class Reach(NamedTuple):
    """How far off the faces are that a sieve must keep."""

    distance: int
    blur: float = 0.0  # the standard deviation around that, where a score decides and not distance


class Plan(NamedTuple):
    """The scan's checks. The last is on the whole code."""

    slices: Rows  # positions in the layout's slices
    cutoffs: Distances  # [checks, bits + 1]: the largest slice distance kept, by full distance


@lru_cache(maxsize=256)
def plan_for(bits: int, reach: Reach | None) -> Plan:
    """The plan that sieves for faces within `reach`, or the exact plan for None."""
    *lengths, _ = layout_for(bits).slices.tolist()
    checks: dict[int, Distances] = {}
    for index, length in enumerate(lengths):
        if reach is None or len(checks) == _MAX_CHECKS:
            break
        cutoffs = _cutoffs(bits, length, _radius(bits, length, reach), _CHANCE_A_CHECK)
        margin = (length / 2 - cutoffs[-1]) / math.sqrt(length / 4)
        # With no radius to go by, a probe's cut-off falls as its k nearest are found.
        if index % 2 if reach.distance == bits else margin >= _MIN_MARGIN:
            checks[index] = np.append(cutoffs[:-1], np.int32(bits))  # till a probe has k, keep all
    checks[len(lengths)] = np.arange(bits + 1, dtype=np.int32)
    return Plan(np.array(list(checks)), np.stack(list(checks.values())))


def sieve_helps(bits: int, reach: Reach) -> bool:
    return reach.distance < bits and len(plan_for(bits, reach).slices) > 1


def _radius(bits: int, length: int, reach: Reach) -> int:
    """The blur and the slice's own error are independent, so it is their variances that add."""
    error = math.sqrt(reach.distance * (bits - reach.distance) * (1 / length - 1 / bits))
    extra = NormalDist().inv_cdf(1 - _CHANCE_A_CHECK) * (math.hypot(error, reach.blur) - error)
    return reach.distance + math.ceil(extra)


@kernel
def _cutoffs(bits: int, length: int, radius: int, chance: float) -> Distances:
    """By distance, the slice distance that is exceeded with at most that chance.

    Distances past the radius need not be found, so they get the radius's cut-off.
    """
    log_factorial = np.zeros(bits + 1)
    for n in range(2, bits + 1):
        log_factorial[n] = log_factorial[n - 1] + math.log(n)

    def log_choose(n: int, r: int) -> float:
        return log_factorial[n] - log_factorial[r] - log_factorial[n - r]  # type: ignore[no-any-return]

    cutoffs = np.zeros(bits + 1, np.int32)
    cutoff = 0
    for distance in range(1, bits + 1):
        if distance <= radius:  # one more differing bit raises the quantile by one at most
            tail = 0.0
            for x in range(max(cutoff + 1, length + distance - bits), min(distance, length) + 1):
                ways = log_choose(distance, x) + log_choose(bits - distance, length - x)
                tail += math.exp(ways - log_choose(bits, length))
            cutoff += tail > chance
        cutoffs[distance] = cutoff
    return cutoffs
