"""What keeps two groups of faces apart, however alike they are, and merging that obeys it."""

from typing import NamedTuple, Self

import numpy as np

from facebits_core.arrays import Flags, Rows
from facebits_embedder.compiled import kernel

_LOW = (1 << 32) - 1


class Bars(NamedTuple):
    """Two groups never merge if they are on different sides of one kind, or share a token.

    A side is a subject, say, and a token a photo that shows several faces.
    """

    sides: Rows  # [groups, kinds]; -1 is on no side
    tokens: Rows  # group << 32 | token, sorted, each once

    @classmethod
    def none(cls, groups: int) -> Self:
        return cls(np.empty((groups, 0), np.int64), np.empty(0, np.int64))

    def with_sides(self, sides: Rows) -> Self:
        return self._replace(sides=np.column_stack([self.sides, sides]))

    def with_tokens(self, holders: Rows, tokens: Rows) -> Self:
        """The new tokens are numbered from 0, and are distinct from those held."""
        first = (self.tokens & _LOW).max(initial=-1) + 1
        return self._replace(
            tokens=distinct(np.append(self.tokens, holders << 32 | first + tokens))
        )

    def merged(self, into: Rows) -> Self:
        """For when each group g has gone into the new group into[g]."""
        sides = np.full((into.max(initial=-1) + 1, self.sides.shape[1]), -1)
        for kind, column in enumerate(self.sides.T):
            sided = np.flatnonzero(column >= 0)
            sides[into[sided], kind] = column[sided]
        return type(self)(sides, distinct(into[self.tokens >> 32] << 32 | self.tokens & _LOW))

    def take(self, groups: Rows) -> Self:
        """For some of the groups, in rising order."""
        kept = self.tokens[np.isin(self.tokens >> 32, groups)]
        return type(self)(self.sides[groups], groups.searchsorted(kept >> 32) << 32 | kept & _LOW)

    def allow(self, left: Rows, right: Rows) -> Flags:
        return _allow(self.sides, self.tokens, left, right)

    def join(self, left: Rows, right: Rows) -> Rows:
        """Each group's new number, after merging along those links, in turn, that stay allowed."""
        return _join(self.sides.copy(), self.tokens, left, right)


def distinct(keys: Rows) -> Rows:
    """Sorted. `np.unique` takes several times as long."""
    keys, new = np.sort(keys), np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=new[1:])
    return keys[new]


@kernel
def _starts(tokens: Rows, groups: int) -> Rows:
    starts = np.zeros(groups + 1, np.int64)
    for held in tokens:
        starts[(held >> 32) + 1] += 1
    return np.cumsum(starts)


@kernel
def _opposed(sides: Rows, a: int, b: int) -> bool:
    for kind in range(sides.shape[1]):
        if sides[a, kind] != sides[b, kind] and sides[a, kind] >= 0 and sides[b, kind] >= 0:
            return True
    return False


@kernel
def _allow(sides: Rows, tokens: Rows, left: Rows, right: Rows) -> Flags:
    starts = _starts(tokens, len(sides))
    allowed = np.empty(len(left), np.bool_)
    for link in range(len(left)):
        a, b = left[link], right[link]
        allowed[link] = not _opposed(sides, a, b)
        if starts[a + 1] - starts[a] > starts[b + 1] - starts[b]:
            a, b = b, a
        for at in range(starts[a], starts[a + 1]):
            wanted = b << 32 | tokens[at] & _LOW
            found = starts[b] + np.searchsorted(tokens[starts[b] : starts[b + 1]], wanted)
            if found < starts[b + 1] and tokens[found] == wanted:
                allowed[link] = False
                break
    return allowed


@kernel
def _root(parents: Rows, group: int) -> int:
    while parents[group] != group:
        parents[group] = parents[parents[group]]
        group = parents[group]
    return group


@kernel
def _join(sides: Rows, tokens: Rows, left: Rows, right: Rows) -> Rows:
    groups = np.arange(len(sides))
    parents, starts = groups.copy(), _starts(tokens, len(sides))
    # Each root's tokens form a chain, and the shorter chain moves.
    counts, firsts, following = np.diff(starts), starts[:-1].copy(), np.arange(1, len(tokens) + 1)
    held = set(tokens)
    for link in range(len(left)):
        a, b = _root(parents, left[link]), _root(parents, right[link])
        if counts[a] > counts[b]:
            a, b = b, a
        barred, at = a == b or _opposed(sides, a, b), firsts[a]
        for _ in range(0 if barred else counts[a]):
            barred |= (b << 32 | tokens[at] & _LOW) in held
            at = following[at]
        if barred:
            continue
        at = firsts[a]
        for _ in range(counts[a]):
            held.add(b << 32 | tokens[at] & _LOW)
            following[at], firsts[b], at = firsts[b], at, following[at]
        parents[a], counts[b] = b, counts[a] + counts[b]
        for kind in range(sides.shape[1]):
            sides[b, kind] = max(sides[a, kind], sides[b, kind])
    numbers, count = np.full(len(groups), -1), 0
    for group in range(len(groups)):  # numbered by their first members, whichever became the root
        root = _root(parents, group)
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        numbers[group] = numbers[root]
    return numbers
