"""How near strangers' codes come to each other."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Calibration:
    """The Hamming distances between different people, as shares of the code's length."""

    centre: float
    spread: float
    slope: float
    offset: float

    def surprises(self, bits: int) -> NDArray[np.float64]:
        angles = (
            np.minimum((np.arange(bits + 1) + 0.5) / (bits + 1) / self.centre, 1.999) * np.pi / 2
        )
        power = (2 * self.centre / (np.pi * self.spread)) ** 2
        below = np.logaddexp.accumulate(power * np.log(np.sin(angles)))
        surprises: NDArray[np.float64] = below[-1] - below
        return surprises

    def distance_for(self, chance: float, bits: int) -> int:
        needed = self.offset - self.slope * math.log(chance)
        return int(np.count_nonzero(self.surprises(bits) >= needed)) - 1
