"""Learning a frame and its calibration from a sample of embeddings."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facebits_core.arrays import Embeddings, Flags, Rows
from facebits_core.errors import InputError
from facebits_embedder.binariser import Binariser
from facebits_embedder.calibration import Calibration
from facebits_embedder.frame import Frame, draw_signs, unit_rows
from facebits_embedder.measuring import measure
from facebits_embedder.space import Space

MIN_PEOPLE = 20
_SAMPLE = 4096  # faces; all their pairs are compared
_ROWS_AT_ONCE = 256
_OFF_CENTRE = 0.5  # the length of the mean of unit embeddings
_PHOTOS_COUNTED = 8  # of one person; were it 1, a hard photo would weigh as a whole person
_PAIRS_IN_TAIL = 60
_TAIL_CHANCES = (3e-5, 0.01)
_UNLABELLED_CHANCE = 0.004
_EVIDENT_COSINE = 0.62  # about half of all mates are nearer, and hardly any look-alikes
_EVIDENT_SPREADS = 8  # in many dimensions, where mates stand out at a lower cosine
_FEW_MATES = 0.005  # evident ones a face
_MATE_SQUARE = 0.55  # mates' squared distance is mostly under this share of strangers'
_MATE_SPREADS = 4.5  # hardly any strangers' cosine is this many deviations above the median


def fit_frame(embeddings: Embeddings, bits: int, seed: int) -> Frame:
    sample = unit_rows(embeddings[_pick(len(embeddings), seed)])
    weights = _share_of_person(sample)
    require_people(weights.sum(), len(embeddings))
    mean, random = weights @ sample / weights.sum(), np.random.default_rng(seed)
    if np.linalg.norm(mean) > _OFF_CENTRE:
        # There, the faces close to the mean are close to everybody, and were counted too little.
        weights = _share_of_person(unit_rows(sample - mean))
        mean = weights @ sample / weights.sum()
    space = Space.of(mean, unit_rows(sample - mean), weights, bits, random)
    return Frame.over(space, bits, draw_signs(bits, random))


def calibrate(
    binariser: Binariser, embeddings: Embeddings, subjects: ArrayLike | None = None
) -> Calibration:
    """Measure how near strangers come, at best among people whom the binariser has not seen."""
    picked = _pick(len(embeddings), seed=0)
    sample = unit_rows(embeddings[picked])
    if subjects is None:
        weights = _share_of_person(sample)
        mates, certain = _likely_mates(
            unit_rows(sample - weights @ sample / weights.sum()), weights
        )
    else:
        owners = np.unique(np.asarray(subjects)[picked], return_inverse=True)[1]
        mates, certain = owners[:, None] == owners, True
    photos = mates.sum(axis=1)
    require_people(round((1 / photos).sum(), 3), len(embeddings))
    weights = 1 / np.maximum(photos, 1 if certain else _PHOTOS_COUNTED)
    people = float(weights.sum() ** 2 / (weights**2 @ photos))  # 1 / P(two faces are mates)
    if certain:
        pairs = people * len(sample) / 2
        chance = float(np.clip(_PAIRS_IN_TAIL / pairs, *_TAIL_CHANCES))
    else:  # any deeper, missed mates would pass for look-alikes, and look-alikes for mates
        chance, pairs = max(0.5 / people, _UNLABELLED_CHANCE), people**2 / 2
    return measure(binariser, sample, mates, weights, chance, pairs)


def _pick(faces: int, seed: int) -> Rows:
    require_people(faces, faces)
    return np.random.default_rng(seed).permutation(faces)[:_SAMPLE]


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


def _likely_mates(directions: Embeddings, weights: NDArray[np.float32]) -> tuple[Flags, bool]:
    """And whether that is certain, as it is where next to nobody has a second photo."""
    cosines = directions @ directions.T
    np.fill_diagonal(cosines, 1)
    median = _quantile_of_pairs(cosines, weights, 0.5)
    spread = np.sqrt(2 * weights @ np.square(np.minimum(cosines - median, 0)) @ weights)
    spread /= weights.sum()
    evident = cosines > min(_EVIDENT_COSINE, median + _EVIDENT_SPREADS * spread)
    if np.count_nonzero(evident) <= (1 + _FEW_MATES) * len(cosines):
        return evident, True
    level = min(median + _MATE_SPREADS * spread, 0.9999)
    mates = cosines > level
    # Two hard photos of a person may be unalike, while the means of their own mates are not.
    means = unit_rows(mates.astype(np.float32) @ directions)
    mates |= means @ means.T > level
    np.fill_diagonal(mates, True)
    return mates, False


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
