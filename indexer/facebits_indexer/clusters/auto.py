"""The default method: average linkage that finds its own level, in passes over ever fewer groups.

A quick first search joins most of each person's photos. The means of those groups are far fewer and
more alike than single faces, so a wider search among them is cheap, and finds what it missed.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from facebits_core.arrays import Rows
from facebits_embedder.calibration import ANGLE_STEPS, Strangers
from facebits_indexer.clusters.bars import Bars
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.linkage import Groups, Links, Verdict, agglomerate
from facebits_indexer.clusters.merge_rule import MergeRule, Newcomers
from facebits_indexer.clusters.population import study
from facebits_indexer.clusters.sketches import QUICK, THOROUGH, links_from, links_to
from facebits_indexer.clusters.space import Space

_SAMPLE = 4096  # faces, among which different people are found
_ROUGH_CHANCE = 1e-4  # of strangers being as near as the faces that a rough grouping joins
_THIN_TAIL = 0.02
_LARGE_SHARE = 0.1
_REFINEMENTS = 2
_MIN_ADOPTER, _MAX_ADOPTED = 64, 2  # faces; smaller adopters took in look-alikes
_MAX_ADOPTERS = 1 << 14


def group(
    space: Space, known: Constraints, looseness: float, newcomers: Newcomers | None, threads: int
) -> Rows:
    """Each face's group. The ties must be numbered by their first faces. It uses up the points."""
    return _group(space, different_people(space, threads), known, looseness, newcomers, threads)


def different_people(space: Space, threads: int) -> Rows:
    """One face each. A person who counted many times would be taken for the population itself."""
    rows = np.arange(min(len(space.faces.sizes), _SAMPLE))
    people = _one_face_each(_roughly(space._replace(faces=space.faces.take(rows)), threads))
    for _ in range(_REFINEMENTS):
        sample, known = space._replace(faces=space.faces.take(rows)), Constraints.none(len(rows))
        before, people = people, _one_face_each(_group(sample, people, known, 0, None, threads))
        if len(people) == len(before):
            break
    return people


def _roughly(space: Space, threads: int) -> Rows:
    """Groups by what the embedder expects of strangers.

    A model with many look-alikes makes that strict, which would leave a person who fills much of
    the sample in many pieces. So such a large group is kept from a grouping that expects few.
    """
    groups = _within(space, space.strangers, threads)
    if space.strangers.tail > _THIN_TAIL:
        loose = _within(space, replace(space.strangers, tail=_THIN_TAIL), threads)
        large = np.bincount(loose)[loose] >= _LARGE_SHARE * len(loose)
        groups[large] = len(groups) + loose[large]
    return groups


def _within(space: Space, strangers: Strangers, threads: int) -> Rows:
    count, angle = len(space.faces.sizes), strangers.distance_for(_ROUGH_CHANCE, ANGLE_STEPS)
    level = math.cos(angle * math.pi / ANGLE_STEPS)

    def judge(groups: Groups, links: Links) -> Verdict:
        cosines = space.as_cosines(groups.means.cosines(*links, threads))
        return Verdict(cosines, cosines >= level, cosines >= level)

    faces = space.faces.take(np.arange(count))
    groups = Groups.of_each(faces, Bars.none(count), np.zeros(count, np.float32))
    links = links_from(space.faces, np.arange(count), THOROUGH, level, threads)
    return agglomerate(groups, links, judge)[0].of_face


def _group(
    space: Space,
    people: Rows,
    known: Constraints,
    looseness: float,
    newcomers: Newcomers | None,
    threads: int,
) -> Rows:
    pulls, strangers = study(space, people, threads)
    rule = MergeRule(space, strangers, looseness, newcomers, threads)
    groups = Groups.of_each(space.faces, known.bars, pulls)
    if known.ties.max() + 1 < len(groups):
        groups = groups.merged(known.ties)
    asking = everyone = newcomers.faces if newcomers else np.arange(len(pulls))
    effort = QUICK
    while len(asking):
        probes = np.flatnonzero(np.bincount(groups.of_face[asking]))
        links = links_from(groups.means, probes, effort, rule.hopeless(len(groups)), threads)
        before = _company(groups)
        groups, links = agglomerate(groups, links, rule.judge)
        if effort is THOROUGH and asking is everyone and not newcomers:
            rule.recalibrate(groups, links)
            groups, _ = agglomerate(groups, links, rule.judge)
        asking = everyone if effort is QUICK else np.flatnonzero(_company(groups) > before)
        effort = THOROUGH
    return (groups if newcomers else _adopt(groups, rule, threads)).of_face


def _adopt(groups: Groups, rule: MergeRule, threads: int) -> Groups:
    """Let the largest groups take in their person's hardest photos."""
    sizes = groups.means.sizes
    small, large = np.flatnonzero(sizes <= _MAX_ADOPTED), np.flatnonzero(sizes >= _MIN_ADOPTER)
    large = large[np.argsort(-sizes[large], kind="stable")[:_MAX_ADOPTERS]]
    if not len(small) or not len(large):
        return groups
    links = links_to(groups.means, small, large, threads)
    return agglomerate(groups, links, partial(rule.adopts, large=len(large)))[0]


def _company(groups: Groups) -> Rows:
    return groups.means.sizes[groups.of_face]


def _one_face_each(groups: Rows) -> Rows:
    return np.unique(groups, return_index=True)[1]
