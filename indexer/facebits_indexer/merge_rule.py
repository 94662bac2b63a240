"""When two groups of faces are one person: while their link stands out from strangers' links."""

from dataclasses import replace

import numpy as np

from facebits_core.arrays import Rows
from facebits_embedder.calibration import Calibration, bulk_of
from facebits_indexer.bit_sums import BitSums
from facebits_indexer.linkage import Floats, Links, Verdict

_PRIOR_PEOPLE = 30  # the embedder's calibration weighs as much as this many of the gallery's people
_MAX_FPIR = 0.1  # the loosest level: this share of groups would find a stranger as alike
_MIN_GROUPS = 50  # fewer groups than this loosen the level no further
_FALSE_COST = 3  # a wrong link costs as much as this many missed ones
_SIGNIFICANCE = 8  # standard deviations by which all the merges must exceed chance
_COHESION_POWER = 0.35
_MIN_COHESION = 0.3  # lower than a person's, so a mixed group must not gain from it
_RELATIVES = 0.025  # of likeness, for each e-fold of the smaller group
_HOPELESS = 0.7  # of the loosest level


class MergeRule:
    """Likeness is 1 - 2 * distance / bits, less each face's pull: what it shares with everybody.

    `people` are faces of different people, from whom the rule learns what everybody looks like.
    """

    def __init__(self, faces: BitSums, people: Rows, prior: Calibration, bits: int) -> None:
        self._bits = bits
        trust = len(people) ** 2 / (len(people) ** 2 + _PRIOR_PEOPLE**2)
        each, into = np.arange(len(faces.sizes)), np.full(len(faces.sizes), -1)
        into[people] = 0
        common = 1 - 2 * faces.distances(each, faces.merged(into), np.zeros_like(each)) / bits
        self._pulls = trust * (common - trust * common[people].mean() / 2)

        spread = prior.spread
        if len(people) > 1:
            left = np.tile(np.arange(len(people)), 16)
            right = (left + np.random.default_rng(0).integers(1, len(people), len(left))) % len(
                people
            )
            likeness = self._likeness(faces, self._pulls, people[left], people[right])
            distances = np.rint((1 - likeness) * bits / 2).clip(0, bits).astype(np.intp)
            spread += trust * (bulk_of(np.bincount(distances, minlength=bits + 1))[1] - spread)
        self._levels = 1 - 2 * np.arange(bits + 1) / bits
        self._chances = np.exp(-replace(prior, centre=0.5, spread=spread).rarities(bits))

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

    def _likeness(self, sums: BitSums, pulls: Floats, left: Rows, right: Rows) -> Floats:
        return 1 - 2 * sums.distances(left, sums, right) / self._bits - pulls[left] - pulls[right]

    def _level(self, best: Floats, merged: int) -> tuple[float, float]:
        """Where the groups that pass most outweigh those that would by chance, and its floor."""
        fpirs = max(len(best), _MIN_GROUPS) * self._chances
        levels = self._levels[: max(1, np.count_nonzero(fpirs <= _MAX_FPIR))]
        passing = len(best) - np.searchsorted(np.sort(best), levels)
        by_chance = len(best) * fpirs[: len(levels)]
        significant = merged + passing - by_chance >= _SIGNIFICANCE * np.sqrt(by_chance)
        gains = passing * significant - _FALSE_COST * by_chance
        return float(levels[np.argmax(gains)]), float(levels[-1])
