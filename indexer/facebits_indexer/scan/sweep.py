"""One thread's pass over blocks of codes, for a batch of probes.

A distance is the code's weight, plus the probe's, less twice the ones that they share. Those are
the sum of the planes where the probe has a one, so half of the planes are never read, and the rest
need no XOR and no population count.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_indexer.compiled import kernel
from facebits_indexer.scan.circuits import BATCH, add_planes, compare, lowest_bit
from facebits_indexer.scan.hits import DISTANCE_MASK, DISTANCE_SHIFT, PROBE_SHIFT, require_room
from facebits_indexer.scan.picks import pick_planes
from facebits_indexer.scan.planes import LANES, Layout, aligned_words
from facebits_indexer.scan.sieve import Plan
from facebits_indexer.scan.vectors import WORDS

_TILE = 32  # probes that go through a round's planes while those are in the first-level cache
_ROUND = 12  # batches that each probe of a tile adds before any goes on; at most MAX_BATCHES
_MIN_BLOCKS_TO_PAIR = 8
_SCOUTS = 4  # probes that prefetch the next block; between them they read nearly every plane
_COMPARISONS_A_CALL = 1 << 27  # before Python gets a chance to see Ctrl-C


class Visits(NamedTuple):
    """Which probes see which blocks."""

    spans: Rows  # [n, 4]: first block, end block, first member, end member
    members: Rows  # positions in the batch of probes
    in_order: bool  # every span is seen by all the probes, in order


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
    blocks = visits.spans[-1, 1] - visits.spans[0, 0] if len(visits.spans) else 0
    picks = pick_planes(probes, layout, plan, visits.in_order and blocks >= _MIN_BLOCKS_TO_PAIR)
    bounds = np.full(len(probes), radius, np.int32)  # the largest distance still of interest
    tallies = np.zeros((len(probes), layout.bits + 2), np.int32)
    hits = np.empty(2 * len(probes) * LANES, np.int64)
    span = block = count = 0
    while True:
        span, block, count = _sweep(
            planes, live, layout.bits, layout.depth, layout.stride, plan.slices, plan.cutoffs,
            picks.offsets, picks.lists, picks.weights, visits.spans, visits.members,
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
    cutoffs: Distances,
    picks: NDArray[np.uint32],
    lists: NDArray[np.int32],
    weights: Distances,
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
    size = depth * WORDS  # of a number
    # A sum for each slot of a tile, as many again for what pairs share, and `compare`'s output.
    sums = aligned_words((2 * _TILE + 1) * size + 2 * WORDS)
    sums[:] = 0
    pairs, zero, out = _TILE * size, (_TILE + 1) * size, 2 * _TILE * size
    paired = lists[:, 0, 1].any()
    active = np.empty(_TILE, np.int64)
    budget = _COMPARISONS_A_CALL

    while span < len(spans):
        first_block, end_block, first_member, end_member = spans[span]
        block = max(block, first_block)
        while block < end_block:
            if budget < 0 or count + (end_member - first_member) * LANES > len(hits):
                return span, block, _drop_outrun(hits, count, bounds)
            following = block + 1
            if following == end_block and span + 1 < len(spans):
                following = spans[span + 1, 0]
            any_live = np.uint64(0)
            for word in range(WORDS):
                any_live |= live[block * WORDS + word]

            for tile in range(first_member, end_member if any_live else 0, _TILE):
                left = min(_TILE, end_member - tile)
                budget -= left * LANES
                for slot in range(left):
                    active[slot] = slot
                for step in range(0 if paired else 1, len(slices) + 1):
                    scouts = _SCOUTS if tile == first_member and step <= 1 else 0
                    done, longest = 0, 1
                    while done < longest:
                        for index in range(0, left, 1 if step else 2):
                            slot = active[index]
                            probe = members[tile + slot]
                            first, batches = lists[probe, step, 0], lists[probe, step, 1]
                            longest = max(longest, batches)
                            if done and done >= batches:
                                continue
                            start = total = slot * size + (0 if step else pairs)
                            if not done and step <= 1:
                                start = pairs + (slot & ~1) * size if step else zero
                            add_planes(
                                sums, total, sums, start, planes, block * stride,
                                picks, first + done * BATCH, min(batches - done, _ROUND), depth,
                                (following - block) * stride if slot < scouts else 0,
                            )  # fmt: skip
                        done += _ROUND
                    if step == 0:
                        continue

                    weight = block * stride + (bits + 1) * WORDS + slices[step - 1] * size
                    kept = 0
                    for index in range(left):
                        slot = active[index]
                        probe = members[tile + slot]
                        # A lane's distance is `farthest` minus its closeness.
                        farthest = weights[probe, step - 1] + (1 << depth) - 1
                        if bounds[probe] >= 0 and compare(
                            planes, weight, sums, slot * size, live, block * WORDS,
                            sums, out, depth, farthest - cutoffs[step - 1, bounds[probe]],
                        ):  # fmt: skip
                            active[kept] = slot
                            kept += 1
                            if step == len(slices):
                                count = _collect(
                                    sums, out, depth, farthest, block, probe,
                                    k, bounds, tallies, hits, count,
                                )  # fmt: skip
                    left = kept
                    if not left:
                        break
            block += 1
        span, block = span + 1, 0
    return span, block, _drop_outrun(hits, count, bounds)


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
            closeness = np.int64(0)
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
