"""Centres among the points, and the few that each point is nearest to."""

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Embeddings, Rows
from facebits_embedder.compiled import kernel
from facebits_embedder.frame import unit_rows
from facebits_indexer.clusters.means import Floats, Means, in_pieces

_SAMPLE_A_CENTRE = 32
_ITERATIONS = 3
_SCORES_A_JOB = 1 << 18  # so that they stay in cache


def find_centres(means: Means, count: int, threads: int) -> Embeddings:
    """By spherical k-means. The groups must come in no meaningful order."""
    sample = means.take(slice(count * _SAMPLE_A_CENTRE))
    centres = unit_rows(sample.floats(slice(count)))
    for _ in range(_ITERATIONS):
        nearest = nearest_centres(sample, np.arange(len(sample.sizes)), centres, 1, threads)[:, 0]
        used, into = np.unique_inverse(nearest)
        evenly = sample._replace(sizes=np.ones_like(sample.sizes))
        centres[used] = unit_rows(evenly.merged(into, threads).floats(slice(None)))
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
def _count_above(keys: NDArray[np.int32], floor: np.int32) -> int:
    count = np.int32(0)
    for key in keys:
        count = np.int32(count + np.int32(key >= floor))
    return int(count)


@kernel
def highest(scores: Floats, wanted: int) -> NDArray[np.uint16]:
    """The columns of each row's highest cosines: the highest first, the others in any order.

    It bisects for the lowest that is wanted, since counting runs on vectors and a heap does not.
    """
    columns, out = scores.shape[1], np.empty((len(scores), wanted), np.uint16)
    keys, chosen = np.empty(columns, np.int32), np.empty(columns + 1, np.uint16)
    for row in range(len(scores)):
        best = np.int32(-(1 << 31))
        for column in range(columns):  # a key is the score, then its column, so that none tie
            key = np.int32(np.int32(scores[row, column] * np.float32(16000)) << 16 | column)
            keys[column], best = key, max(best, key)
        low, high, found = -(1 << 30), np.int64(best) + 1, 0
        floor = np.int64(best) if wanted == 1 else np.int64(best) * 5 // 8
        while found != wanted and wanted > 1:
            found = _count_above(keys, np.int32(floor))
            low, high = (floor, high) if found >= wanted else (low, floor)
            floor = low if found == wanted else max((low + high) // 2, high - (1 << 27))
        out[row, 0], taken = best & 0xFFFF, 0
        for column in range(columns if wanted > 1 else 0):
            chosen[taken] = column
            taken += (keys[column] >= floor) & (keys[column] != best)
        out[row, 1:] = chosen[: wanted - 1]
    return out
