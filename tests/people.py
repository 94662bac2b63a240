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


POPULATIONS = ("plain", "ancestries", "families", "average faces")


class Population:
    """People with look-alikes of one kind. Every draw is of new people from the same population.

    plain: none, as in a Gaussian. ancestries: 12 groups of unequal size and likeness. families:
    200,000 of unequal size, whose members have a cosine of 0.2 to 0.5. average faces: a few people
    lie near one of 50 types, and so resemble many.
    """

    def __init__(self, kind, seed=0):
        self.kind, self.crowd = kind, Crowd(seed)
        random = self.crowd.random
        groups = {"plain": 1, "ancestries": 12, "families": 200_000, "average faces": 50}[kind]
        self.centres = self.crowd.directions(groups)
        self.sizes = 1 / np.arange(2, groups + 2) ** (0.5 if kind == "families" else 1)
        self.likeness = random.uniform(*((0.2, 0.5) if kind == "families" else (0.1, 0.3)), groups)

    def draw(self, count):
        random = self.crowd.random
        groups = random.choice(len(self.sizes), count, p=self.sizes / self.sizes.sum())
        likeness = self.likeness[groups] * (self.kind != "plain")
        if self.kind == "average faces":
            likeness = 0.6 * random.beta(1.2, 5, count)
        likeness = likeness[:, None].astype(np.float32)
        own = self.crowd.directions(count)
        return likeness**0.5 * self.centres[groups] + (1 - likeness) ** 0.5 * own
