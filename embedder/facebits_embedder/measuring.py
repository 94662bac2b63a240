"""Measuring a binariser's calibration on a sample whose mates are known."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Embeddings, Flags
from facebits_embedder.binariser import Binariser
from facebits_embedder.calibration import ANGLE_STEPS, Calibration, Strangers, angles_of

_ROWS_AT_ONCE = 256
_MIXED_PAIRS = 2048
_MIXED_ANGLES = (35, 80)  # degrees; thresholds lie in between


def measure(
    binariser: Binariser,
    faces: Embeddings,
    mates: Flags,
    weights: NDArray[np.floating[Any]],
    chance: float,
    pairs: float,
) -> Calibration:
    """`mates` is [faces, faces]; `chance` and `pairs` are as in `Strangers.measure`."""
    codes, bits = binariser.encode(faces), binariser.bits
    halves = np.unpackbits(codes, axis=1) - np.float32(0.5)
    probes, stored = binariser.project(faces), binariser.reconstruct(codes)
    by_distance, by_angle = np.zeros(bits + 1), np.zeros(ANGLE_STEPS + 1)
    for start in range(0, len(faces), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        counted = (np.outer(weights[rows], weights[start:]) * np.triu(~mates[rows, start:])).ravel()
        distances = (bits / 2 - 2 * (halves[rows] @ halves[start:].T)).astype(np.intp)
        by_distance += np.bincount(distances.ravel(), counted, bits + 1)
        angles = angles_of(probes[rows] @ stored[start:].T)
        by_angle += np.bincount(angles.ravel(), counted, ANGLE_STEPS + 1)
    return Calibration(
        Strangers.measure(by_distance, chance, pairs),
        Strangers.measure(by_angle, chance, pairs),
        *_reach(binariser, faces),
    )


def _reach(binariser: Binariser, faces: Embeddings) -> tuple[float, float, float]:
    """How far the codes of a face and of its blend with another lie apart, by their score."""
    random = np.random.default_rng(0)
    mean = faces.mean(axis=0)
    first, other = faces[random.integers(len(faces), size=(2, _MIXED_PAIRS))]
    turn = np.radians(random.uniform(*_MIXED_ANGLES, (_MIXED_PAIRS, 1)), dtype=np.float32)
    blend = mean + np.cos(turn) * (first - mean) + np.sin(turn) * (other - mean)
    codes = binariser.encode(first)
    scores = np.vecdot(binariser.project(blend), binariser.reconstruct(codes))
    distances = np.bitwise_count(codes ^ binariser.encode(blend)).sum(axis=1) / binariser.bits
    angles = np.column_stack([np.ones(_MIXED_PAIRS), angles_of(scores) / ANGLE_STEPS])
    line = np.linalg.lstsq(angles, distances)[0]
    deviation = math.sqrt(np.mean(np.square(distances - angles @ line)))
    return float(line[0]), float(line[1]), deviation
