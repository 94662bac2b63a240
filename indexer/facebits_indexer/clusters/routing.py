"""Centres among the points, and the few that each point is nearest to."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Embeddings, Rows
from facebits_embedder.compiled import kernel
from facebits_embedder.frame import unit_rows
from facebits_indexer.clusters.means import Floats, Means, in_pieces
from facebits_indexer.clusters.numbering import by_first

Keys: TypeAlias = NDArray[np.int32]

_SAMPLE_A_CENTRE = 32
_ITERATIONS = 3
_SCORES_A_JOB = 1 << 18  # so that they stay in cache
_LOWEST = -(1 << 30)


def find_centres(means: Means, count: int, threads: int) -> Embeddings:
    """By spherical k-means. The groups must come in no meaningful order."""
    sample = np.arange(min(count * _SAMPLE_A_CENTRE, len(means.sizes)))
    centres = unit_rows(means.floats(slice(count)))
    for _ in range(_ITERATIONS):
        nearest = nearest_centres(means, sample, centres, 1, threads)[:, 0].astype(np.int64)
        into = by_first(nearest)
        moved = Means(means.points[sample], np.ones_like(sample)).merged(into)
        centres[nearest] = unit_rows(moved.floats(slice(None)))[into]
    return centres


def nearest_centres(
    means: Means, rows: Rows, centres: Embeddings, count: int, threads: int
) -> NDArray[np.uint16]:
    """[len(rows), count], in the order that `highest` gives."""
    nearest = np.empty((len(rows), count), np.uint16)
    columns = np.ascontiguousarray(centres.T)

    def route(piece: slice) -> None:
        nearest[piece] = highest(means.floats(rows[piece]) @ columns, count)

    in_pieces(route, len(nearest), threads, max(64, _SCORES_A_JOB // len(centres)))
    return nearest


@kernel
def highest(cosines: Floats, wanted: int) -> NDArray[np.uint16]:
    """The columns of each row's highest: the very highest first, then the others in any order.

    All of it runs on vectors, as a heap would not. A row is first folded onto a few lanes, of which
    each keeps its highest, so about one in twenty of the others is passed over for the next.
    """
    columns, out = cosines.shape[1], np.empty((len(cosines), wanted), np.uint16)
    lanes = min(columns, 32 * -(-wanted // 4))
    keys, chosen = np.empty(lanes, np.int32), np.empty(lanes + 1, np.uint16)
    for row in range(len(cosines)):
        keys[:] = _LOWEST
        for start in range(0, columns, lanes):
            _fold(cosines[row, start : start + lanes], np.int32(start), keys)
        best = _greatest(keys)
        low, high, found = _LOWEST, best + 1, 1
        floor = best
        while found != wanted:  # bisect for the lowest key that is wanted
            floor = max((low + high) // 2, high - (1 << 26))
            found = _count_from(keys, np.int32(floor))
            low, high = (floor, high) if found >= wanted else (low, floor)
        out[row, 0], taken = best & 0xFFFF, 0
        for key in keys:
            chosen[np.uint64(taken)] = key & 0xFFFF
            taken += (key >= floor) & (key != best)
        for place in range(1, wanted):
            out[row, place] = chosen[place - 1]
    return out


@kernel
def _fold(cosines: Floats, first: np.int32, keys: Keys) -> None:
    """A key is a cosine, then its column, so that no two are equal."""
    for lane in range(len(cosines)):
        steps = np.int32(cosines[lane] * np.float32(16_000))
        keys[lane] = max(keys[lane], np.int32(np.int32(steps << 16) | np.int32(first + lane)))


@kernel
def _greatest(keys: Keys) -> int:
    best = keys[0]
    for lane in range(len(keys)):
        best = max(best, keys[lane])
    return int(np.int64(best))


@kernel
def _count_from(keys: Keys, floor: np.int32) -> int:
    count = np.int32(0)
    for lane in range(len(keys)):
        count = np.int32(count + np.int32(keys[lane] >= floor))
    return int(count)
