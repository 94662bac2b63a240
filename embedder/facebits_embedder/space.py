"""The space in which faces are compared, laid out in the blocks that a frame works on."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Embeddings
from facebits_embedder.schedule import BLOCK

_MIN_AXES = 32  # a basis weighs each axis by 1 or -1, so a few axes would give it few directions
_PEOPLE_AN_AXIS = 1.5  # with fewer, principal axes would describe the sample and nobody else
_NEGLIGIBLE = 0.01  # of the variance


class Space(NamedTuple):
    mean: NDArray[np.float32]  # [dimensions], of unit embeddings
    axes: NDArray[np.float32]  # [dimensions, parts * BLOCK]; zero columns fill the blocks
    variances: NDArray[np.float32]  # of faces along each axis, in any unit

    @classmethod
    def of(
        cls,
        mean: NDArray[np.float32],
        points: Embeddings,
        weights: NDArray[np.float32],
        bits: int,
        random: np.random.Generator,
    ) -> Self:
        """From centred unit `points`, whose `weights` sum to 1 for each person.

        It keeps only as many blocks of axes as the faces use and the bits can fill.
        """
        dimensions = len(mean)
        principal = _principal_axes(points, weights)
        used = dimensions if principal is None else principal[2]
        parts = min(max(bits // BLOCK, 1), -(-used // BLOCK))
        width = parts * BLOCK
        if principal is None:
            axes = _random_axes(dimensions, min(max(dimensions, _MIN_AXES), width), random)
            variances = np.ones(axes.shape[1])
        else:
            axes, variances, _ = principal
        table = np.zeros((dimensions + 1, width), np.float32)
        table[:, : len(variances)] = np.vstack([axes, variances])[:, :width]
        # Dealt out like cards, so that the parts vary alike; then shuffled, since the first
        # columns of a Hadamard matrix repeat their rows.
        order = random.permutation(np.arange(width).reshape(BLOCK, parts)).T.ravel()
        return cls(mean, np.ascontiguousarray(table[:-1, order]), table[-1, order])


def _principal_axes(
    points: Embeddings, weights: NDArray[np.float32]
) -> tuple[NDArray[np.float64], NDArray[np.float64], int] | None:
    """The axes, widest first; their variances; and how many matter. None if the sample is small."""
    if not _MIN_AXES <= points.shape[1] <= len(points) / _PEOPLE_AN_AXIS:
        return None
    shares = weights / weights.sum()
    variances, axes = np.linalg.eigh((points.T * shares.astype(np.float64)) @ points)
    used = int(np.count_nonzero(np.cumsum(variances) > _NEGLIGIBLE * variances.sum()))
    if not 0 < used <= weights.sum() / _PEOPLE_AN_AXIS:
        return None
    # Draw the variances together by as much as sampling spreads them.
    excess = variances / variances.mean() - 1
    by_chance = len(variances) * (shares @ shares)
    trust = 1 - by_chance / max(excess.var(), by_chance)
    return axes[:, ::-1], 1 + trust * excess[::-1], used


def _random_axes(dimensions: int, count: int, random: np.random.Generator) -> NDArray[np.float64]:
    """Orthonormal columns or, where those would outnumber the dimensions, rows."""
    gaussian = random.standard_normal((max(dimensions, count), min(dimensions, count)))
    tall = np.linalg.qr(gaussian).Q
    return tall if count <= dimensions else tall.T
