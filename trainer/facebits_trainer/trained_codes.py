"""A binariser from hyperplanes alone, with the decoder that re-scoring needs."""

import numpy as np

from facebits_core.arrays import Embeddings
from facebits_embedder.frame import Floats, unit_rows
from facebits_embedder.trained import Trained
from facebits_trainer.population import Population

_SYNTHETIC = 4096  # vectors, at least; they cover the directions that a small sample leaves out
_SYNTHETIC_A_DIMENSION = 16
_LEAST_NOISE = 0.01  # a bit's variance is up to 1/4; a constant bit has none


def from_hyperplanes(population: Population, weights: Floats, biases: Floats) -> Trained:
    """A bit is 1 where unit embedding @ weights + biases is above zero."""
    mean = population.mean
    count = max(_SYNTHETIC, _SYNTHETIC_A_DIMENSION * len(mean))
    offsets = np.vstack([population.offsets, population.synthetic(count, np.random.default_rng(0))])
    biases = biases + mean @ weights
    halves = (offsets @ weights + biases > 0) - np.float32(0.5)
    decoder = _decoder(unit_rows(offsets), halves)
    return Trained.rounded(mean, np.eye(len(mean), dtype=np.float32), weights, biases, decoder)


def _decoder(points: Embeddings, halves: Floats) -> Floats:
    """The Wiener filter, if each bit is a linear function of the point plus noise of its own.

    Plain least squares would solve one equation a bit. This solves one a dimension.
    """
    centre, balance = points.mean(axis=0), halves.mean(axis=0)
    points, halves = points - centre, halves - balance
    covariance = (points.T @ points / len(points)).astype(np.float64)
    shared = points.T @ halves / len(points)  # [dimensions, bits]
    precision = np.linalg.pinv(covariance, hermitian=True)
    gains = precision @ shared
    noise = np.maximum(halves.var(axis=0) - (gains * shared).sum(axis=0), _LEAST_NOISE)
    rows = np.linalg.lstsq(precision + (gains / noise) @ gains.T, gains / noise)[0].T
    return np.vstack([rows, centre - balance @ rows]).astype(np.float32)
