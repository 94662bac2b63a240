"""Keeps thresholds in step with a gallery, at no cost to most queries.

A census is of a checkpoint a little before now, which is the same in every process. It is scaled to
the faces and subjects that a call searches.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from facebits_core.arrays import Distances, Rows
from facebits_indexer.scales import Scale, Scores
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT
from facebits_indexer.survey import Checkpoint, Survey, survey_at
from facebits_indexer.thresholds import Curve, Pairs, Sample, false_matches, one_to_one

_STEPS = 32  # checkpoints are one or two such parts of the gallery apart
_MIN_STEP_TO_LAG = 1024  # rows; a smaller gallery's census is too quick to prepare ahead
_RANDOM_PAIRS = 1 << 14


@dataclass(frozen=True, eq=False)
class Census:
    size: float  # here and below, as `chances_among` gives it
    false_matches: Curve
    one_to_one: Curve  # the same, for a search of one face
    taken_after: int  # rows written and removed

    def distance_for(self, fpir: float, searched: float) -> int:
        """The largest distance that passes, or -1 where even equal codes are too likely."""
        allowed = math.log(-math.log1p(-fpir) * self.size / searched)
        return int(self.false_matches.searchsorted(allowed, "right")) - 1

    def chances(self, distances: Rows | Distances, searched: float) -> Scores:
        """That a stranger's nearest face is within each distance."""
        expected = np.exp(self.false_matches[distances]) * (searched / self.size)
        chances: Scores = -np.expm1(-expected)
        return chances


def census_of(snapshot: Snapshot, scale: Scale, threads: int) -> Census:
    changes = snapshot.rows + snapshot.moment.counts.removed

    def take(checkpoint: Checkpoint, threads: int) -> Census:
        sample = _sample(snapshot, _survey(snapshot, checkpoint, threads), scale)
        evidence = sample, scale.strangers, scale.steps
        curve = false_matches(*evidence)
        return Census(sample.size, curve, one_to_one(*evidence, curve), changes)

    due, coming = _checkpoints(snapshot)
    censuses = snapshot.generation.censuses
    census: Census = censuses.get((due, scale.rescored), partial(take, due, threads))
    if coming != due and changes > census.taken_after:  # the gallery grows while it is searched
        censuses.prepare((coming, scale.rescored), partial(take, coming, 1))
    return census


def false_match_rates(snapshot: Snapshot, scale: Scale, threads: int) -> Curve:
    """For each distance, the chance that two strangers are within it.

    Unlike a census, it does not take two subjects to be two people.
    """
    sample = _sample(snapshot, _survey(snapshot, _checkpoints(snapshot)[0], threads), scale)
    doubted = sample.nearest._replace(unlabelled=np.ones_like(sample.nearest.unlabelled))
    curve = false_matches(sample._replace(nearest=doubted), scale.strangers, scale.steps)
    rates: Curve = np.exp(curve) / sample.size
    return rates


def _survey(snapshot: Snapshot, checkpoint: Checkpoint, threads: int) -> Survey:
    taking = partial(survey_at, snapshot, checkpoint, threads)
    survey: Survey = snapshot.generation.surveys.get(checkpoint, taking)
    return survey


def _checkpoints(snapshot: Snapshot) -> tuple[Checkpoint, Checkpoint]:
    """The one to use, and the latest, which takes over a little later."""
    counts = snapshot.rows, snapshot.moment.counts.removed
    step = 1 << (snapshot.faces // _STEPS).bit_length()
    lag = step // 4 if step >= _MIN_STEP_TO_LAG else 0
    due, coming = (
        Checkpoint(*(max(0, count - behind) // step * step for count in counts))
        for behind in (lag, 0)
    )
    return due, coming


def _sample(snapshot: Snapshot, survey: Survey, scale: Scale) -> Sample:
    probes, count = survey.neighbours.shape
    rows = np.concatenate([survey.probes, survey.neighbours.ravel()])
    unlabelled = snapshot.subject_numbers()[rows] == NO_SUBJECT
    random = np.random.default_rng(0)
    pairs = min(_RANDOM_PAIRS, 4 * probes * (probes - 1))
    left = random.integers(max(probes, 1), size=pairs)
    right = (left + random.integers(1, max(probes, 2), pairs)) % max(probes, 1)
    left = np.concatenate([left, np.arange(probes).repeat(count)])
    right = np.concatenate([right, np.arange(probes, len(rows))])
    distances = scale.between(snapshot.codes_at(rows), left, right)

    nearest = np.arange(pairs, len(left), max(count, 1))
    if count:
        nearest += distances[pairs:].reshape(probes, count).argmin(axis=1)
    doubtful = unlabelled[left] | unlabelled[right]
    return Sample(
        *survey[:3],
        Pairs(distances[:pairs], doubtful[:pairs]),
        Pairs(distances[nearest], doubtful[nearest]),
        snapshot.generation.embedder.dimensions,
    )
