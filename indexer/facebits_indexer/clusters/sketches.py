"""Links from groups to the groups that are most like them, found on short codes of their means."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Embeddings, Rows
from facebits_indexer.clusters.graph import VISITS, Graph
from facebits_indexer.clusters.linkage import Links
from facebits_indexer.clusters.means import Means, in_pieces
from facebits_indexer.engines import in_use

_NARROW = 256  # in more dimensions, mates have lower cosines, which take more bits to see
_NEAREST_TARGETS = 3
_ROWS_A_JOB = 512


class Effort(NamedTuple):
    lists: int  # that a probe visits
    neighbours: int  # that it keeps
    bits: int  # of a sketch


QUICK, THOROUGH = Effort(5, 4, 256), Effort(VISITS, 12, 320)


def links_from(means: Means, probes: Rows, effort: Effort, least: float, threads: int) -> Links:
    """Links with a cosine under `least` may be left out."""
    codes = _sketches(means, effort.bits, threads)
    bits = 8 * codes.shape[1]
    radius = math.ceil(bits * math.acos(np.clip(least, -1, 1)) / math.pi)
    k = effort.neighbours + 1
    return Links.between(*Graph(means, codes, probes, effort.lists, threads).search(k, radius)[:2])


def links_to(means: Means, probes: Rows, targets: Rows, threads: int) -> Links:
    """From each probe to its nearest few of the targets."""
    codes, probe_codes = (
        _sketches(means.take(rows), THOROUGH.bits, threads) for rows in (targets, probes)
    )
    nearest, _ = in_use().nearest_among(codes, probe_codes, _NEAREST_TARGETS, threads)
    return Links(probes.repeat(nearest.shape[1]), targets[nearest.ravel()])


def _sketches(means: Means, bits: int, threads: int) -> Codes:
    count, width = means.points.shape
    frame = _frame(width, bits if width <= _NARROW else 3 * bits)
    codes = np.empty((count, frame.shape[1] // 8), np.uint8)

    def sketch(piece: slice) -> None:
        codes[piece] = np.packbits(means.floats(piece) @ frame > 0, axis=1)

    in_pieces(sketch, count, threads, _ROWS_A_JOB)
    return codes


@lru_cache(maxsize=4)
def _frame(width: int, bits: int) -> Embeddings:
    """Random directions, since one person may lie along a single axis of the points."""
    random = np.random.default_rng(0)
    if width >= bits:  # these are nearly at right angles as they are
        return random.standard_normal((width, bits), np.float32)
    bases = np.linalg.qr(random.standard_normal((-(-bits // width), width, width))).Q
    return np.hstack(list(bases))[:, :bits].astype(np.float32)
