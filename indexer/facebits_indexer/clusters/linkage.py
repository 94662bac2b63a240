"""Average linkage on a neighbour graph, in rounds that each merge many groups."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Flags, Rows
from facebits_embedder.compiled import kernel
from facebits_indexer.clusters.bit_sums import BitSums

Floats: TypeAlias = NDArray[np.float64]


class Links(NamedTuple):
    """Pairs of groups, each pair once."""

    low: Rows
    high: Rows


class Verdict(NamedTuple):
    """On each link."""

    likeness: Floats  # higher is better
    passed: Flags  # its groups may merge now
    hopeful: Flags  # it is worth judging again in the next round


# Given the groups' sums, each face's group, and the links.
Judge: TypeAlias = Callable[[BitSums, Rows, Links], Verdict]


def links_between(left: Rows, right: Rows) -> Links:
    differ = left != right
    keys = np.sort(np.minimum(left, right)[differ] << 32 | np.maximum(left, right)[differ])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Links(keys >> 32, keys & 0xFFFFFFFF)


def agglomerate(faces: BitSums, groups: Rows, links: Links, judge: Judge) -> Rows:
    """Merge `groups` along `links` for as long as any passes, and return each face's new group."""
    sums = faces.merged(groups)
    while len(links.low):
        likeness, passed, hopeful = judge(sums, groups, links)
        if not passed.any():
            break
        into = _join(sums.sizes, links.low[passed], links.high[passed], likeness[passed])
        sums, groups = sums.merged(into), into[groups]
        links = links_between(into[links.low[hopeful]], into[links.high[hopeful]])
    return groups


@kernel
def _join(sizes: Rows, low: Rows, high: Rows, likeness: Floats) -> Rows:
    """The number of each group after one round of merging.

    Two groups that are each other's best merge. A group also joins its best if that is much larger
    and stays put, or a person with n photos would take n rounds to gather.
    """
    groups = np.arange(len(sizes))
    partners, best = groups.copy(), np.full(len(sizes), -np.inf)
    for link, value in enumerate(likeness):
        for group, other in ((low[link], high[link]), (high[link], low[link])):
            if value > best[group]:
                partners[group], best[group] = other, value
    roots = groups.copy()
    for group, partner in enumerate(partners):
        if partners[partner] == group:
            roots[group] = np.minimum(group, partner)
        elif sizes[partner] >= 2 * sizes[group]:
            roots[group] = partner
    for group in groups:
        while roots[roots[group]] != roots[group]:
            roots[group] = roots[roots[group]]
    numbers: Rows = np.cumsum(roots == groups) - 1
    return numbers[roots]
