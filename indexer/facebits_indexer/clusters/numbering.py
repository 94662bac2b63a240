"""Giving new groups the ids of the clusters that they continue."""

import numpy as np

from facebits_core.arrays import Rows
from facebits_embedder.compiled import kernel


def continue_ids(groups: Rows, earlier: Rows, next_id: int) -> Rows:
    """Each face's cluster id, given its group and its earlier id or -1.

    An id goes to the group that has most of its faces, and a group takes the id that most of its
    faces had. The other groups get ids from `next_id` on, the largest group first.
    """
    sizes = np.bincount(groups)
    known = earlier >= 0
    ids = _match(*_pairs_by_count(groups[known], earlier[known]), len(sizes), next_id)
    fresh = np.flatnonzero((ids < 0) & (sizes > 0))
    ids[fresh[np.argsort(-sizes[fresh], kind="stable")]] = next_id + np.arange(len(fresh))
    return ids[groups]


def commonest(owners: Rows, values: Rows, count: int) -> Rows:
    """For each of `count` owners its commonest value, the lowest of equals, or -1 for none."""
    owners, values = _pairs_by_count(owners, values)
    chosen = np.full(count, -1)
    present, firsts = np.unique(owners, return_index=True)
    chosen[present] = values[firsts]
    return chosen


def by_first(keys: Rows) -> Rows:
    """Number the keys in the order in which they first appear."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]


def _pairs_by_count(left: Rows, right: Rows) -> tuple[Rows, Rows]:
    pairs, counts = np.unique_counts(left.astype(np.int64) << 32 | right)
    pairs = pairs[np.lexsort((pairs, -counts))]
    return pairs >> 32, pairs & 0xFFFFFFFF


@kernel
def _match(groups: Rows, earlier: Rows, count: int, next_id: int) -> Rows:
    ids, taken = np.full(count, -1), np.zeros(next_id, np.bool_)
    for pair, group in enumerate(groups):
        if ids[group] < 0 and not taken[earlier[pair]]:
            ids[group], taken[earlier[pair]] = earlier[pair], True
    return ids
