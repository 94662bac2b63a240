"""Splitting each subject into the people that it holds.

Likeness is the cosine between two groups' mean codes, in standard deviations of strangers'. So two
people's is about N(0, 1), however many photos they have, and one person's is several.
"""

from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Flags, Rows
from facebits_core.progress import report
from facebits_indexer.duplicates.bit_sums import BitSums
from facebits_indexer.duplicates.links import Floats, Links, best_of_each
from facebits_indexer.duplicates.sides import Side

_BELONGS = 3.5  # the least likeness of a face to the rest of its part
_PEOPLE_SOUGHT = 4  # in one subject; each face left over is taken for one more
_REFINEMENTS = 3
_FACES_POWER = 1.5  # n faces multiply the odds of being another person by n to this power
_APART = 0.1  # the chance of being another person, from which a part is looked for elsewhere

# Likenesses are a mixture of N(mean, 1), whose weights the gallery shows. The first is strangers'.
_MEANS = np.array([0.0, *np.arange(2.5, 17)])
_MATES = np.exp(-(((_MEANS[1:] - 8) / 3) ** 2) / 2)
_PRIOR = np.append(0.5, 10 * _MATES / _MATES.sum())  # in observations
_MAX_WEIGHT = 20  # of one subject, in observations
_STEPS_A_DEVIATION, _EM_ROUNDS = 20, 200


class Parts(NamedTuple):
    """The faces of one person under one subject, numbered by their first faces."""

    of_faces: Rows
    firsts: Rows  # each one's first face
    mains: Rows  # the largest part of its subject
    strayness: Floats  # the chance that it is another person than that one
    whole: Flags  # it has most of its subject's faces


def cosines(sums: BitSums, others: BitSums, links: Links, centre: float) -> Floats:
    """Between the mean codes of groups, where strangers' codes lie `centre` bits apart."""

    def lengths(groups: BitSums, which: Rows) -> Floats:
        each, places = np.unique_inverse(which)
        return np.sqrt(np.maximum(centre - groups.distances(each, groups, each), 1))[places]

    shared = centre - sums.distances(links.left, others, links.right)
    values: Floats = shared / (lengths(sums, links.left) * lengths(others, links.right))
    return values


def parts_of(side: Side) -> Parts:
    report("Looking into each subject")
    several = np.flatnonzero(np.bincount(side.subjects)[side.subjects] > 1)
    numbers, strayness = side.firsts[side.subjects], np.zeros(len(side.codes))
    if len(several):
        faces = BitSums.of_each(side.codes[several])
        subjects = np.unique_inverse(side.subjects[several]).inverse_indices
        found, chances = _split(faces, subjects, *side.strangers)
        numbers[several] = several[np.unique(found, return_index=True)[1]][found]
        strayness[several] = chances[found]
    firsts, of_faces, sizes = np.unique(numbers, return_inverse=True, return_counts=True)
    subjects, strayness = side.subjects[firsts], strayness[firsts]
    mains = best_of_each(subjects, strayness)[subjects]
    return Parts(
        of_faces, firsts, mains, strayness, 2 * sizes > np.bincount(side.subjects)[subjects]
    )


def _split(faces: BitSums, subjects: Rows, centre: float, spread: float) -> tuple[Rows, Floats]:
    """Each face's part, and each part's strayness."""
    parts, likeness = _peel(faces, subjects, centre, spread)
    firsts = np.unique(parts, return_index=True)[1]
    owners, sums = subjects[firsts], faces.merged(parts)
    mains = best_of_each(owners, firsts - sums.sizes * len(parts))[owners]
    strays = np.flatnonzero(mains != np.arange(len(mains)))
    to_main = cosines(sums, sums, Links(strays, mains[strays]), centre) * centre / spread

    members = np.flatnonzero((mains[parts] == parts) & (sums.sizes[parts] > 1))
    members = members[members != firsts[parts[members]]]  # n faces are n - 1 observations
    seen = np.append(to_main, likeness[members])
    seen_in = np.append(owners[strays], subjects[members])
    strayness = np.zeros(len(mains))
    weights = np.minimum(1, _MAX_WEIGHT / np.bincount(seen_in)[seen_in])
    alone = _chances_of_strangers(seen, weights)[: len(strays)]
    # One hard photo is common, but many that agree with each other are not.
    odds = sums.sizes[strays] ** _FACES_POWER * alone
    strayness[strays] = odds / (odds + 1 - alone)

    kept, parts = np.unique_inverse(
        np.where(strayness < _APART, mains, np.arange(len(mains)))[parts]
    )
    return parts, strayness[kept]


def _peel(faces: BitSums, subjects: Rows, centre: float, spread: float) -> tuple[Rows, Floats]:
    """Take the most typical face of each subject with all that belong to it, and start again.

    Returns each face's part, and its likeness to the rest of that part.
    """
    parts, likeness = np.arange(len(subjects)), np.zeros(len(subjects))
    rest = np.arange(len(subjects))
    for _ in range(_PEOPLE_SOUGHT):
        if not len(rest):
            break
        groups = np.unique_inverse(subjects[rest]).inverse_indices
        inside = np.ones(len(rest), bool)
        seeds = best_of_each(groups, -_to_the_rest(faces, rest, groups, inside, centre))
        inside[:] = False
        for _ in range(_REFINEMENTS):
            report("Looking into each subject")
            inside[seeds] = True
            likeness[rest] = _to_the_rest(faces, rest, groups, inside, centre) * centre / spread
            inside = likeness[rest] >= _BELONGS
        inside[seeds] = True
        parts[rest[inside]] = rest[seeds][groups[inside]]
        rest = rest[~inside]
    return np.unique_inverse(parts).inverse_indices, likeness


def _to_the_rest(faces: BitSums, which: Rows, groups: Rows, inside: Flags, centre: float) -> Floats:
    """Each face's cosine to those of its group that are `inside`, less itself; 1 if none are."""
    into = np.full(len(faces.sizes), -1)
    into[which[inside]] = groups[inside]
    sums = faces.merged(into)
    totals = faces.distances(which, sums, groups) * sums.sizes[groups]
    within = np.bincount(groups, totals * inside)[groups] - 2 * totals * inside
    others = sums.sizes[groups] - inside
    count = np.maximum(others, 1)
    values: Floats = (centre - totals / count) / np.sqrt(
        centre * np.maximum(centre - within / count**2, 1)
    )
    return values


def _chances_of_strangers(likeness: Floats, weights: Floats) -> Floats:
    """For each likeness, the strangers' share in the mixture that EM fits to them all."""
    steps, places = np.unique_inverse(np.rint(likeness.clip(-4, _MEANS[-1]) * _STEPS_A_DEVIATION))
    counts = np.bincount(places, weights)
    densities = np.exp(-((steps[:, None] / _STEPS_A_DEVIATION - _MEANS) ** 2) / 2)
    mixture = _PRIOR
    for _ in range(_EM_ROUNDS):
        shares = densities * mixture
        shares /= shares.sum(axis=1, keepdims=True)
        mixture = _PRIOR + counts @ shares
    chances: Floats = shares[places, 0]
    return chances
