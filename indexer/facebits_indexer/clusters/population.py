"""What strangers look like in this gallery, learnt from a sample of its people."""

import math
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Embeddings, Rows
from facebits_core.progress import report
from facebits_embedder.calibration import ANGLE_STEPS, Strangers, angles_of, bulk_of
from facebits_indexer.clusters.means import Floats, in_pieces
from facebits_indexer.clusters.routing import highest
from facebits_indexer.clusters.space import Space

_PRIOR_PEOPLE = 30  # the embedder's calibration weighs as much as this many of the gallery's people
_WIDEST = 1.5  # times the usual variance of an axis
_NEGLIGIBLE = 0.01  # of the variance
_MIN_CROWD, _MAX_CROWD = 200, 1024  # people, among whom a face's look-alikes are sought
_MANY_FACES = 100_000  # from which half that crowd must do, to save time
_SKIPPED, _LOOK_ALIKES = 4, 12  # ranks; the nearest few may be the same person
_CROWDING = 0.33  # of the excess likeness of a face's look-alikes is its pull
_TAIL_LEFT, _MAX_TAIL = 0.4, 0.02  # of the calibration's, once all this has explained the rest
_PAIRS_A_PERSON = 16
_ROWS_A_JOB = 256


class Population(NamedTuple):
    """The likeness of two faces is their cosine, less the pull of each."""

    pulls: Floats
    strangers: Strangers  # of likeness, as an angle


def study(space: Space, people: Rows, threads: int) -> Population:
    """From one face each of some people. It also moves all faces, to lie evenly around those."""
    faces, prior = space.faces, space.strangers
    trust = trust_in(len(people))
    sample = faces.floats(people)
    mean = sample.mean(axis=0)
    report("Studying the population")
    axes, cuts = _wide_axes(sample - mean)

    def even_out(points: Embeddings) -> Embeddings:
        points -= trust * mean
        if len(cuts):
            points -= (points @ axes * cuts) @ axes.T
        return points

    faces.move(even_out, threads)
    pulls, spread, tail = np.zeros(len(faces.sizes), np.float32), prior.spread, prior.tail
    if len(people) >= _MIN_CROWD:
        pulls = _pulls(space, people, threads)
        tail = min(_TAIL_LEFT * tail, _MAX_TAIL)
    if len(people) > 1:
        spread += trust * (_spread(space, people, pulls, threads) - spread)
    shared = math.cos(math.pi * prior.centre)  # where the embedder leaves some of the mean in
    left = shared * (1 - trust) ** 2
    centre = math.acos(left / (1 - shared + left)) / math.pi
    return Population(pulls, Strangers(centre, spread, tail))


def trust_in(people: int) -> float:
    """The weight of what so many people show, against the embedder's calibration."""
    return people**2 / (people**2 + _PRIOR_PEOPLE**2)


def random_pairs(people: int) -> tuple[Rows, Rows]:
    left = np.tile(np.arange(people), _PAIRS_A_PERSON)
    return left, (left + np.random.default_rng(0).integers(1, people, len(left))) % people


def _wide_axes(offsets: Embeddings) -> tuple[Embeddings, Floats]:
    """The axes along which people differ most, and the share to cut from each.

    A model such as dlib's spends a few axes on traits that very many people share.
    """
    people, width = offsets.shape
    if people < width / 2 or not offsets.any():
        return np.zeros((width, 0), np.float32), np.zeros(0, np.float32)
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    used = variances[np.cumsum(variances) > _NEGLIGIBLE * variances.sum()]
    widest = _WIDEST * used.mean() * (1 + len(used) / people)  # a small sample spreads them too
    wide = variances > widest
    return np.ascontiguousarray(axes[:, wide]), 1 - np.sqrt(widest / variances[wide])


def _pulls(space: Space, people: Rows, threads: int) -> Floats:
    """By how much more alike each face's look-alikes are than most people's.

    Face models tell people apart less well in some populations, and see all poor faces as alike.
    """
    most = _MAX_CROWD if len(space.faces.sizes) < _MANY_FACES else _MAX_CROWD // 2
    crowd = np.ascontiguousarray(space.faces.floats(people[:most]).T)

    def look_alikes(piece: slice) -> Floats:
        dots = space.faces.floats(piece) @ crowd
        nearest = np.take_along_axis(dots, highest(dots, _LOOK_ALIKES), axis=1)
        return space.as_cosines(np.sort(nearest)[:, :-_SKIPPED].mean(axis=1))

    near = np.concatenate(in_pieces(look_alikes, len(space.faces.sizes), threads, _ROWS_A_JOB))
    return (_CROWDING * (near - np.median(near[people]))).astype(np.float32)


def _spread(space: Space, people: Rows, pulls: Floats, threads: int) -> float:
    left, right = (people[places] for places in random_pairs(len(people)))
    cosines = space.as_cosines(space.faces.cosines(left, right, threads))
    angles = angles_of(cosines - pulls[left] - pulls[right])
    return bulk_of(np.bincount(angles, minlength=ANGLE_STEPS + 1))[1]
