"""Stand-ins for new photos of stored people, to tune an index on.

A stored code with random bits flipped flatters every index, since the flips cancel and the code
still points at its own list. A new photo moves the embedding, which flips the bits of nearby
hyperplanes together. The codes' principal components recover that geometry with no embedder and no
key, and where codes have none the flips are as good as random.
"""

import numpy as np

from facebits_core.arrays import Codes, Embeddings, Rows
from facebits_embedder.frame import unit_rows

_POWER_STEPS = 2
_BITS_AT_ONCE = 1 << 22


def second_photos(
    faces: Codes, crowd: Codes, distances: Rows, dimensions: int, random: np.random.Generator
) -> Codes:
    """A code at exactly the given distance from each face, moved as `crowd` varies."""
    bits = 8 * faces.shape[1]
    signs = _signs(crowd)
    basis = random.standard_normal((bits, min(dimensions, bits)), np.float32)
    for _ in range(_POWER_STEPS):
        basis = np.linalg.qr(signs.T @ (signs @ basis)).Q
    latent_crowd = signs @ basis
    latent_crowd -= latent_crowd.mean(axis=0)

    moved = np.empty_like(faces)
    step = max(1, _BITS_AT_ONCE // max(bits, len(crowd)))
    for start in range(0, len(faces), step):
        piece = slice(start, start + step)
        own = _signs(faces[piece])
        here = unit_rows(own @ basis)
        away = random.standard_normal((len(own), len(crowd)), np.float32) @ latent_crowd
        away = unit_rows(away - here * np.sum(away * here, axis=1, keepdims=True))
        angles = (np.pi * distances[piece, None] / bits).astype(np.float32)
        loyalty = own * ((np.cos(angles) * here + np.sin(angles) * away) @ basis.T)
        flips = np.empty(own.shape, bool)
        np.put_along_axis(flips, loyalty.argsort(), np.arange(bits) < distances[piece, None], 1)
        moved[piece] = faces[piece] ^ np.packbits(flips, axis=1)
    return moved


def _signs(codes: Codes) -> Embeddings:
    return np.unpackbits(codes, axis=1) * np.float32(2) - 1
