"""Whether two groups of faces show one person, and how sure that is among so many comparisons."""

from typing import NamedTuple, Self

import numpy as np

from facebits_core.arrays import Codes, Rows, Words
from facebits_embedder.compiled import kernel
from facebits_indexer.duplicates.bit_sums import BitSums
from facebits_indexer.duplicates.chance import true_shares
from facebits_indexer.duplicates.links import Floats, Links
from facebits_indexer.duplicates.parts import Parts, cosines
from facebits_indexer.duplicates.sides import Side
from facebits_indexer.scan.circuits import count_bits
from facebits_indexer.thresholds import PHOTOS_POWER

_MAX_FACES = 32  # of a part, that are compared one by one
_MAX_FPIR = 0.01  # a match that this share of strangers would have is never listed
_CAUTION = 2  # times the calibrated false matches are reckoned with, as they can be that far off
_SLACK = 0.04  # of the bits; two parts' typical codes may be that much farther than their best pair


class People(NamedTuple):
    """A gallery's parts, ready to be compared."""

    side: Side
    faces: BitSums
    sums: BitSums
    members: Rows  # part p is stood for by the faces members[starts[p] : starts[p + 1]]
    starts: Rows
    typical: Codes  # each part's bits by majority

    @classmethod
    def of(cls, side: Side, parts: Parts) -> Self:
        faces = BitSums.of_each(side.codes)
        if len(parts.firsts) == len(side.codes):
            each = np.arange(len(side.codes) + 1)
            return cls(side, faces, faces, each[:-1], each, side.codes)
        sums = faces.merged(parts.of_faces)
        counts = np.minimum(sums.sizes, _MAX_FACES)
        starts, owners = np.append(0, counts.cumsum()), np.arange(len(counts)).repeat(counts)
        evenly = (np.arange(len(owners)) - starts[owners]) * sums.sizes[owners] // counts[owners]
        in_order = np.argsort(parts.of_faces, kind="stable")
        members = in_order[(sums.sizes.cumsum() - sums.sizes)[owners] + evenly]
        return cls(side, faces, sums, members, starts, _majorities(side.codes, members, starts))


class Matches(NamedTuple):
    parts: Links
    faces: Links  # the nearest pair
    chances: Floats  # that two strangers match as well

    def at(self, which: Rows) -> Self:
        return type(self)(self.parts.at(which), self.faces.at(which), self.chances[which])


class Comparison:
    """Of the parts of one gallery with those of another, or with its own."""

    def __init__(self, mine: People, theirs: People) -> None:
        self._mine, self._theirs = mine, theirs
        self._rates = np.maximum(mine.side.false_match_rates, theirs.side.false_match_rates)
        ours, others = len(mine.typical), len(theirs.typical)
        self._pairs = ours * (ours - 1) / 2 if mine is theirs else ours * others
        self._max_chance = _MAX_FPIR / max(1, others)
        loosest = int(self._rates.searchsorted(self._max_chance, "right")) - 1
        slack = 0 if mine.sums is mine.faces and theirs.sums is theirs.faces else _SLACK
        self.radius = max(0, loosest + round(slack * mine.side.bits))  # of typical codes

    def matches(self, parts: Links) -> Matches:
        """Those of the linked parts that may be one person."""
        mine, theirs = self._mine, self._theirs
        left, right, nearest = _nearest_pairs(
            *(mine.faces.digits, mine.members, mine.starts, parts.left),
            *(theirs.faces.digits, theirs.members, theirs.starts, parts.right),
        )
        # One odd photo among many can resemble anybody, so the parts' means must be as near too.
        centre = (mine.side.strangers[0] + theirs.side.strangers[0]) / 2
        of_means = centre * (1 - cosines(mine.sums, theirs.sums, parts, centre))
        distances = np.maximum(nearest, np.rint(of_means).astype(np.int64)).clip(0, mine.side.bits)
        compared = np.diff(mine.starts)[parts.left] * np.diff(theirs.starts)[parts.right]
        chances = self._rates[distances] * compared**PHOTOS_POWER
        found = Matches(parts, Links(left, right), chances)
        return found.at(np.flatnonzero(chances <= self._max_chance))

    def confidences(self, chances: Floats) -> Floats:
        return true_shares(chances * self._pairs * _CAUTION)


@kernel
def _majorities(codes: Codes, members: Rows, starts: Rows) -> Codes:
    """A tie goes to the first face's bit, so that no key changes the outcome."""
    typical = np.zeros((len(starts) - 1, codes.shape[1]), np.uint8)
    votes = np.empty(codes.shape[1], np.uint8)
    for part in range(len(typical)):
        count, first = starts[part + 1] - starts[part], members[starts[part]]
        for bit in range(8):
            for byte in range(len(votes)):
                votes[byte] = codes[first, byte] >> bit & 1
            for face in members[starts[part] : starts[part + 1]]:
                for byte in range(len(votes)):
                    votes[byte] += 2 * (codes[face, byte] >> bit & 1)
            for byte in range(len(votes)):
                typical[part, byte] |= (votes[byte] > count) << bit
    return typical


@kernel
def _nearest_pairs(
    codes: Words,
    members: Rows,
    starts: Rows,
    parts: Rows,
    other_codes: Words,
    other_members: Rows,
    other_starts: Rows,
    other_parts: Rows,
) -> tuple[Rows, Rows, Rows]:
    left, right, nearest = np.empty_like(parts), np.empty_like(parts), np.empty_like(parts)
    for link in range(len(parts)):
        part, other_part = parts[link], other_parts[link]
        nearest[link] = 64 * codes.shape[1] + 1
        for face in members[starts[part] : starts[part + 1]]:
            for other in other_members[other_starts[other_part] : other_starts[other_part + 1]]:
                distance = 0
                for word in range(codes.shape[1]):
                    distance += count_bits(codes[face, word] ^ other_codes[other, word])
                if distance < nearest[link]:
                    left[link], right[link], nearest[link] = face, other, distance
    return left, right, nearest
