"""Synthetic people, whose photos are embeddings scattered around one direction each."""

import numpy as np

from facebits_embedder.frame import unit_rows


class Crowd:
    """`alike` is the cosine between two photos of one person, `shared` that between strangers."""

    def __init__(self, seed=0, dimensions=128, alike=0.7, shared=0.0):
        self.random = np.random.default_rng(seed)
        self.dimensions, self.alike, self.shared = dimensions, alike, shared
        self.common = self.directions(1)

    def directions(self, count):
        return unit_rows(self.random.standard_normal((count, self.dimensions), np.float32))

    def photos(self, owners):
        """One for each entry of `owners`. Every call draws new people."""
        people = self.directions(max(owners) + 1)[owners]
        own = self.alike**0.5 * people + (1 - self.alike) ** 0.5 * self.directions(len(owners))
        return self.shared**0.5 * self.common + (1 - self.shared) ** 0.5 * own

    def strangers(self, count):
        return self.photos(np.arange(count))
