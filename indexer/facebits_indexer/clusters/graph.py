"""Each face's nearest faces: among all where they are few, and else in the lists nearest to it."""

import math

import numpy as np

from facebits_core.arrays import Codes, Distances, Flags, Rows
from facebits_core.progress import report
from facebits_indexer.clusters.copies import shuffled_rows
from facebits_indexer.clusters.means import Means, own_threads
from facebits_indexer.clusters.routing import find_centres, nearest_centres
from facebits_indexer.clusters.space import keyless_points
from facebits_indexer.engines import in_use
from facebits_indexer.scan.planes import LANES

VISITS = 32  # lists, in a thorough search

_MIN_LIST = 2 * LANES  # on average; a list fills whole blocks, so shorter ones waste lanes
_ROUTING_COST = 8  # of measuring a point against a centre, in comparisons of codes
_DIMENSIONS = 128


class Graph:
    """The groups' means decide which lists a probe visits, and the scan compares their codes."""

    def __init__(self, means: Means, codes: Codes, probes: Rows, visits: int, threads: int) -> None:
        self._bits = 8 * codes.shape[1]
        count = _count_lists(len(codes), len(probes), visits)
        if count == 1:
            homes, routes = np.zeros(len(codes), np.uint16), np.zeros((len(probes), 1), np.uint16)
        else:
            report("Making lists")
            centres = find_centres(means, count, threads)
            routes = nearest_centres(means, probes, centres, visits, threads)
            homes, others = np.empty(len(codes), np.uint16), np.ones(len(codes), bool)
            homes[probes], others[probes] = routes[:, 0], False
            homes[others] = nearest_centres(means, np.flatnonzero(others), centres, 1, threads)[
                :, 0
            ]
        # Neighbours visit many of the same lists, and a list is read once for a whole batch.
        order = np.argsort(routes[:, 0], kind="stable")
        self._probes, self._routes = probes[order], routes[order]
        sizes = np.bincount(homes, minlength=count)
        members = np.split(np.argsort(homes, kind="stable"), np.cumsum(sizes)[:-1])
        self._lists = in_use().listed(codes, members, threads)

    def search(
        self,
        k: int,
        radius: int,
        asking: Flags | None = None,
        among: Flags | None = None,
        groups: Rows | None = None,
    ) -> tuple[Rows, Rows, Distances]:
        """Probes, their neighbours and the distances. A probe's own come together, nearest first.

        Given `groups`, a probe keeps only the nearest of its k that is in another group.
        """
        probes, routes, radius = self._probes, self._routes, min(radius, self._bits)
        if asking is not None:
            probes, routes = probes[asking[probes]], routes[asking[probes]]
        parts, done = [(np.empty(0, int), np.empty(0, int), np.empty(0, np.int32))], 0
        for starts, right, distances in self._lists.search(probes, routes, k, radius, among):
            left = probes[done : done + len(starts) - 1].repeat(np.diff(starts))
            if groups is not None:
                kept = np.flatnonzero(groups[left] != groups[right])
                kept = kept[np.diff(left[kept], prepend=-1) != 0]
                left, right, distances = left[kept], right[kept], distances[kept]
            parts.append((left, right, distances))
            done += len(starts) - 1
            report("Finding neighbours", done, len(probes))
        lefts, rights, found = zip(*parts, strict=True)
        return np.concatenate(lefts), np.concatenate(rights), np.concatenate(found)


def neighbour_graph(codes: Codes, k: int, threads: int, visits: int) -> tuple[Rows, Distances]:
    """[len(codes), min(k, len(codes))], nearest first. A code may be among its own."""
    if _count_lists(len(codes), len(codes), visits) == 1:
        return in_use().nearest_among(codes, codes, k, threads)
    order, each, bits = shuffled_rows(codes), np.arange(len(codes)), 8 * codes.shape[1]
    with own_threads():
        points = keyless_points(codes, order, _DIMENSIONS, threads)
        left, right, found = Graph(points, codes[order], each, visits, threads).search(k, bits)
    starts = np.flatnonzero(np.diff(left, prepend=-1))
    places = order[left], np.arange(len(left)) - starts.repeat(np.diff(starts, append=len(left)))
    rows, distances = each[:, None].repeat(k, axis=1), np.full((len(codes), k), bits, np.int32)
    rows[places], distances[places] = order[right], found
    return rows, distances


def _count_lists(codes: int, probes: int, visits: int) -> int:
    """1 where comparing each probe with all codes is hardly slower."""
    count = max(1, min(codes // _MIN_LIST, math.isqrt(codes)))
    by_lists = 2 * probes * codes * visits / count + codes * count * _ROUTING_COST
    return count if by_lists < probes * codes else 1
