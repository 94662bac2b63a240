"""Pairs of near codes, and the few of them that say it all. Both grow in step with the codes."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csgraph

from facebits_core.arrays import Codes, Flags, Rows
from facebits_indexer.clusters.bars import distinct
from facebits_indexer.clusters.copies import distinct_codes
from facebits_indexer.clusters.graph import VISITS, neighbour_graph
from facebits_indexer.engines import in_use

Floats: TypeAlias = NDArray[np.float64]

_NEIGHBOURS = 6
_NEIGHBOURS_IN_UNION = 20  # where a code's own side takes up some of them
_FEW_VISITS = 12  # of the graph's lists, by each code
_VERY_NEAR = 0.24  # of the bits; such neighbours are in a code's first few lists
_MAX_EXACT_SIDE = 50_000  # scanning this many costs a probe about what the graph does


class Links(NamedTuple):
    left: Rows
    right: Rows

    def at(self, which: Rows | Flags) -> Self:
        return type(self)(self.left[which], self.right[which])

    def turned(self, which: Flags) -> Self:
        left, right = self
        return type(self)(np.where(which, right, left), np.where(which, left, right))


def links_within(codes: Codes, radius: int, threads: int) -> Links:
    """From each code to its nearest, with left > right. Equal codes link to their first alone."""
    firsts, places = _distinct(codes)
    left, right = _graph(codes[firsts], _NEIGHBOURS, radius, threads)
    left, right = _once(np.maximum(left, right), np.minimum(left, right))
    copies = np.flatnonzero(firsts[places] != np.arange(len(codes)))
    return Links(np.append(firsts[left], copies), np.append(firsts[right], firsts[places[copies]]))


def links_across(probes: Codes, codes: Codes, radius: int, threads: int) -> Links:
    """From each probe to its nearest codes. Of equal codes, only the first is linked to."""
    (asked, places), (firsts, _) = _distinct(probes), _distinct(codes)
    if min(len(asked), len(firsts)) <= _MAX_EXACT_SIDE:
        rows, distances = in_use().nearest_among(codes[firsts], probes[asked], _NEIGHBOURS, threads)
        left, ranks = np.nonzero(distances <= radius)
        right = rows[left, ranks]
    else:
        union = np.concatenate([probes[asked], codes[firsts]])
        ends = _graph(union, _NEIGHBOURS_IN_UNION, radius, threads)
        low, high = np.minimum(*ends), np.maximum(*ends) - len(asked)
        crossing = (low < len(asked)) & (high >= 0)
        left, right = _once(low[crossing], high[crossing])
    table = coo_array((np.ones(len(left), bool), (left, right)), (len(asked), len(firsts)))
    left, right = table.tocsr()[places].nonzero()
    return Links(left.astype(np.int64), firsts[right])


def best_of_each(owners: Rows, costs: Rows | Floats) -> Rows:
    """The place of each owner's lowest cost; ties go to the earlier."""
    order = np.lexsort((costs, owners))
    return order[np.diff(owners[order], prepend=-1) > 0]


def forest(links: Links, costs: Rows | Floats, nodes: int) -> Rows:
    """The places of the cheapest links that connect all that the links do, cheapest first."""
    order = np.argsort(costs, kind="stable")
    graph = coo_array((np.arange(1.0, len(order) + 1), links.at(order)), (nodes, nodes))
    kept: Rows = order[np.sort(csgraph.minimum_spanning_tree(graph).data).astype(np.int64) - 1]
    return kept


def rooted(trees: Links, nodes: int) -> tuple[Flags, Rows]:
    """Which links to turn so that all lead from left to right to their tree's lowest node.

    Also each node's tree.
    """
    graph = coo_array((np.ones(len(trees.left)), trees), (nodes, nodes))
    _, groups = csgraph.connected_components(graph, directed=False)
    roots = np.unique(groups, return_index=True)[1]
    # One walk from a further node, which is the parent of all roots.
    ends = np.append(trees.left, np.full(len(roots), nodes)), np.append(trees.right, roots)
    graph = coo_array((np.ones(len(ends[0])), ends), (nodes + 1, nodes + 1))
    _, parents = csgraph.breadth_first_order(graph, nodes, directed=False)
    return parents[trees.left] != trees.right, groups.astype(np.int64)


def _graph(codes: Codes, k: int, radius: int, threads: int) -> Links:
    visits = _FEW_VISITS if radius < _VERY_NEAR * 8 * codes.shape[1] else VISITS
    rows, distances = neighbour_graph(codes, k + 1, threads, visits)
    left, ranks = np.nonzero((distances <= radius) & (rows != np.arange(len(codes))[:, None]))
    return Links(left, rows[left, ranks].astype(np.int64))


def _once(left: Rows, right: Rows) -> Links:
    keys = distinct(left << 32 | right)
    return Links(keys >> 32, keys & 0xFFFFFFFF)


def _distinct(codes: Codes) -> tuple[Rows, Rows]:
    """The first row of each different code, in order, and each row's place among them."""
    firsts, places = distinct_codes(codes)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[places]
