"""How a frame spends its bits and its time. The constants were chosen as docs/accuracy.md tells."""

import numpy as np
from numpy.typing import NDArray

BLOCK = 128  # floats that are transformed together, and bits that are chosen together

_STEPS = 24  # each visits one basis; more gain little
# A lower aim decodes better, and a higher one keeps Hamming distances nearer to the plain signs'.
_AIMS = {1: 1.2, 2: 0.88, 4: 0.88, 8: 1.0}  # by the number of bases
_SHARPNESS = (1.3, 24.0)  # at the first and the last step
_LAST_VISIT = 8.0  # times sharper, so that few bits stay soft
_FIRST_HOLD = 0.5  # at 1, a basis would answer exactly for the others' error
_FAINT = 0.7  # of the mean variance: such an axis has half the gain, at one bit a dimension


def steps_for(bits: int, parts: int, bases: int) -> NDArray[np.float32]:
    """[steps, 3]: the aim, sharpness and hold of each step of `shaping.choose_bits`."""
    count = max(_STEPS, bases)
    sharpness = np.geomspace(*_SHARPNESS, count)
    sharpness[-bases:] *= _LAST_VISIT
    share = np.interp(bits / (parts * BLOCK), list(_AIMS), list(_AIMS.values()))
    aim = np.full(count, share * bits / np.sqrt(parts))
    hold = np.linspace(_FIRST_HOLD, 1, count)
    return np.column_stack([aim, sharpness / BLOCK, sharpness * hold]).astype(np.float32)


def gains_for(bits: int, variances: NDArray[np.float32]) -> NDArray[np.float64]:
    """A short code does better to neglect the axes along which faces hardly vary."""
    used = np.count_nonzero(variances)
    shares = variances.astype(np.float64) / variances.sum(dtype=np.float64)
    gains = shares / (shares + _FAINT * min(1, used / bits) ** 2 / used)
    scaled: NDArray[np.float64] = gains / np.sqrt(shares @ gains**2)
    return scaled
