"""When two groups of faces are one person: while their link stands out from strangers' links."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Rows
from facebits_embedder.calibration import ANGLE_STEPS, Strangers
from facebits_embedder.compiled import kernel
from facebits_indexer.clusters.bars import distinct
from facebits_indexer.clusters.linkage import Groups, Links, Verdict
from facebits_indexer.clusters.means import Floats
from facebits_indexer.clusters.space import Space

_MAX_FPIR = 0.1  # the loosest level: this share of groups would find a stranger as alike
_MAX_NEWCOMER_FPIR = 0.01  # a few new faces show too little of where the level should be
_MIN_GROUPS = 50  # fewer groups than this loosen the level no further
_FALSE_COST = 3  # a wrong link costs as much as this many missed ones
_SIGNIFICANCE = 8  # standard deviations by which all the merges must exceed chance
_TELLING = 1.0  # strangers a group, where they far outnumber the mates that were missed
_DOUBT = 200  # groups, added to those that are seen to have one
_MOSTLY_LONERS = 0.8  # groups a face
_HOPELESS = 0.8  # of the loosest level

_COHESION_POWER = 0.47
_MIN_COHESION = 0.3  # less is a mixed group, which must not gain from being so
_KIN = 0.85  # the score that no relative reaches
_RELATIVES = 0.14  # of the way from the level to that, for each e-fold of the smaller group
_WELL_KNOWN = 30  # faces; more tell nothing new of a person

_LEVELS = np.cos(np.arange(ANGLE_STEPS + 1) * (math.pi / ANGLE_STEPS)).astype(np.float32)


class Newcomers(NamedTuple):
    """For a run that only places new faces, among a part of the stored clusters."""

    faces: Rows
    unseen: int  # clusters that were left out


def leeway(looseness: float) -> float:
    """How many times as many chance links get through. Mixed groups soon draw in more."""
    return math.pow(10 if looseness > 0 else 100, looseness)


class MergeRule:
    def __init__(
        self,
        space: Space,
        strangers: Strangers,
        looseness: float,
        newcomers: Newcomers | None,
        threads: int,
    ) -> None:
        self._space, self._newcomers, self._threads = space, newcomers, threads
        self._leeway = leeway(looseness)
        self._chances = np.exp(-strangers.rarities(ANGLE_STEPS)) / self._leeway

    def hopeless(self, groups: int) -> float:
        """The score below which a link will not pass, however its groups grow."""
        return _HOPELESS * float(_LEVELS[len(self._fpirs(groups)) - 1])

    def recalibrate(self, groups: Groups, links: Links) -> None:
        """Expect fewer look-alikes, if the links that a search from all groups left hold fewer."""
        # A strict run kept too few links to tell, and among strangers there is nothing to gain.
        if self._leeway < 1 or len(groups) > _MOSTLY_LONERS * len(groups.of_face):
            return
        _, _, best = self._score(groups, links)
        expected = len(groups) * self._chances * self._leeway  # for each group, by level
        place = min(int(expected.searchsorted(_TELLING)), ANGLE_STEPS)
        share = (np.count_nonzero(best >= _LEVELS[place]) + _DOUBT) / len(groups)
        if share < -math.expm1(-expected[place]):
            self._chances *= -math.log1p(-share) / expected[place]

    def judge(self, groups: Groups, links: Links) -> Verdict:
        likeness, scores, best = self._score(groups, links)
        asking = min(len(best), len(self._newcomers.faces)) if self._newcomers else len(best)
        merged = len(groups.of_face) - len(groups)
        level = _level(best, asking * self._fpirs(len(groups)), merged)
        return Verdict(likeness, scores >= level, scores >= self.hopeless(len(groups)))

    def adopts(self, groups: Groups, links: Links, large: int) -> Verdict:
        """On links from small groups to the few `large` ones, where chance has fewer tries."""
        likeness, scores, best = self._score(groups, links)
        asking = distinct(links.low)
        passed = scores >= _level(best[asking], len(asking) * self._fpirs(large), 0)
        return Verdict(likeness, passed, np.zeros_like(passed))

    def _score(self, groups: Groups, links: Links) -> tuple[Floats, Floats, Floats]:
        cosines = self._space.as_cosines(groups.means.cosines(*links, self._threads))
        # A score is what a link would be worth between two single faces. Averaging over varied
        # photos makes chance likeness rarer, but cannot hide a relative's, as large groups show.
        luck = self._cohesion(groups) ** np.float32(_COHESION_POWER)
        kin = (_RELATIVES * np.log(np.minimum(groups.means.sizes, _WELL_KNOWN))).astype(np.float32)
        return _scores(cosines, groups.pulls, luck, kin, *links)

    def _cohesion(self, groups: Groups) -> Floats:
        """The average likeness within each group, a face's with itself included."""
        cohesion, several = np.ones(len(groups), np.float32), np.flatnonzero(groups.means.sizes > 1)
        sizes, pulls = groups.means.sizes[several], groups.pulls[several]
        dots = (groups.means.cosines(several, several, self._threads) * sizes - 1) / (sizes - 1)
        cosines = (self._space.as_cosines(dots.astype(np.float32)) * (sizes - 1) + 1) / sizes
        cohesion[several] = ((cosines - 2 * pulls) / (1 - 2 * pulls)).clip(_MIN_COHESION, 1)
        return cohesion

    def _fpirs(self, groups: int) -> NDArray[np.float64]:
        """For each level that may be chosen, the strictest first."""
        unseen = self._newcomers.unseen if self._newcomers else 0
        fpirs: NDArray[np.float64] = max(groups + unseen, _MIN_GROUPS) * self._chances
        most = _MAX_NEWCOMER_FPIR if self._newcomers else _MAX_FPIR
        return fpirs[: max(1, np.count_nonzero(fpirs <= most))]


def _level(best: Floats, by_chance: NDArray[np.float64], merged: int) -> float:
    """Where the groups that pass most outweigh those that would by chance."""
    passing = len(best) - np.searchsorted(np.sort(best), _LEVELS[: len(by_chance)])
    significant = merged + passing - by_chance >= _SIGNIFICANCE * np.sqrt(by_chance)
    return float(_LEVELS[np.argmax(passing * significant - _FALSE_COST * by_chance)])


@kernel
def _scores(
    cosines: Floats, pulls: Floats, luck: Floats, kin: Floats, low: Rows, high: Rows
) -> tuple[Floats, Floats, Floats]:
    """Each link's likeness and score, and each group's best score."""
    likeness, scores = np.empty_like(cosines), np.empty_like(cosines)
    best = np.full(len(luck), -np.inf, np.float32)
    for link in range(len(low)):
        a, b = low[link], high[link]
        likeness[link] = cosines[link] - pulls[a] - pulls[b]
        short = _KIN - likeness[link] / (luck[a] * luck[b])
        score = scores[link] = _KIN - short / (1 - min(kin[a], kin[b]))
        best[a], best[b] = max(best[a], score), max(best[b], score)
    return likeness, scores, best
