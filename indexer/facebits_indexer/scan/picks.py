"""Turns probes into lists of the planes to add: those where a probe has a one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Distances, Rows
from facebits_embedder.compiled import kernel
from facebits_indexer.scan.circuits import BATCH, MAX_BATCHES
from facebits_indexer.scan.planes import PLANE_BYTES

MAX_PACE = 2 * BATCH  # planes prefetched with a batch


class Picks(NamedTuple):
    """A probe has a list for each check, after one that it shares with its partner.

    Probes 2i and 2i + 1 have half of their ones in common. Adding those once, up to the first
    check, saves a quarter of the work.
    """

    offsets: NDArray[np.uint32]  # of planes in a block, in bytes
    lists: NDArray[np.int32]  # [probes, 1 + checks, 2]: first offset, batches
    weights: Distances  # [probes, checks]: ones in the slice
    every: int  # where in `offsets` all the planes up to the first check are, to prefetch them


@kernel
def pick_planes(probes: Codes, bit_of_plane: Rows, lengths: Rows, paired: bool) -> Picks:
    """`lengths` are those of the slices that are checked."""
    bits = len(bit_of_plane)
    every = len(probes) * (bits + BATCH * len(lengths)) + 1
    offsets = np.empty(every + lengths[0] + MAX_BATCHES * MAX_PACE, np.uint32)
    for plane in range(len(offsets) - every):  # the last is repeated, for a call that overshoots
        offsets[every + plane] = min(plane, lengths[0] - 1) * PLANE_BYTES
    lists = np.zeros((len(probes), 1 + len(lengths), 2), np.int32)
    weights = np.empty((len(probes), len(lengths)), np.int32)
    ones = np.empty((2, bits), np.uint8)
    end = 0
    for pair in range(0, len(probes), 2):
        members = min(2, len(probes) - pair)
        for member in range(members):
            for plane in range(bits):
                bit = bit_of_plane[plane]
                ones[member, plane] = probes[pair + member, np.uint64(bit >> 3)] >> (bit & 7) & 1

        first = end
        for plane in range(lengths[0] if paired and members == 2 else 0):
            offsets[np.uint64(end)] = plane * PLANE_BYTES
            end += ones[0, plane] & ones[1, plane]
        end -= (end - first) % BATCH  # the rest stay in the probes' own lists
        shared = end - first
        lists[pair, 0, 0], lists[pair, 0, 1] = first, shared // BATCH
        for at in range(first, end):
            ones[0, offsets[at] // PLANE_BYTES] = ones[1, offsets[at] // PLANE_BYTES] = 0

        for member in range(members):
            start, weight = 0, shared
            for check in range(len(lengths)):
                first, stop = end, lengths[check]
                for plane in range(start, stop):
                    offsets[np.uint64(end)] = plane * PLANE_BYTES
                    end += ones[member, np.uint64(plane)]
                start, weight = stop, weight + end - first
                while (end - first) % BATCH:
                    offsets[end] = bits * PLANE_BYTES  # the plane of zeros
                    end += 1
                lists[pair + member, 1 + check, 0] = first
                lists[pair + member, 1 + check, 1] = (end - first) // BATCH
                weights[pair + member, check] = weight
    return Picks(offsets, lists, weights, every)
