"""When two groups of faces are one person: while their link stands out from strangers' links."""

import numpy as np

from facebits_core.arrays import Codes, Rows
from facebits_embedder.calibration import Strangers, bulk_of
from facebits_indexer.clusters.bit_sums import BitSums
from facebits_indexer.clusters.linkage import Floats, Links, Verdict
from facebits_indexer.scan import nearest_among

_PRIOR_PEOPLE = 30  # the embedder's calibration weighs as much as this many of the gallery's people
_MIN_CROWD, _MAX_CROWD = 200, 1024  # people, among whom a face's look-alikes are sought
_LOOK_ALIKES = slice(4, 12)  # by rank; the nearest few may be the same person
_TAIL_LEFT = 0.4  # of the calibration's, once crowding has explained the rest

_MAX_FPIR = 0.1  # the loosest level: this share of groups would find a stranger as alike
_MIN_GROUPS = 50  # fewer groups than this loosen the level no further
_FALSE_COST = 3  # a wrong link costs as much as this many missed ones
_SIGNIFICANCE = 8  # standard deviations by which all the merges must exceed chance
_HOPELESS = 0.7  # of the loosest level

_COHESION_POWER = 0.35
_MIN_COHESION = 0.3  # less is a mixed group, which must not gain from being so
_RELATIVES = 0.04  # of likeness, for each e-fold of the smaller group


class MergeRule:
    """Likeness is 1 - 2 * distance / bits, less each face's pull: what it shares with strangers.

    `people` are rows of different people, from whom the rule learns what strangers look like.
    """

    def __init__(self, codes: Codes, people: Rows, prior: Strangers, threads: int) -> None:
        bits = self._bits = 8 * codes.shape[1]
        faces = BitSums.of_each(codes)
        trust = len(people) ** 2 / (len(people) ** 2 + _PRIOR_PEOPLE**2)

        # This is re-centring every code on the people's mean, shrunk by `trust`.
        each, into = np.arange(len(codes)), np.full(len(codes), -1)
        into[people] = 0
        common = 1 - 2 * faces.distances(each, faces.merged(into), np.zeros_like(each)) / bits
        self._pulls = trust * (common - trust * common[people].mean() / 2)

        spread, tail = prior.spread, prior.tail
        if len(people) > 1:
            spread += trust * (self._spread(faces, people) - spread)
        if len(people) >= _MIN_CROWD:
            self._pulls += self._crowding(codes, people[:_MAX_CROWD], threads) / 2
            tail *= _TAIL_LEFT
        self._levels = 1 - 2 * np.arange(bits + 1) / bits
        self._chances = np.exp(-Strangers(0.5, spread, tail).rarities(bits))

    def judge(self, sums: BitSums, groups: Rows, links: Links) -> Verdict:
        pulls = np.bincount(groups, self._pulls) / sums.sizes
        likeness = self._likeness(sums, pulls, *links)

        # What a link would be worth between two single faces. Averaging over varied photos makes
        # chance likeness rarer, but it cannot hide a relative's, which large groups show clearly.
        each = np.arange(len(sums.sizes))
        cohesion = self._likeness(sums, pulls, each, each) / np.maximum(
            1 - 2 * pulls, _MIN_COHESION
        )
        luck = np.clip(cohesion, _MIN_COHESION, 1) ** _COHESION_POWER
        smaller = np.minimum(sums.sizes[links.low], sums.sizes[links.high])
        scores = likeness / (luck[links.low] * luck[links.high]) - _RELATIVES * np.log(smaller)

        best = np.full(len(each), -np.inf)
        for ends in links:
            np.maximum.at(best, ends, scores)
        level, loosest = self._level(best, merged=len(groups) - len(each))
        return Verdict(likeness, scores >= level, scores >= _HOPELESS * loosest)

    def _spread(self, faces: BitSums, people: Rows) -> float:
        left = np.tile(np.arange(len(people)), 16)
        right = (left + np.random.default_rng(0).integers(1, len(people), len(left))) % len(people)
        likeness = self._likeness(faces, self._pulls, people[left], people[right])
        distances = np.rint((1 - likeness) * self._bits / 2).clip(0, self._bits).astype(np.intp)
        return bulk_of(np.bincount(distances, minlength=self._bits + 1))[1]

    def _crowding(self, codes: Codes, people: Rows, threads: int) -> Floats:
        """How much more alike each face's look-alikes are than most people's.

        Face models tell people apart less well in some populations, which one level would merge.
        """
        rows, distances = nearest_among(codes[people], codes, _LOOK_ALIKES.stop, threads)
        likeness = 1 - 2 * distances / self._bits - self._pulls[people][rows]
        nearby: Floats = likeness[:, _LOOK_ALIKES].mean(axis=1) - self._pulls
        return nearby - float(np.median(nearby[people]))

    def _likeness(self, sums: BitSums, pulls: Floats, left: Rows, right: Rows) -> Floats:
        plain: Floats = 1 - 2 * sums.distances(left, sums, right) / self._bits
        return plain - pulls[left] - pulls[right]

    def _level(self, best: Floats, merged: int) -> tuple[float, float]:
        """Where the groups that pass most outweigh those that would by chance, and its floor."""
        fpirs = max(len(best), _MIN_GROUPS) * self._chances
        levels = self._levels[: max(1, np.count_nonzero(fpirs <= _MAX_FPIR))]
        passing = len(best) - np.searchsorted(np.sort(best), levels)
        by_chance = len(best) * fpirs[: len(levels)]
        significant = merged + passing - by_chance >= _SIGNIFICANCE * np.sqrt(by_chance)
        gains = passing * significant - _FALSE_COST * by_chance
        return float(levels[np.argmax(gains)]), float(levels[-1])
