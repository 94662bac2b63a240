"""Keeps each probe's best k during a sweep.

Distances are small whole numbers, so a tally by distance takes the place of a heap and of a sort:
a hit costs the same whatever k is.
"""

from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Distances, Rows, Words
from facebits_embedder.compiled import kernel
from facebits_indexer.scan.circuits import count_bits
from facebits_indexer.scan.hits import DISTANCE_MASK, DISTANCE_SHIFT, PROBE_SHIFT, ROW_MASK
from facebits_indexer.scan.planes import LANES
from facebits_indexer.scan.vectors import WORDS

_ONE = np.uint64(1)


class Best(NamedTuple):
    k: int
    bounds: Distances  # by probe: the largest distance still of interest
    tallies: Distances  # [probes, bits + 2]: hits by distance, and last, those within the bound


@kernel
def collect(
    best: Best,
    hits: Rows,
    count: int,
    probe: int,
    block: int,
    compared: Words,
    depth: int,
    farthest: int,
) -> int:
    """Append the lanes that `compare` marked, and tighten the probe's bound as its k fill up."""
    _keep_closest(compared, depth, best.k)
    bound, tally = best.bounds[probe], best.tallies[probe]
    for word in range(WORDS):
        lanes = compared[word]
        while lanes:
            lane = np.uint64(count_bits(~lanes & lanes - _ONE))
            lanes &= lanes - _ONE
            closeness = np.int64(0)
            for bit in range(depth, -1, -1):
                plane = compared[np.uint64((bit + 1) * WORDS + word)]
                closeness = 2 * closeness + np.int64(plane >> lane & _ONE)
            distance = farthest - closeness
            if distance > bound:
                continue
            row = block * LANES + 64 * word + np.int64(lane)
            hits[count] = probe << PROBE_SHIFT | distance << DISTANCE_SHIFT | row
            count += 1
            tally[distance] += 1
            inside = tally[-1] + 1
            while inside >= best.k:  # a later row at the k-th distance would lose the tie
                inside -= tally[bound]
                bound -= 1
            tally[-1] = inside
    best.bounds[probe] = bound
    return count


@kernel
def _keep_closest(compared: Words, depth: int, k: int) -> None:
    """Unmark all but the k closest lanes and their ties, by a radix select on the planes."""
    marked = 0
    for word in range(WORDS):
        marked += count_bits(compared[word])
    if marked <= k:
        return
    tied = compared[:WORDS].copy()  # lanes that equal the k-th closest in the bits seen so far
    for bit in range(depth, -1, -1):
        plane = (bit + 1) * WORDS
        ones = 0
        for word in range(WORDS):
            ones += count_bits(tied[word] & compared[plane + word])
        for word in range(WORDS):
            if ones >= k:
                compared[word] &= ~tied[word] | compared[plane + word]
            tied[word] &= compared[plane + word] if ones >= k else ~compared[plane + word]
        if ones < k:
            k -= ones


@kernel
def drop_outrun(best: Best, hits: Rows, count: int) -> int:
    """Move the hits that are still among the best, or tie with them, to the front."""
    kept = 0
    for hit in hits[:count]:
        hits[kept] = hit
        kept += (hit >> DISTANCE_SHIFT & DISTANCE_MASK) <= best.bounds[hit >> PROBE_SHIFT] + 1
    return kept


@kernel
def arrange(best: Best, hits: Rows) -> tuple[Rows, Rows, Distances]:
    """The fields of a `Found`, by a counting sort that uses up the tallies."""
    starts = np.zeros(len(best.bounds) + 1, np.int64)
    for probe in range(len(best.bounds) if len(hits) else 0):
        tally, nearer = best.tallies[probe], 0
        for distance in range(min(best.bounds[probe] + 2, len(tally) - 1)):
            tally[distance], nearer = nearer, nearer + tally[distance]
        starts[probe + 1] = starts[probe] + min(nearer, best.k)
    rows, distances = np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int32)
    for hit in hits:
        probe, distance = hit >> PROBE_SHIFT, hit >> DISTANCE_SHIFT & DISTANCE_MASK
        place = best.tallies[probe, distance]
        best.tallies[probe, distance] += 1
        if place < best.k:
            rows[starts[probe] + place], distances[starts[probe] + place] = hit & ROW_MASK, distance
    return starts, rows, distances
