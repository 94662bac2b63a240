"""DBSCAN by Hamming distance, in linear memory however many faces are near each other."""

import numpy as np

from facebits_core.arrays import Codes, Distances, Flags, Rows
from facebits_embedder.calibration import Strangers, bulk_of
from facebits_indexer.clusters.bars import Bars
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.graph import VISITS, Graph
from facebits_indexer.clusters.means import Means
from facebits_indexer.clusters.merge_rule import leeway
from facebits_indexer.clusters.population import random_pairs, trust_in

_FPIR = 0.01  # the share of faces that have a stranger within the default radius
_MIN_FACES = 50  # fewer widen it no further
_NEIGHBOURS = 16
_LARGE = 256  # faces in a group that is worth a search of its own


def radius_for(people: Codes, prior: Strangers, faces: int, looseness: float) -> int:
    """From the embedder's calibration, and from a code each of some of the gallery's people."""
    bits, trust, strangers = 8 * people.shape[1], trust_in(len(people)), prior
    if len(people) > 1:
        left, right = random_pairs(len(people))
        distances = np.bitwise_count(people[left] ^ people[right]).sum(axis=1, dtype=np.int64)
        centre, spread = bulk_of(np.bincount(distances, minlength=bits + 1))
        strangers = Strangers(
            prior.centre + trust * (centre - prior.centre),
            prior.spread + trust * (spread - prior.spread),
            prior.tail,
        )
    return max(0, strangers.distance_for(_FPIR * leeway(looseness) / max(faces, _MIN_FACES), bits))


def group(
    faces: Means,
    codes: Codes,
    copies: Rows,
    known: Constraints,
    radius: int,
    min_faces: int,
    threads: int,
) -> Rows:
    """Each face's group. It counts as many times as it has `copies`. Noise stays alone."""
    graph = Graph(faces, codes, np.arange(len(codes)), VISITS, threads)
    k = max(_NEIGHBOURS, min_faces)
    left, right, distances = graph.search(k, radius)
    core = np.bincount(left, copies[right], len(codes)) >= min_faces
    inner = core[left] & core[right]
    groups = _join(known.ties, known.bars, left[inner], right[inner], distances[inner])

    # A face with a full list may have more neighbours, so its group looks beyond itself.
    crowded = asking = np.bincount(left, minlength=len(codes)) == k
    while asking.any():
        before, found = np.bincount(groups)[groups], _beyond(graph, groups, core, asking, radius)
        groups = _join(groups, known.bars, *found)
        asking = crowded & (np.bincount(groups)[groups] > before)

    edge = np.flatnonzero(~core[left] & core[right])
    edge = edge[np.unique(left[edge], return_index=True)[1]]  # to the nearest core face alone
    return _join(groups, known.bars, left[edge], right[edge], distances[edge])


def _beyond(
    graph: Graph, groups: Rows, core: Flags, asking: Flags, radius: int
) -> tuple[Rows, Rows, Distances]:
    """For each face that asks, a link to a core face of another group, if it has any."""
    large = np.bincount(groups)[groups] >= _LARGE
    found = [graph.search(_LARGE, radius, asking & ~large, core, groups)]
    for own in np.unique(groups[asking & large]):
        found.append(graph.search(1, radius, asking & (groups == own), core & (groups != own)))
    left, right, distances = map(np.concatenate, zip(*found, strict=True))
    return left, right, distances


def _join(groups: Rows, bars: Bars, left: Rows, right: Rows, distances: Distances) -> Rows:
    order = np.argsort(distances, kind="stable")
    return bars.merged(groups).join(groups[left[order]], groups[right[order]])[groups]
