"""One thread's pass over blocks of codes, for a batch of probes.

A distance is the code's weight, plus the probe's, less twice the ones that they share. Those are
the sum of the planes where the probe has a one, so half of the planes are never read, and the rest
need no XOR and no population count.
"""

from typing import NamedTuple

import numpy as np

from facebits_core import limits
from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_embedder.compiled import kernel, read_only
from facebits_indexer.scan.best import Best, arrange, collect, drop_outrun
from facebits_indexer.scan.circuits import BATCH, MAX_BATCHES, add_planes, compare, prefetch
from facebits_indexer.scan.hits import Found, require_room
from facebits_indexer.scan.picks import MAX_PACE, Picks, pick_planes
from facebits_indexer.scan.planes import LANES, Layout, aligned_words
from facebits_indexer.scan.sieve import Plan
from facebits_indexer.scan.vectors import WORDS

_TILE = 32  # probes that go through a round's planes while those are in the first-level cache
_ROUND = 12  # batches that each probe of a tile adds before any goes on; at most MAX_BATCHES
_MIN_BLOCKS_TO_PAIR = 8


class Visits(NamedTuple):
    """Which probes see which blocks."""

    spans: Rows  # [n, 4]: first block, end block, first member, end member; rising by block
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
) -> Found:
    """Each probe's best k within the radius."""
    most = 2 * limits.MAX_MATCHES  # ties can double what is kept in the end
    held, starts, rows, distances = _sweep(
        planes, live, *layout, *plan, read_only(probes), *visits, k, radius, most
    )
    require_room(max(held // 2, len(rows)))
    return Found(starts, rows, distances)


@kernel
def _sweep(
    planes: Words,
    live: Words,
    bits: int,
    depth: int,
    stride: int,
    lengths: Rows,
    bit_of_plane: Rows,
    slices: Rows,
    cutoffs: Distances,
    probes: Codes,
    spans: Rows,
    members: Rows,
    k: int,
    radius: int,
    most: int,
) -> tuple[int, Rows, Rows, Distances]:
    """Gives up, with no results, once it holds more than `most` hits."""
    together = len(spans) == 1 and spans[0, 3] - spans[0, 2] == len(probes) > 1
    paired = together and spans[0, 1] - spans[0, 0] >= _MIN_BLOCKS_TO_PAIR
    picks = pick_planes(probes, bit_of_plane, lengths[slices], paired)
    best = Best(
        k, np.full(len(probes), radius, np.int32), np.zeros((len(probes), bits + 2), np.int32)
    )
    margin = len(probes) * LANES  # what one block can add
    hits = np.empty(margin + len(probes) * min(8 * k, LANES), np.int64)
    span = block = count = 0
    while True:
        span, block, count = _sweep_until_full(
            planes, live, bits, depth, stride, slices, cutoffs, picks, paired, spans, members,
            best, hits, span, block, count,
        )  # fmt: skip
        count = drop_outrun(best, hits, count)
        if span == len(spans) or count > most + 1:
            starts, rows, distances = arrange(best, hits[: count if span == len(spans) else 0])
            return count, starts, rows, distances
        if 2 * count > len(hits) - margin:
            hits = np.concatenate((hits[:count], np.empty(2 * len(hits) - count, np.int64)))


@kernel
def _sweep_until_full(
    planes: Words,
    live: Words,
    bits: int,
    depth: int,
    stride: int,
    slices: Rows,
    cutoffs: Distances,
    picks: Picks,
    paired: bool,
    spans: Rows,
    members: Rows,
    best: Best,
    hits: Rows,
    span: int,
    block: int,
    count: int,
) -> tuple[int, int, int]:
    """Go on from (span, block) until done or `hits` may overflow; return where that was.

    Step 0 adds what pairs of probes share. Each later step adds a slice and makes a check, and the
    probes that no lane passes for leave the tile.
    """
    offsets, lists, weights, bounds = picks.offsets, picks.lists, picks.weights, best.bounds
    size = depth * WORDS  # of a number
    # Numbers in `sums`: one a slot of the tile, one a pair, a zero, and `compare`'s output.
    pairs = _TILE * size
    zero = pairs + _TILE // 2 * size
    out = zero + size
    sums = aligned_words(out + size + 2 * WORDS)
    sums[zero:out] = 0
    active = np.empty(_TILE, np.int64)
    first_weight = (bits + 1) * WORDS + slices[0] * size
    every_end = len(offsets) - MAX_BATCHES * MAX_PACE

    while span < len(spans):
        first_block, end_block, first_member, end_member = spans[span]
        block = max(block, first_block)
        # The next block is prefetched evenly while this one is added, so that the memory and the
        # logic units work at the same time. One probe needs only its own planes.
        fetch_from, fetch_end = picks.every, every_end
        pace = 2 * -(-BATCH * (4 if paired else 3) // (3 * max(end_member - first_member, 2)))
        if end_member - first_member == 1:
            own = lists[members[first_member], 1]
            fetch_from, fetch_end, pace = own[0], own[0] + own[1] * BATCH, BATCH
        while block < end_block:
            if count + (end_member - first_member) * LANES > len(hits):
                return span, block, count
            ahead = stride
            if block + 1 == end_block and span + 1 < len(spans):
                ahead *= spans[span + 1, 0] - block
            for plane in range(depth):
                prefetch(planes, block * stride + ahead + first_weight + plane * WORDS)
            fetch, any_live = fetch_from, np.uint64(0)
            for word in range(WORDS):
                any_live |= live[block * WORDS + word]

            for tile in range(first_member, end_member if any_live else 0, _TILE):
                left = min(_TILE, end_member - tile)
                for slot in range(left):
                    active[slot] = slot
                for step in range(0 if paired else 1, len(slices) + 1):
                    done, longest = 0, 1
                    while done < longest:
                        for index in range(0, left, 1 if step else 2):
                            slot = active[index]
                            probe = members[tile + slot]
                            first, batches = lists[probe, step, 0], lists[probe, step, 1]
                            longest = max(longest, batches)
                            if done and done >= batches:
                                continue
                            pair = pairs + (slot >> 1) * size
                            start = total = slot * size if step else pair
                            if not done and step <= 1:
                                start = pair if step and paired else zero
                            now, fetching = min(batches - done, _ROUND), pace * (fetch < fetch_end)
                            add_planes(
                                sums, total, sums, start, planes, block * stride,
                                offsets, first + done * BATCH, now, depth, ahead, fetch, fetching,
                            )  # fmt: skip
                            fetch += now * fetching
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
                                count = collect(
                                    best, hits, count, probe, block, sums[out:], depth, farthest
                                )
                    left = kept
                    if not left:
                        break
            block += 1
        span, block = span + 1, 0
    return span, block, count
