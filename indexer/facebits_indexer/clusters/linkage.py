"""Average linkage on a neighbour graph, in rounds that each merge many groups."""

from collections.abc import Callable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from facebits_core.arrays import Flags, Rows
from facebits_core.progress import report
from facebits_embedder.compiled import kernel
from facebits_indexer.clusters.bars import Bars, distinct
from facebits_indexer.clusters.means import Floats, Means


class Groups(NamedTuple):
    means: Means
    bars: Bars
    pulls: Floats  # the likeness that a group's faces have, on average, to anybody
    of_face: Rows

    @classmethod
    def of_each(cls, faces: Means, bars: Bars, pulls: Floats) -> Self:
        return cls(faces, bars, pulls, np.arange(len(pulls)))

    def __len__(self) -> int:
        return len(self.pulls)

    def merged(self, into: Rows) -> Self:
        """It uses up these groups' means."""
        means = self.means.merged(into)
        pulls = (np.bincount(into, self.pulls * self.means.sizes) / means.sizes).astype(np.float32)
        return type(self)(means, self.bars.merged(into), pulls, into[self.of_face])


class Links(NamedTuple):
    """Pairs of groups, each pair once."""

    low: Rows
    high: Rows

    @classmethod
    def between(cls, left: Rows, right: Rows) -> Self:
        keys = distinct(_pair_keys(left, right))
        return cls(keys >> 32, np.bitwise_and(keys, 0xFFFFFFFF, out=keys))

    def where(self, kept: Flags) -> Self:
        return type(self)(self.low[kept], self.high[kept])


class Verdict(NamedTuple):
    """On each link."""

    likeness: Floats  # higher is better
    passed: Flags  # its groups may merge now
    hopeful: Flags  # it is worth judging again in the next round


Judge: TypeAlias = Callable[[Groups, Links], Verdict]


def agglomerate(groups: Groups, links: Links, judge: Judge) -> tuple[Groups, Links]:
    """Merge along the links for as long as any passes, and return those that are left too."""
    while len((links := links.where(groups.bars.allow(*links))).low):
        report("Merging")
        likeness, passed, hopeful = judge(groups, links)
        if not passed.any():
            break
        into = groups.bars.join(*_moves(groups.means.sizes, *links, likeness, passed))
        groups = groups.merged(into)
        links = Links.between(*(into[ends[hopeful]] for ends in links))
    return groups, links


def _moves(
    sizes: Rows, low: Rows, high: Rows, likeness: Floats, passed: Flags
) -> tuple[Rows, Rows]:
    """The merges of one round, the surest first.

    Two groups that are each other's best merge. A group also joins its best if that is much larger,
    or a person with n photos would take n rounds to gather.
    """
    partners, best = _partners(len(sizes), low, high, likeness, passed)
    each = np.arange(len(sizes))
    mutual = (partners[partners] == each) & (partners < each)
    moving = np.flatnonzero(mutual | (sizes[partners] >= 2 * sizes))
    moving = moving[np.argsort(-best[moving], kind="stable")]
    return moving, partners[moving]


@kernel
def _pair_keys(left: Rows, right: Rows) -> Rows:
    keys, count = np.empty(len(left), np.int64), 0
    for link in range(len(left)):
        keys[count] = min(left[link], right[link]) << 32 | max(left[link], right[link])
        count += left[link] != right[link]
    return keys[:count]


@kernel
def _partners(
    groups: int, low: Rows, high: Rows, likeness: Floats, passed: Flags
) -> tuple[Rows, Floats]:
    partners, best = np.arange(groups), np.full(groups, -np.inf, np.float32)
    for link, value in enumerate(likeness):
        for group, other in ((low[link], high[link]), (high[link], low[link])):
            if passed[link] and value > best[group]:
                partners[group], best[group] = other, value
    return partners, best
