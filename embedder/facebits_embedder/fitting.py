"""Learning a frame and its calibration from unlabelled embeddings."""

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Embeddings, Flags
from facebits_core.errors import InputError
from facebits_embedder.calibration import Calibration
from facebits_embedder.frame import Frame, unit_rows

MIN_PEOPLE = 20
_SAMPLE = 4096  # faces; all their pairs are compared
_ROWS_AT_ONCE = 256
_PHOTOS_COUNTED = 8  # of one person; were it 1, a hard photo would weigh as a whole person
_MATE_SQUARE = 0.55  # mates' squared distance is mostly under this share of strangers'
_MATE_SPREADS = 4.5  # hardly any strangers' cosine is this many deviations above the median


def fit_frame(embeddings: Embeddings, bits: int, seed: int) -> tuple[Frame, Calibration]:
    require_people(len(embeddings), len(embeddings))
    picked = np.random.default_rng(seed).permutation(len(embeddings))[:_SAMPLE]
    sample = unit_rows(embeddings[picked])
    weights = _share_of_person(sample)
    require_people(weights.sum(), len(embeddings))
    frame = Frame.draw(weights @ sample / weights.sum(), bits, seed)

    mates = _likely_mates(unit_rows(sample - frame.mean), weights)
    photos = mates.sum(axis=1)
    require_people((1 / photos).sum(), len(embeddings))
    weights = 1 / np.maximum(photos, _PHOTOS_COUNTED)
    people = float(weights.sum() ** 2 / (weights**2 @ photos))  # 1 / P(two faces are mates)
    counts = stranger_distances(frame.encode(sample), mates, weights)
    # Any deeper into the tail, the mates that were missed would outnumber the look-alikes.
    return frame, Calibration.measure(counts, 0.5 / people, people**2 / 2)


def stranger_distances(
    codes: Codes, mates: Flags, weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The weight of the pairs at each Hamming distance, leaving out `mates` [faces, faces]."""
    bits = 8 * codes.shape[1]
    halves = np.unpackbits(codes, axis=1) - np.float32(0.5)
    counts = np.zeros(bits + 1)
    for start in range(0, len(codes), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        distances = (bits / 2 - 2 * (halves[rows] @ halves[start:].T)).astype(np.intp)
        pairs = np.outer(weights[rows], weights[start:]) * np.triu(~mates[rows, start:])
        counts += np.bincount(distances.ravel(), pairs.ravel(), bits + 1)
    return counts


def _share_of_person(sample: Embeddings) -> NDArray[np.float32]:
    """Roughly 1 / (photos of that face's person). Distances, unlike cosines, need no centre."""
    offsets = sample - sample.mean(axis=0)  # only so that float32 keeps small differences
    lengths = np.square(offsets).sum(axis=1)
    squares = lengths[:, None] + lengths - 2 * (offsets @ offsets.T)
    # In few dimensions, strangers too come close by chance.
    share = min(_MATE_SQUARE, 0.001 ** (2 / sample.shape[1]))
    # Start from the farthest pairs: they are strangers even where one person fills the sample.
    typical = np.quantile(squares[:_ROWS_AT_ONCE], 0.99)
    for _ in range(3):
        near = squares <= share * typical + np.finfo(np.float32).eps
        weights: NDArray[np.float32] = 1 / np.maximum(near.sum(axis=1, dtype=np.float32), 1)
        # Just past the median, since half the pairs among two people are mates.
        typical = _quantile_of_pairs(squares, weights, 0.55)
    return weights


def _likely_mates(directions: Embeddings, weights: NDArray[np.float32]) -> Flags:
    cosines = directions @ directions.T
    median = _quantile_of_pairs(cosines, weights, 0.5)
    spread = np.sqrt(2 * weights @ np.square(np.minimum(cosines - median, 0)) @ weights)
    level = min(median + _MATE_SPREADS * spread / weights.sum(), 0.9999)
    mates = cosines > level
    # Two hard photos of a person may be unalike, while the means of their own mates are not.
    means = unit_rows(mates.astype(np.float32) @ directions)
    mates |= means @ means.T > level
    np.fill_diagonal(mates, True)
    return mates


def _quantile_of_pairs(
    values: NDArray[np.float32], weights: NDArray[np.float32], q: float
) -> float:
    """Over pairs of people, from the faces that stand for even steps of the summed weights."""
    steps = np.linspace(0, weights.sum(), 2 * _ROWS_AT_ONCE, endpoint=False)
    faces = np.searchsorted(np.cumsum(weights), steps).clip(max=len(weights) - 1)
    return float(np.quantile(values[np.ix_(faces, faces)], q))


def require_people(people: float, faces: int) -> None:
    if people < MIN_PEOPLE:
        raise InputError(
            f"Cannot fit an embedder: the {faces:,} embeddings show too few different people "
            f"(about {people:.0f}). Give faces of at least {MIN_PEOPLE} people, better hundreds."
        )
