"""The Hamming threshold at which strangers are matched as rarely as the user asks.

Each subject is one more chance for a stranger to pass. Two estimates of those chances are made,
one from the embedder's calibration and one from the gallery itself, and the stricter one decides.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows
from facebits_embedder.calibration import Strangers, bulk_of
from facebits_indexer.scan import nearest_among

SubjectNumbers: TypeAlias = NDArray[np.int32]  # of each face; -1 where it has none
Counts: TypeAlias = NDArray[np.int64]  # of pairs at each distance

_SAMPLE_BYTES = 4 << 20
_MIN_PROBES, _FEW_PROBES, _MAX_PROBES = 8, 64, 512
_MIN_PAIRS = 4096
_PHOTOS_POWER = 0.8  # p photos of one subject are as many chances as p**0.8 subjects
_ANCHOR = 0.3  # the share of the top scores that may be double enrolments without harm
_COPY = 1 / 16  # of the bits; nearer faces are one photo stored twice, whatever their subjects
_MATE_CHANCE = 1e-4  # an unlabelled pair is left out of the bulk if strangers are so rarely as near
_MATE_FPIR = 0.02  # an unlabelled face has a duplicate if it would be identified at this rate
_ALBUM = 50  # faces


@dataclass(frozen=True, eq=False)
class Census:
    subjects: int  # a face with no subject counts as one
    false_matches: NDArray[np.float64]  # [bits + 1]: ln of those expected a stranger, by threshold


def take_census(
    subjects: SubjectNumbers,
    read_codes: Callable[[Rows], Codes],
    calibration: Strangers,
    bits: int,
    threads: int,
) -> Census:
    """Size up a gallery from a bounded sample of its codes, which may be under a key."""
    faces, people = len(subjects), _count_subjects(subjects)
    chances = max(1.0, people ** (1 - _PHOTOS_POWER) * faces**_PHOTOS_POWER)
    prior = math.log(chances) - calibration.rarities(bits)
    if people < 2:
        return Census(people, prior)

    random = np.random.default_rng(0)
    sampled = min(faces, 8 * _SAMPLE_BYTES // max(bits, 512))
    rows = np.sort(random.choice(faces, sampled, replace=False))
    codes, named = np.ascontiguousarray(read_codes(rows)), subjects[rows]
    rarities = _own_calibration(codes, named, people, calibration, random).rarities(bits)
    crowding = _crowding(codes, named, rarities, random, threads)
    own = (math.log(chances) if crowding is None else crowding + math.log(faces)) - rarities
    own[0] = prior[0]  # however alike the gallery is, a stored code matches itself
    return Census(people, np.maximum(prior, own))


def threshold_for(census: Census, fpir: float, subjects_searched: int | None = None) -> int:
    """The largest distance that passes, or -1 where even equal codes are too likely by chance."""
    allowed = math.log(-math.log1p(-fpir))
    if subjects_searched is not None:
        allowed += math.log(max(census.subjects, 1) / max(subjects_searched, 1))
    return int(np.searchsorted(census.false_matches, allowed, "right")) - 1


def _count_subjects(subjects: SubjectNumbers) -> int:
    seen = np.zeros(int(subjects.max(initial=0)) + 2, bool)  # -1 lands on the spare last place
    seen[subjects] = True
    return int(np.count_nonzero(seen[:-1]) + np.count_nonzero(subjects < 0))


def _own_calibration(
    codes: Codes, named: SubjectNumbers, people: int, prior: Strangers, random: Generator
) -> Strangers:
    """The prior, moved to the bulk of this gallery's strangers as far as the evidence reaches."""
    bits = 8 * codes.shape[1]
    certain, unlabelled = _random_pairs(codes, named, random)

    def apart(calibration: Strangers) -> Counts:
        return unlabelled * (np.arange(bits + 1) > calibration.distance_for(_MATE_CHANCE, bits))

    def moved(counts: Counts) -> Strangers:
        if not counts.any():
            return prior
        centre, spread = bulk_of(counts)
        doubt = 2 * prior.spread / math.sqrt(min(counts.sum(), people * (people - 1) / 2))
        centre += min(max(prior.centre - centre, -doubt), doubt)
        spread += min(max(prior.spread - spread, -doubt), doubt)
        return replace(prior, centre=centre, spread=spread)

    # Unlabelled faces that are all alike may be one person, or codes that the prior is not for.
    # Distances cannot say which, so a few are taken for the first, and many for the second.
    counted = apart(prior)
    if not unlabelled.any() or (len(codes) <= _ALBUM and counted.sum() < 0.9 * unlabelled.sum()):
        return moved(certain)
    own = moved(certain + (counted if counted.sum() > 0.1 * unlabelled.sum() else unlabelled))
    for _ in range(2):  # the bulk says which pairs are mates, and the rest say where the bulk is
        own = moved(certain + apart(replace(prior, centre=own.centre)))
    return own


def _random_pairs(codes: Codes, named: SubjectNumbers, random: Generator) -> tuple[Counts, Counts]:
    """Histograms of distances: between two subjects, and where a face has no subject."""
    bits = 8 * codes.shape[1]
    left, right = random.integers(len(codes), size=(2, max(_MIN_PAIRS, len(codes))))
    words = codes.view(f"u{math.gcd(codes.shape[1], 8)}")
    differing = np.bitwise_count(words.take(left, axis=0) ^ words.take(right, axis=0))
    distances = np.einsum("ij->i", differing, dtype=np.intp)
    unlabelled = (named[left] < 0) | (named[right] < 0)
    distinct = distances > _COPY * bits
    certain = ~unlabelled & (named[left] != named[right])
    return (
        np.bincount(distances[distinct & certain], minlength=bits + 1),
        np.bincount(distances[distinct & unlabelled], minlength=bits + 1),
    )


def _crowding(
    codes: Codes,
    named: SubjectNumbers,
    rarities: NDArray[np.float64],
    random: Generator,
    threads: int,
) -> float | None:
    """ln of the chances that a face adds, from subjects held out of the sample as strangers."""
    owners = np.where(named < 0, -1 - np.arange(len(named)), named)
    _, owners, photos = np.unique(owners, return_inverse=True, return_counts=True)
    wanted = min(_MAX_PROBES, _FEW_PROBES + len(photos) // 16, len(photos) // 2)
    held = random.choice(len(photos), wanted, replace=False)
    if len(held) < _MIN_PROBES:
        return None
    any_photo = np.cumsum(photos)[held] - 1 - random.integers(photos[held])
    probes = np.argsort(owners, kind="stable")[any_photo]
    kept = np.flatnonzero(~np.isin(owners, held, kind="table"))
    rows, distances = nearest_among(codes[kept], codes[probes], 1, threads)
    tops = distances[:, 0]
    unlabelled = (named[probes] < 0) | (named[kept[rows[:, 0]]] < 0)
    duplicated = unlabelled & (rarities[tops] > math.log(len(kept) / _MATE_FPIR))
    tops = tops[~duplicated & (tops > _COPY * (len(rarities) - 1))]
    if len(tops) < len(probes) / 2:
        return None  # where most faces have duplicates, the others' top scores are hard duplicates
    # Between two distances, so that short codes' coarse steps do not bias the anchor.
    distances, counts = np.unique(tops, return_counts=True)
    rarity = float(np.interp(_ANCHOR, np.cumsum(counts) / len(tops), rarities[distances]))
    searched = len(codes) * (1 - len(held) / len(photos))
    doubt = 1 / math.sqrt(len(tops))  # else taking the stricter estimate would reward noise
    return rarity - doubt + math.log(-math.log1p(-_ANCHOR) / searched)
