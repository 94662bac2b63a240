"""Each probe's best face among given pairs, where identification would search for them."""

from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Distances, Rows
from facebits_indexer.coding import Probes
from facebits_indexer.scales import Scale, Scores, hamming_scale
from facebits_indexer.snapshot import Snapshot

SHORTLIST = 8  # a probe's nearest faces, of which one all but always re-scores best


class Pairs(NamedTuple):
    probes: Rows
    faces: Rows
    distances: Distances


class Best(NamedTuple):
    """One pair for each probe that has any, in order of probe."""

    probes: Rows
    faces: Rows
    distances: Distances
    scores: Scores


def scale_of(snapshot: Snapshot, probes: Probes) -> Scale:
    return probes.floats.scale if probes.floats else hamming_scale(snapshot.generation.embedder)


def best_pairs(probes: Probes, codes: Codes, pairs: Pairs, scale: Scale) -> Best:
    """`pairs.faces` are rows of `codes`. Ties go to the pair that comes first."""
    near = _lowest(pairs.probes, pairs.distances, SHORTLIST if probes.floats else 1)
    which, faces, distances = pairs.probes[near], pairs.faces[near], pairs.distances[near]
    if probes.floats is None:
        return Best(which, faces, distances, scale.scores_at(distances))
    scores = probes.floats.scale.scores(probes.floats.probes, which, codes[faces])
    best = _lowest(which, -scores, 1)
    return Best(which[best], faces[best], distances[best], scores[best])


def _lowest(owners: Rows, values: Distances | Scores, count: int) -> Rows:
    """The places of each owner's `count` lowest values, in order of owner and then of value."""
    order = np.lexsort((values, owners))
    ranks = np.arange(len(order)) - owners[order].searchsorted(owners[order])
    return order[ranks < count]
