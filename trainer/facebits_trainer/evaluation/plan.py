"""All the comparisons of one evaluation, drawn once so that every embedder meets the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Rows
from facebits_core.errors import InputError
from facebits_trainer.evaluation.protocol_files import SETS, Member
from facebits_trainer.evaluation.protocols import (
    FOLDS,
    OpenSet,
    Pairs,
    balanced_pairs,
    draw_pairs,
    open_set,
)
from facebits_trainer.labelled import Labelled, Texts

SAMPLE = 40_000  # faces
_SAMPLE_PEOPLE = 100  # at least, where the set has as many
_TRIALS = (100_000, 1_000_000)  # mated and non-mated, at most
_SPLIT_TRIALS = (50_000, 200_000)  # likewise in one set, shared out among its groups


class Split(NamedTuple):
    group: str | None  # None: everybody
    development: Pairs
    evaluation: Pairs


@dataclass(frozen=True, eq=False)
class Plan:
    faces: Labelled  # all positions below are in these
    faces_read: int
    pairs: Pairs  # for the 10-fold accuracy
    pairs_given: bool
    trials: Pairs  # many more, for low error rates
    splits: list[Split]
    open_set: OpenSet
    seed: int


def make_plan(
    source: Labelled,
    pairs: Pairs | None = None,
    members: Mapping[str, Member] | None = None,
    sample: int = SAMPLE,
    seed: int = 0,
) -> Plan:
    """Of a set larger than `sample`, only that many faces and those in `pairs` take part."""
    rows = sampled = _sample(source, sample, seed)
    if pairs is not None:
        rows = np.union1d(rows, [pairs.stored, pairs.probes])
        stored, probes = np.searchsorted(rows, pairs.stored), np.searchsorted(rows, pairs.probes)
        pairs = pairs._replace(stored=stored, probes=probes)
    faces = source.take(rows)
    trials = draw_pairs(faces.subjects, *_TRIALS, seed)
    if min(trials.counts) < FOLDS:
        raise InputError(
            "{}: its faces make {:,} pairs of one person and {:,} of two, and at least {} of each "
            "are needed. Give several photos each of several people.".format(
                source.name, *trials.counts, FOLDS
            )
        )
    # Searching is quadratic, so the faces that only a long list of pairs brings in stay out of it.
    searched = np.searchsorted(rows, sampled)
    gallery, mated, own, strangers = open_set(faces.ids[searched], faces.subjects[searched], seed)
    return Plan(
        faces=faces,
        faces_read=len(source.ids),
        pairs=pairs or balanced_pairs(faces.subjects, seed=seed),
        pairs_given=pairs is not None,
        trials=trials,
        splits=_splits(faces.subjects, members or {}, seed),
        open_set=OpenSet(searched[gallery], searched[mated], own, searched[strangers]),
        seed=seed,
    )


def _sample(source: Labelled, sample: int, seed: int) -> Rows:
    """Whole subjects, since a sample of single faces would hold hardly any mates."""
    if len(source.ids) <= sample:
        return np.arange(len(source.ids))
    random = np.random.default_rng(seed)
    names, people = np.unique(source.subjects, return_inverse=True)
    people = random.permutation(len(names))[people]
    order = np.lexsort((random.random(len(people)), people))
    rank = np.arange(len(order)) - people[order].searchsorted(people[order])
    most = max(2, sample // min(len(names), _SAMPLE_PEOPLE))
    return np.sort(order[rank < most][:sample])


def _splits(subjects: Texts, members: Mapping[str, Member], seed: int) -> list[Split]:
    names, people = np.unique(subjects, return_inverse=True)
    listed = [members.get(name, Member(None, None)) for name in names.tolist()]
    groups = np.array([member.group or "" for member in listed])
    if any(member.set for member in listed):
        sets = np.array([member.set or "" for member in listed])
    else:  # deal each group's people out in turn
        order = np.lexsort((np.random.default_rng(seed).random(len(names)), groups))
        sets = np.take(SETS, order.argsort() % 2)

    def split(group: str | None, sharing: int) -> Split:
        mated, non_mated = (count // sharing for count in _SPLIT_TRIALS)
        halves = []
        for name in SETS:
            rows = np.flatnonzero(((sets == name) & (group is None or groups == group))[people])
            drawn = draw_pairs(people[rows], mated, non_mated, seed)
            halves.append(drawn._replace(stored=rows[drawn.stored], probes=rows[drawn.probes]))
        return Split(group, *halves)

    named = sorted(set(groups.tolist()) - {""})
    return [split(None, 1), *(split(group, len(named)) for group in named)]
