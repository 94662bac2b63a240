"""The Hamming threshold at which strangers are matched as rarely as the user asks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows
from facebits_embedder.calibration import Calibration


@dataclass(frozen=True)
class Census:
    subjects: int
    calibration: Calibration
    bits: int


def take_census(
    subjects: NDArray[np.int32],
    read_codes: Callable[[Rows], Codes],
    calibration: Calibration,
    bits: int,
    threads: int,
) -> Census:
    named = subjects[subjects >= 0]
    return Census(len(np.unique(named)) + len(subjects) - len(named), calibration, bits)


def threshold_for(census: Census, fpir: float, subjects_searched: int | None = None) -> int:
    searched = census.subjects if subjects_searched is None else subjects_searched
    return census.calibration.distance_for(fpir / max(searched, 1), census.bits)
