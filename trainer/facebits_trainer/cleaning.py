"""Removing wrong labels as Hmani et al. do: DBSCAN in each label, keeping the largest cluster."""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from facebits_core.arrays import Embeddings, Flags, Rows
from facebits_core.errors import InputError
from facebits_embedder.calibration import ANGLE_STEPS, Strangers, angles_of
from facebits_embedder.embedder import DEFAULT_MODEL, Embedder
from facebits_embedder.fitting import MIN_PEOPLE
from facebits_embedder.frame import unit_rows
from facebits_trainer.labelled import Labelled
from facebits_trainer.sampling import shuffled_by_person

LEAST_FACES = 3  # of a label that is kept; also DBSCAN's least neighbourhood, with its centre

_CHANCE_LINKS = 0.3  # that strangers would show among a label's ordered pairs
_MOST_CHANCE = 0.01  # of a link between one pair of strangers
_PIVOTS = 256  # of a larger label, only so many can be core points (DBSCAN++)
_STRANGERS = 2048  # faces, at most four a label
_ROWS_AT_ONCE = 4096


class Reason(StrEnum):
    OUTLIER = "in no cluster of its label"
    SMALLER_CLUSTER = "in a smaller cluster of its label"
    FEW_FACES = "its label has under three faces"
    NO_CLUSTER = "its label has no cluster of three faces"


class Dropped(NamedTuple):
    id: str
    subject: str
    reason: Reason


def clean(faces: Labelled) -> tuple[Flags, list[Dropped]]:
    """Which faces to keep, and why each of the others goes."""
    people = np.unique_inverse(faces.subjects).inverse_indices
    order, places = shuffled_by_person(people, np.random.default_rng(0))
    directions, strangers = _space(faces, people, order[places < 4])
    reasons: dict[int, Reason] = {}
    for rows in np.split(order, np.flatnonzero(places == 0)[1:]):
        # A larger label has more pairs that could link two people, and needs no long links.
        chance = min(_CHANCE_LINKS / min(len(rows), _PIVOTS) ** 2, _MOST_CHANCE)
        radius = (strangers.distance_for(chance, ANGLE_STEPS) + 1) * math.pi / ANGLE_STEPS
        clusters = dbscan(directions[rows], math.cos(radius))
        reasons |= _reasons(rows, clusters)
    kept = np.ones(len(people), bool)
    kept[list(reasons)] = False
    return kept, [
        Dropped(str(faces.ids[row]), str(faces.subjects[row]), reasons[row])
        for row in sorted(reasons)
    ]


def dbscan(directions: Embeddings, least_cosine: float) -> Rows:
    """Each row's cluster, or -1. Only the first rows can be core points, so shuffle them."""
    pivots = directions[:_PIVOTS]
    linked = pivots @ pivots.T >= least_cosine
    is_core = linked.sum(axis=1) >= LEAST_FACES
    clusters = np.full(len(directions), -1)
    if is_core.any():
        _, of_core = connected_components(linked[np.ix_(is_core, is_core)], directed=False)
        for start in range(0, len(directions), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            cosines = directions[rows] @ pivots[is_core].T
            near = cosines.max(axis=1) >= least_cosine
            clusters[rows] = np.where(near, of_core[cosines.argmax(axis=1)], -1)
    return clusters


def _reasons(rows: Rows, clusters: Rows) -> dict[int, Reason]:
    sizes = np.bincount(clusters[clusters >= 0], minlength=1)
    if sizes.max() < LEAST_FACES:
        reason = Reason.FEW_FACES if len(rows) < LEAST_FACES else Reason.NO_CLUSTER
        return dict.fromkeys(rows.tolist(), reason)
    outside = clusters != sizes.argmax()
    return {
        row: Reason.OUTLIER if cluster < 0 else Reason.SMALLER_CLUSTER
        for row, cluster in zip(rows[outside].tolist(), clusters[outside].tolist(), strict=True)
    }


def _space(faces: Labelled, people: Rows, balanced: Rows) -> tuple[Embeddings, Strangers]:
    """Centred unit embeddings, and the angles between strangers there."""
    labels = int(people.max()) + 1
    if labels < MIN_PEOPLE:
        if faces.model == DEFAULT_MODEL:
            default = Embedder.default()
            return default.project(faces.embeddings), default.calibration.rescored
        raise InputError(
            f"Cannot clean {faces.name}: it takes {MIN_PEOPLE} labels to learn how alike "
            f"strangers are under its face model, and it has {labels}. Add more people."
        )
    sample = np.random.default_rng(0).permutation(balanced)[:_STRANGERS]
    unit = unit_rows(faces.embeddings)
    directions = unit_rows(unit - unit[sample].mean(axis=0))
    apart = np.triu(people[sample, None] != people[sample])
    angles = angles_of((directions[sample] @ directions[sample].T)[apart])
    # Wrong labels put mates among these pairs, but fewer than one in `labels`.
    chance = min(3 / min(labels, _STRANGERS), 0.05)
    counts = np.bincount(angles, minlength=ANGLE_STEPS + 1)
    return directions, Strangers.measure(counts, chance, min(labels, _STRANGERS) ** 2 / 2)
