"""The default method: average linkage that finds its own level, in passes over ever fewer groups.

A quick first search joins most of each person's photos. The means of those groups are far fewer and
more alike than single faces, so a wider search among them is cheap, and finds what it missed.
"""

import numpy as np

from facebits_core.arrays import Rows
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.linkage import Groups, agglomerate
from facebits_indexer.clusters.merge_rule import MergeRule, Newcomers
from facebits_indexer.clusters.population import study
from facebits_indexer.clusters.sketches import QUICK, THOROUGH, links_from
from facebits_indexer.clusters.space import Space


def group(
    space: Space, known: Constraints, looseness: float, newcomers: Newcomers | None, threads: int
) -> Rows:
    """Each face's group. The ties must be numbered by their first faces."""
    pulls, strangers = study(space, threads)
    rule = MergeRule(space, strangers, looseness, newcomers, threads)
    groups = Groups.of_each(space.faces, known.bars, pulls)
    if known.ties.max() + 1 < len(groups):
        groups = groups.merged(known.ties, threads)
    asking = everyone = newcomers.faces if newcomers else np.arange(len(pulls))
    effort = QUICK
    while len(asking):
        probes = np.flatnonzero(np.bincount(groups.of_face[asking]))
        links = links_from(groups.means, probes, effort, rule.hopeless(len(groups)), threads)
        before, groups = _company(groups), agglomerate(groups, links, rule.judge, threads)
        asking = everyone if effort is QUICK else np.flatnonzero(_company(groups) > before)
        effort = THOROUGH
    return groups.of_face


def _company(groups: Groups) -> Rows:
    return groups.means.sizes[groups.of_face]
