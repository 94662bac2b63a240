"""One thread's pass over blocks of codes, for a batch of probes.

A distance is the code's weight, plus the probe's, less twice the ones that they share. Those are
the sum of the planes where the probe has a one, so half of the planes are never read, and the rest
need no XOR and no population count.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_indexer.compiled import kernel, read_only
from facebits_indexer.scan.circuits import BATCH, add_planes, compare, lowest_bit
from facebits_indexer.scan.hits import DISTANCE_MASK, DISTANCE_SHIFT, PROBE_SHIFT, require_room
from facebits_indexer.scan.planes import LANES, PLANE_BYTES, Layout, aligned_words
from facebits_indexer.scan.sieve import Plan
from facebits_indexer.scan.vectors import WORDS

_TILE = 32  # probes that go through a stretch of planes while it is in the first-level cache
_SCOUTS = 4  # probes that prefetch the next block; between them they read nearly every plane
_COMPARISONS_A_CALL = 1 << 27  # before Python gets a chance to see Ctrl-C


class Visits(NamedTuple):
    """Which probes see which blocks."""

    spans: Rows  # [n, 4]: first block, end block, first member, end member
    members: Rows  # positions in the batch of probes


def sweep(
    planes: Words,
    live: Words,
    layout: Layout,
    plan: Plan,
    probes: Codes,
    visits: Visits,
    k: int,
    radius: int,
) -> Rows:
    """Unsorted hits that include each probe's best k within the radius."""
    probes = read_only(probes)
    bounds = np.full(len(probes), radius, np.int32)  # the largest distance still of interest
    tallies = np.zeros((len(probes), layout.bits + 2), np.int32)
    hits = np.empty(2 * len(probes) * LANES, np.int64)
    span = block = count = 0
    while True:
        span, block, count = _sweep(
            planes, live, *layout, *plan, probes, *visits,
            k, bounds, tallies, hits, span, block, count,
        )  # fmt: skip
        if span == len(visits.spans):
            return hits[:count]
        if 2 * count > len(hits) - len(probes) * LANES:
            require_room(count // 2)  # ties can double what is kept in the end
            hits = np.concatenate([hits[:count], np.empty(2 * len(hits) - count, np.int64)])


@kernel
def _sweep(
    planes: Words,
    live: Words,
    bits: int,
    depth: int,
    stride: int,
    slices: Rows,
    bit_of_plane: Rows,
    stops: Rows,
    checks: Rows,
    cutoffs: Distances,
    probes: Codes,
    spans: Rows,
    members: Rows,
    k: int,
    bounds: Distances,
    tallies: Distances,
    hits: Rows,
    span: int,
    block: int,
    count: int,
) -> tuple[int, int, int]:
    """Go on from (span, block) until done or `hits` may overflow; return where that was."""
    picks, starts, weights = _pick_planes(probes, bits, bit_of_plane, stops, checks)
    sums = aligned_words((_TILE * depth + depth + 2) * WORDS)
    out = _TILE * depth * WORDS
    active = np.empty(_TILE, np.int64)
    first_check = np.argmax(checks >= 0)
    budget = _COMPARISONS_A_CALL

    while span < len(spans):
        first_block, end_block, first_member, end_member = spans[span]
        block = max(block, first_block)
        while block < end_block:
            if budget < 0 or count + (end_member - first_member) * LANES > len(hits):
                return span, block, _drop_outrun(hits, count, bounds)
            any_live = np.uint64(0)
            for word in range(WORDS):
                any_live |= live[block * WORDS + word]
            for tile in range(first_member, end_member if any_live else 0, _TILE):
                left = min(_TILE, end_member - tile)
                budget -= left * LANES
                for slot in range(left):
                    active[slot] = slot
                for step in range(len(stops)):
                    weight = block * stride + (bits + 1 + checks[step] * depth) * WORDS
                    scouting = tile == first_member and step <= first_check
                    kept = 0
                    for index in range(left):
                        slot = active[index]
                        probe = members[tile + slot]
                        shared = slot * depth * WORDS
                        first = starts[probe, step, 0]
                        batches = starts[probe, step, 1]
                        ahead = stride if scouting and slot < _SCOUTS else 0
                        add_planes(
                            sums, shared, planes, block * stride, picks, first,
                            batches, depth, step == 0, ahead,
                        )  # fmt: skip
                        if checks[step] >= 0:
                            bound = bounds[probe]
                            # A lane's distance is `farthest` minus its closeness.
                            farthest = weights[probe, step] + (1 << depth) - 1
                            if bound < 0 or not compare(
                                planes, weight, sums, shared, live, block * WORDS,
                                sums, out, depth, farthest - cutoffs[step, bound],
                            ):  # fmt: skip
                                continue
                            if step == len(stops) - 1:
                                count = _collect(
                                    sums, out, depth, farthest, block, probe,
                                    k, bounds, tallies, hits, count,
                                )  # fmt: skip
                        active[kept] = slot
                        kept += 1
                    left = kept
            block += 1
        span, block = span + 1, 0
    return span, block, _drop_outrun(hits, count, bounds)


@kernel
def _pick_planes(
    probes: Codes, bits: int, bit_of_plane: Rows, stops: Rows, checks: Rows
) -> tuple[NDArray[np.uint32], NDArray[np.int32], NDArray[np.int32]]:
    """The planes where each probe has a one, its (first, batches) a pass, and its weight so far."""
    picks = np.empty(len(probes) * (bits + BATCH * len(stops)) + 1, np.uint32)
    starts = np.empty((len(probes), len(stops), 2), np.int32)
    weights = np.empty((len(probes), len(stops)), np.int32)
    end = 0
    for probe in range(len(probes)):
        first, weight, plane = end, 0, 0
        for step in range(len(stops)):
            while plane < stops[step]:
                bit = bit_of_plane[np.uint64(plane)]
                one = probes[probe, np.uint64(bit >> 3)] >> (bit & 7) & 1
                picks[np.uint64(end)] = plane * PLANE_BYTES
                end += one
                weight += one
                plane += 1
            # A part batch waits for the next pass, or before a check is filled with the zero plane.
            while checks[step] >= 0 and (end - first) % BATCH:
                picks[end] = bits * PLANE_BYTES
                end += 1
            batches = (end - first) // BATCH
            starts[probe, step, 0], starts[probe, step, 1] = first, batches
            weights[probe, step] = weight
            first += batches * BATCH
    return picks, starts, weights


@kernel
def _collect(
    sums: Words,
    out: int,
    depth: int,
    farthest: int,
    block: int,
    probe: int,
    k: int,
    bounds: Distances,
    tallies: Distances,
    hits: Rows,
    count: int,
) -> int:
    """Append the lanes that `compare` marked, and tighten the probe's bound as its k fill up.

    tallies[probe] counts its hits by distance, and in the last place those within the bound.
    """
    bound, inside = bounds[probe], tallies[probe, -1]
    for word in range(WORDS):
        lanes = sums[out + word]
        while lanes:
            lane = np.uint64(lowest_bit(lanes))
            lanes &= lanes - np.uint64(1)
            closeness = 0
            for bit in range(depth, -1, -1):
                plane = sums[np.uint64(out + (bit + 1) * WORDS + word)]
                closeness = 2 * closeness + np.int64(plane >> lane & np.uint64(1))
            distance = farthest - closeness
            if distance > bound:
                continue
            row = block * LANES + 64 * word + np.int64(lane)
            hits[count] = probe << PROBE_SHIFT | distance << DISTANCE_SHIFT | row
            count += 1
            tallies[probe, distance] += 1
            inside += 1
            while inside >= k:  # a later row at the k-th distance would lose the tie
                inside -= tallies[probe, bound]
                bound -= 1
    bounds[probe], tallies[probe, -1] = bound, inside
    return count


@kernel
def _drop_outrun(hits: Rows, count: int, bounds: Distances) -> int:
    kept = 0
    for hit in hits[:count]:
        hits[kept] = hit
        kept += (hit >> DISTANCE_SHIFT & DISTANCE_MASK) <= bounds[hit >> PROBE_SHIFT] + 1
    return kept
