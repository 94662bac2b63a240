"""Where a scan pauses, and how far off a code may be there and still be worth finishing.

A slice is a random sample of a code's bits. So for a code at distance d, the distance over the
slice is hypergeometric, whatever the bits mean, and a quantile of it bounds the chance of a miss.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Distances, Rows
from facebits_indexer.compiled import kernel
from facebits_indexer.scan.planes import STRETCH, layout_for

MISS_CHANCE = 1e-3  # at most, for a face right on the radius; it falls steeply for nearer ones
_MAX_CHECKS = 3
# A check pays only if it can drop all 512 codes of a block. Unrelated codes differ in half their
# bits, so its cut-off must lie this many of their standard deviations below that.
_MIN_MARGIN = 4.0


class Plan(NamedTuple):
    stops: Rows  # the planes at which each pass ends
    checks: Rows  # for each pass, the slice to compare after it, or -1
    cutoffs: Distances  # [passes, bits + 1]: the largest slice distance kept, by full distance


@lru_cache(maxsize=256)
def plan_for(bits: int, radius: int | None) -> Plan:
    """The plan that sieves for faces within `radius`, or the exact plan for None."""
    slices = layout_for(bits).slices.tolist()
    cutoffs = {bits: np.arange(bits + 1, dtype=np.int32)}
    if radius is not None:
        for length in slices[:-1]:
            table = _cutoffs(bits, length, radius, MISS_CHANCE / _MAX_CHECKS)
            margin = (length / 2 - table[-1]) / math.sqrt(length / 4)
            if margin >= _MIN_MARGIN and len(cutoffs) <= _MAX_CHECKS:
                cutoffs[length] = table
    stops = sorted({*range(STRETCH, bits, STRETCH), *cutoffs})
    return Plan(
        np.array(stops),
        np.array([slices.index(stop) if stop in cutoffs else -1 for stop in stops]),
        np.stack([cutoffs.get(stop, cutoffs[bits]) for stop in stops]),
    )


def sieve_helps(bits: int, radius: int) -> bool:
    return bool((plan_for(bits, radius).checks[:-1] >= 0).any())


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
