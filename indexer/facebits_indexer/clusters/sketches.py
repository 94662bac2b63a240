"""Links from groups to the groups that are most like them, found on short codes of their means."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Embeddings, Rows
from facebits_indexer.clusters.graph import VISITS, Graph
from facebits_indexer.clusters.linkage import Links
from facebits_indexer.clusters.means import Means, in_pieces

_BITS = 512
_NARROW = 256  # in more dimensions, mates have lower cosines, which take more bits to see
_ROWS_A_JOB = 512


class Effort(NamedTuple):
    lists: int  # that a probe visits
    neighbours: int  # that it keeps


QUICK, THOROUGH = Effort(6, 6), Effort(VISITS, 12)


def links_from(means: Means, probes: Rows, effort: Effort, least: float, threads: int) -> Links:
    """Links with a cosine under `least` may be left out."""
    codes = _sketches(means, threads)
    bits = 8 * codes.shape[1]
    radius = int(bits * math.acos(np.clip(least, -1, 1)) / math.pi + math.sqrt(bits) / 2)
    graph = Graph(means, codes, probes, effort.lists, threads)
    left, right, _ = graph.search(effort.neighbours + 1, radius)
    return Links.between(left, right)


def _sketches(means: Means, threads: int) -> Codes:
    frame, count = _frame(means.points.shape[1]), len(means.points)
    codes = np.empty((count, frame.shape[1] // 8), np.uint8)

    def sketch(piece: slice) -> None:
        codes[piece] = np.packbits(means.floats(piece) @ frame > 0, axis=1)

    in_pieces(sketch, count, threads, _ROWS_A_JOB)
    return codes


@lru_cache(maxsize=4)
def _frame(width: int) -> Embeddings:
    """Random directions, since one person may lie along a single axis of the points."""
    bits, random = _BITS if width <= _NARROW else 2 * _BITS, np.random.default_rng(0)
    if width >= bits:  # these are nearly at right angles as they are
        return random.standard_normal((width, bits), np.float32)
    bases = np.linalg.qr(random.standard_normal((-(-bits // width), width, width))).Q
    return np.hstack(list(bases))[:, :bits].astype(np.float32)
