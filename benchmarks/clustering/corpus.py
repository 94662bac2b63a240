"""Synthetic collections in which most people have a few photos and some have hundreds."""

import numpy as np

from facebits.synthetic import Population

_CHUNK = 1 << 16


def owners(faces: int, seed: int, skew: float = 2.0, most: int = 500) -> np.ndarray:
    """Each face's person, in random order. A person's count of photos follows Zipf's law."""
    random = np.random.default_rng(seed)
    counts = random.zipf(skew, faces).clip(max=most)
    people = np.searchsorted(np.cumsum(counts), faces) + 1
    return random.permutation(np.arange(people).repeat(counts[:people])[:faces])


def embeddings(truth: np.ndarray, seed: int) -> np.ndarray:
    population = Population(truth.max() + 1, seed=seed)
    return np.concatenate(
        [population.faces(truth[start : start + _CHUNK]) for start in range(0, len(truth), _CHUNK)]
    )
