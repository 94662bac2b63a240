"""How many false matches a stranger has within each distance, from which thresholds follow.

There are two estimates. The embedder's calibration says how rare a distance is, and each subject is
one more chance of it. The gallery's own subjects, held out as strangers, show its look-alikes. The
stricter estimate decides, until the second has evidence enough to stand alone.
"""

import math
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Flags, Rows
from facebits_embedder.calibration import Strangers, bulk_of

Curve: TypeAlias = NDArray[np.float64]  # a value for each distance
Counts: TypeAlias = NDArray[np.int64]  # of pairs at each distance

PHOTOS_POWER = 0.8  # p photos of one subject are as many chances as p**0.8 subjects
_COPY = 1 / 16  # of the largest distance; nearer faces are one photo stored twice
_MATE_CHANCE = 1e-4  # an unlabelled pair is left out of the bulk if strangers are so rarely as near
_ALBUM = 50  # faces
_MATES = (0.45, 0.68)  # one person's median distance, as a share of strangers'

_MIN_PROBES = 12
_EVIDENT_MATE = 0.56  # of the strangers' median distance; about half of all mates are nearer
_EVIDENT_CHANCE = 0.02  # that any probe has a look-alike as near as an evident mate
_LIKELY_FPIR = 0.02  # at which a likely mate would pass
_DOUBTED_A_MATE = 4  # nearest pairs whose distances are not believed, for each evident mate
_UNSEEN_MATES = 4  # doubted in a large sample even where none is evident
_MAX_DOUBTED = 0.3  # of the probes
_TAIL_EVENTS = 80  # nearest pairs that the tail is fitted to
_BULK = 0.7  # of the probes; the farther ones say nothing of the tail
_SEEN_TWICE = 1.5  # probes for each pair, as those that are each other's nearest show one twice
_MAX_BEND = 0.01  # a larger calibrated tail mostly stands for a shoulder, which does not go on
_SLOPES = np.geomspace(0.15, 3, 96)  # of the tail, where the calibration's is 1
_SLOPE_DOUBT = 0.3  # the standard deviation of its logarithm, before any evidence
_CAUTION = 0.45  # the quantile of the slope that is taken
_CONVINCING = 300  # probes
_FLOOR_SLACK = 3  # times fewer false matches than among random directions are still believed


class Pairs(NamedTuple):
    distances: Rows
    unlabelled: Flags  # one of the two has no subject, so they may be one person


class Sample(NamedTuple):
    """What a survey found, on one scale."""

    faces: int
    subjects: int
    searched: float
    random: Pairs  # of the probes, among themselves
    nearest: Pairs  # each probe and its nearest face of another subject
    dimensions: int  # of the embeddings

    @property
    def size(self) -> float:
        return chances_among(self.subjects, self.faces)


def false_matches(sample: Sample, prior: Strangers, steps: int) -> Curve:
    """The logarithm of those expected a stranger, for each distance from 0 to `steps`."""
    log_size = math.log(sample.size)
    expected = log_size - prior.rarities(steps)
    bulk = _own_bulk(sample, prior, steps)
    plain = log_size - bulk.rarities(steps)
    own, trust = _own_tail(sample, bulk, plain) or (plain, 0.0)
    own[0] = min(own[0], expected[0])  # however alike the gallery is, a stored code matches itself
    blend = np.maximum(own, trust * own + (1 - trust) * expected)
    # No faces are less alike than random directions. Codes that seem so, such as random filler,
    # say nothing of the real faces among them.
    random = Strangers(0.5, 1 / (math.pi * math.sqrt(sample.dimensions)), 0).rarities(steps)
    floor = np.minimum(log_size - random, expected) - math.log(_FLOOR_SLACK)
    return np.maximum.accumulate(np.maximum(blend, floor))


def one_to_one(sample: Sample, prior: Strangers, steps: int, overall: Curve) -> Curve:
    """`false_matches` for one face alone, given the `overall` curve.

    That curve is fitted to far rarer pairs, so here it never overrules the calibration or the bulk.
    """
    rarities = np.minimum(prior.rarities(steps), _own_bulk(sample, prior, steps).rarities(steps))
    curve: Curve = np.maximum(overall - math.log(sample.size), -rarities)
    return curve


def chances_among(subjects: int, faces: int) -> float:
    """How many independent chances of a false match a search of them gives."""
    return max(1.0, float(subjects ** (1 - PHOTOS_POWER) * faces**PHOTOS_POWER))


def _own_bulk(sample: Sample, prior: Strangers, steps: int) -> Strangers:
    """The prior, moved to the bulk of this gallery's strangers as far as the evidence reaches."""
    distances, unlabelled_pair = sample.random
    certain, unlabelled = (
        np.bincount(distances[(distances > _COPY * steps) & which], minlength=steps + 1)
        for which in (~unlabelled_pair, unlabelled_pair)
    )

    def apart(strangers: Strangers) -> Counts:
        return unlabelled * (np.arange(steps + 1) > strangers.distance_for(_MATE_CHANCE, steps))

    def moved(counts: Counts) -> Strangers:
        if not counts.any():
            return prior
        centre, spread = bulk_of(counts)
        pairs = min(counts.sum(), sample.subjects * (sample.subjects - 1) / 2)
        doubt = 2 * prior.spread / math.sqrt(pairs)
        centre += min(max(prior.centre - centre, -doubt), doubt)
        spread += min(max(prior.spread - spread, -doubt), doubt)
        return replace(prior, centre=centre, spread=spread)

    if not unlabelled.any():
        return moved(certain)
    # Unlabelled faces that are all alike may be one person, or codes that the prior is not for.
    # A few are taken for the first. So are many that lie as real photos of one person do: at the
    # usual distance of mates, and widely spread, where a crowd that near is packed tight.
    counted, (centre, spread) = apart(prior), bulk_of(unlabelled)
    as_mates = _MATES[0] < centre / prior.centre < _MATES[1] and spread > 0.9 * prior.spread
    if (sample.faces <= _ALBUM or as_mates) and counted.sum() < 0.9 * unlabelled.sum():
        return moved(certain)
    own = moved(certain + (counted if counted.sum() > 0.1 * unlabelled.sum() else unlabelled))
    for _ in range(2):  # the bulk says which pairs are mates, and the rest say where the bulk is
        own = moved(certain + apart(replace(prior, centre=own.centre)))
    return own


def _own_tail(sample: Sample, bulk: Strangers, plain: Curve) -> tuple[Curve, float] | None:
    """The curve that the nearest pairs give, and how far it may overrule a stricter prior."""
    (distances, unlabelled), steps = sample.nearest, len(plain) - 1
    if len(distances) < _MIN_PROBES:
        return None
    # Where a person is in the gallery twice, the hard pairs look like look-alikes. The evident
    # pairs show how many of those to expect.
    surprises = bulk.rarities(steps)[distances] - math.log(sample.searched)
    copies = distances <= _COPY * steps
    mate_distance = _EVIDENT_MATE * bulk.centre * steps
    evident = surprises > math.log(len(distances) / _EVIDENT_CHANCE)
    mates = ~copies & (distances < mate_distance) & evident
    doubted = _DOUBTED_A_MATE * int(mates.sum()) + min(len(distances) // 400, _UNSEEN_MATES)
    full_of_mates = doubted > _MAX_DOUBTED * len(distances)
    if full_of_mates:
        mates |= unlabelled & (surprises > -math.log(_LIKELY_FPIR))
    kept = np.sort(distances[~mates & ~copies])
    if len(kept) < max(_MIN_PROBES, len(distances) / 2):
        return None  # where most faces have duplicates, the others' nearest are hard duplicates

    doubted = min(doubted, int(_MAX_DOUBTED * len(kept)))
    events = min(_TAIL_EVENTS + 2 * doubted, int(_BULK * len(kept)))
    rarities = replace(bulk, tail=min(bulk.tail, _MAX_BEND)).rarities(steps)
    unsearched = math.log(sample.faces / sample.searched)
    fitted = _fit(kept, doubted, events, rarities) + unsearched
    ours, theirs = (_likelihood(kept, doubted, events, c - unsearched) for c in (fitted, plain))
    more_than_luck = (1 + math.tanh(((ours - theirs) / _SEEN_TWICE - 1) / 2)) / 2
    curve = np.minimum(fitted, plain + more_than_luck * (fitted - plain))
    return curve, 0.0 if full_of_mates else 1 / (1 + (_CONVINCING / len(kept)) ** 4)


def _likelihood(distances: Rows, doubted: int, events: int, curve: Curve) -> float:
    """The logarithm of the chance of the sorted distances, censored as in `_fit`."""
    within = np.concatenate([[0], -np.expm1(-np.exp(curve[: distances[events] - 1])), [1]])
    cells = distances.clip(distances[doubted], len(within) - 2)
    chances = within[cells + 1] - within[cells] * (cells > distances[doubted])
    return float(np.log(chances.clip(min=1e-300)).sum())


def _fit(distances: Rows, doubted: int, events: int, rarities: Curve) -> Curve:
    """Fit ln(false matches) = level - slope * rarity to the first `events` sorted distances.

    This is a censored Gumbel fit. The first `doubted` count only as "at least that near".
    """
    probes, steps = len(distances), np.arange(len(rarities))
    # Ties are spread over their step, so that short codes' coarse steps bias nothing.
    first, end = (distances.searchsorted(distances, side) for side in ("left", "right"))
    spread = distances - (end - np.arange(probes) - 0.5) / (end - first)
    ranked = np.interp(spread, steps, rarities)
    edge = ranked[events]
    excess = np.minimum(ranked[:events], ranked[doubted]) - edge
    exposure = probes - events + np.exp(-np.outer(_SLOPES, excess)).sum(axis=1)
    fit = (events - doubted) * np.log(_SLOPES) - _SLOPES * excess.sum() - events * np.log(exposure)
    belief = fit / _SEEN_TWICE - np.log(_SLOPES) ** 2 / (2 * _SLOPE_DOUBT**2)
    weights = np.cumsum(np.exp(belief - belief.max()))
    chosen = int(weights.searchsorted(_CAUTION * weights[-1]))
    line = math.log(events / exposure[chosen]) - _SLOPES[chosen] * (rarities - edge)

    passed = distances.searchsorted(steps, "right").clip(events, probes - 0.5) / probes
    seen = np.log(-np.log1p(-passed))
    curve: Curve = np.where(steps > distances[-1], np.maximum(line, seen), line)
    inside = (rarities < edge) & (steps <= distances[-1])
    curve[inside] = seen[inside]
    return curve
