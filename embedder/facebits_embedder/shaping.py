"""The frame's kernels. Each face is worked on alone, so its batch cannot change its code.

A point is cut into parts of one block each. A part has several bases, and a code has a bit for
each vector of each basis. A basis is a product with its row of `scales`, then a Hadamard transform.
`limits` is 0 for the bits that a code has no room for, else 1. Both are [parts, bases, BLOCK].
`places` says where each byte of a code lies among the bytes of that shape.
"""

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Embeddings
from facebits_embedder.blocks import (
    clipped,
    filled,
    hadamard,
    load,
    store,
    store_signs,
    total,
    unpack_signs,
)
from facebits_embedder.compiled import kernel
from facebits_embedder.schedule import BLOCK

Floats = NDArray[np.float32]
Places = NDArray[np.uint32]

_TINY = float(np.finfo(np.float32).tiny)


@kernel
def project(embeddings: Embeddings, mean: Floats, axes: Floats) -> Embeddings:
    """`axes` is [dimensions, parts * BLOCK]."""
    parts = axes.shape[1] // BLOCK
    points = np.empty((len(embeddings), parts * BLOCK), np.float32)
    for face in range(len(embeddings)):
        square = 0.0
        for column in range(len(mean)):
            square += np.float64(embeddings[face, column]) ** 2
        scale = np.float32(1 / np.sqrt(square))
        for part in range(parts):
            point = filled(0.0)
            for column in range(len(mean)):
                centred = embeddings[face, column] * scale - mean[column]
                point = point + centred * load(axes, column * parts + part)
            store(point, points, face * parts + part)
    _normalise(points)
    return points


@kernel
def choose_bits(
    points: Embeddings, scales: Floats, limits: Floats, places: Places, steps: Floats
) -> Codes:
    """Visit the bases in turn, and set each one's bits against the error that the others leave.

    A bit is soft, anywhere from -1 to 1, until later and sharper steps settle it.
    """
    parts, bases, _ = scales.shape
    codes = np.empty((len(points), len(places)), np.uint8)
    soft, octets = np.empty((bases, BLOCK), np.float32), np.empty(scales.size // 8, np.uint8)
    for face in range(len(points)):
        for part in range(parts):
            row, first = face * parts + part, part * bases
            for basis in range(bases):
                store(filled(0.0), soft, basis)
            decoded, basis = filled(0.0), 0
            for step in range(len(steps)):
                aim, sharpness, hold = steps[step, 0], steps[step, 1], steps[step, 2]
                pull = hadamard((aim * load(points, row) - decoded) * load(scales, first + basis))
                before = load(soft, basis)
                after = clipped(sharpness * pull + hold * before, load(limits, first + basis))
                store(after, soft, basis)
                decoded = decoded + hadamard(after - before) * load(scales, first + basis)
                basis = basis + 1 if basis + 1 < bases else 0
            for basis in range(bases):
                store_signs(load(soft, basis), octets, first + basis)
        for column in range(len(places)):
            codes[face, column] = octets[places[column]]
    return codes


@kernel
def reconstruct(codes: Codes, scales: Floats, places: Places) -> Embeddings:
    parts, bases, _ = scales.shape
    points = np.empty((len(codes), parts * BLOCK), np.float32)
    signs = np.zeros(scales.size, np.float32)
    for face in range(len(codes)):
        for column in range(len(places)):
            unpack_signs(codes[face, column], signs, places[column])
        for part in range(parts):
            decoded = filled(0.0)
            for basis in range(part * bases, (part + 1) * bases):
                decoded = decoded + hadamard(load(signs, basis)) * load(scales, basis)
            store(decoded, points, face * parts + part)
    _normalise(points)
    return points


@kernel
def _normalise(points: Embeddings) -> None:
    parts = points.shape[1] // BLOCK
    for face in range(len(points)):
        rows = range(face * parts, (face + 1) * parts)
        square = _TINY
        for row in rows:
            square += total(load(points, row) * load(points, row))
        for row in rows:
            store(load(points, row) * (1 / np.sqrt(square)), points, row)
