"""Who is compared with whom. Everything here is positions in one labelled set of faces."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Flags, Rows

FOLDS = 10
_PARTNERS = 20  # later photos that one is paired with, so that no large subject swamps the rest
_PROBES = 5  # of one subject
_STRANGERS_SHARE = 1 / 3  # of the people, at least


class Pairs(NamedTuple):
    stored: Rows
    probes: Rows
    mated: Flags
    folds: Rows

    @property
    def counts(self) -> tuple[int, int]:
        """Of mated and of non-mated pairs."""
        return int(self.mated.sum()), int((~self.mated).sum())


class OpenSet(NamedTuple):
    gallery: Rows  # one face a subject
    mated: Rows
    own: Rows  # for each mated probe, its subject's position in `gallery`
    strangers: Rows


def draw_pairs(subjects: NDArray[Any], mated: int, non_mated: int, seed: int = 0) -> Pairs:
    """Distinct pairs: as many of each kind as asked for, or all that there are."""
    random = np.random.default_rng(seed)
    people = np.unique(subjects, return_inverse=True)[1]
    people = random.permutation(len(people))[people]
    order = np.lexsort((random.random(len(people)), people))
    ends = people[order].searchsorted(people[order], "right")  # of each face's subject, in `order`
    following = np.arange(1, len(order) + 1)
    same = _draw(following, np.minimum(ends, following + _PARTNERS), mated, random)
    other = _draw(ends, np.full_like(ends, len(ends)), non_mated, random)
    stored, probes = order[np.concatenate([same, other], axis=1)]
    flags = np.arange(len(stored)) < same.shape[1]
    return Pairs(stored, probes, flags, even_folds(flags))


def balanced_pairs(subjects: NDArray[Any], each: int = 50_000, seed: int = 0) -> Pairs:
    """Equally many mated and non-mated pairs, as Hmani et al. make them for MOBIO."""
    each = min(draw_pairs(subjects, each, each, seed).counts)
    return draw_pairs(subjects, each, each, seed)


def even_folds(mated: Flags) -> Rows:
    """Cut each kind of pair into equal runs, which keeps one subject's pairs together."""
    folds = np.empty(len(mated), np.int64)
    for kind in (mated, ~mated):
        folds[kind] = np.linspace(0, FOLDS, kind.sum(), endpoint=False)
    return folds


def open_set(ids: NDArray[Any], subjects: NDArray[Any], seed: int = 0) -> OpenSet:
    """Enrol each subject's first face by id, and probe with the next five.

    People with one face are the strangers. Where those are few, others are drawn to join them.
    """
    order = np.lexsort((ids, subjects))
    _, firsts, people, sizes = np.unique(subjects[order], True, True, True)
    unknown = sizes == 1
    lacking = max(0, int(np.ceil(_STRANGERS_SHARE * len(sizes))) - unknown.sum())
    unknown[np.random.default_rng(seed).permutation(np.flatnonzero(~unknown))[:lacking]] = True
    rank = np.arange(len(order)) - firsts[people]
    mated = ~unknown[people] & (rank > 0) & (rank <= _PROBES)
    return OpenSet(
        gallery=order[firsts[~unknown]],
        mated=order[mated],
        own=(np.cumsum(~unknown) - 1)[people[mated]],
        strangers=order[unknown[people] & (rank < _PROBES)],
    )


def _draw(starts: Rows, stops: Rows, count: int, random: np.random.Generator) -> Rows:
    """[2, pairs]: some of the pairs (i, j) with starts[i] <= j < stops[i], in order."""
    totals = np.cumsum(stops - starts)
    pairs = int(np.sum(stops - starts))
    picked = np.sort(random.choice(pairs, min(count, pairs), replace=False))
    first = totals.searchsorted(picked, "right")
    return np.stack([first, stops[first] - (totals[first] - picked)])
