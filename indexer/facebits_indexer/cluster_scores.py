"""How well a grouping agrees with the truth, from 0 to 1. Labels may be numbers or strings."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facebits_core.errors import InputError


def pairwise_f(labels: ArrayLike, truth: ArrayLike) -> float:
    """The F score over pairs of faces, which large groups dominate."""
    both, grouped, same = (int((sizes - 1).sum()) for sizes in _company(labels, truth))
    return 2 * both / (grouped + same) if grouped + same else 1.0


def bcubed_f(labels: ArrayLike, truth: ArrayLike) -> float:
    """The F score of precision and recall averaged over faces, so that each face counts alike."""
    both, grouped, same = _company(labels, truth)
    if not len(both):
        return 1.0
    precision, recall = np.mean(both / grouped), np.mean(both / same)
    return float(2 * precision * recall / (precision + recall))


def _company(labels: ArrayLike, truth: ArrayLike) -> list[NDArray[np.int64]]:
    """For each face, how many share its label and person, its label, and its person."""
    groups, people = (np.unique_inverse(np.ravel(side)).inverse_indices for side in (labels, truth))
    if len(groups) != len(people):
        raise InputError(f"There are {len(groups):,} labels but {len(people):,} true ones.")
    cells = np.unique_inverse(groups * len(people) + people).inverse_indices
    return [np.bincount(numbers)[numbers] for numbers in (cells, groups, people)]
