"""The plainest possible answers, to check the fast paths against."""

import numpy as np


def hamming(probes, codes):
    return np.bitwise_count(probes[:, None] ^ codes[None]).sum(axis=2, dtype=np.int32)


def ranked(probes, codes, k=None, radius=None, allowed=None):
    """For each probe, its (row, distance) pairs by distance and then by row."""
    answers = []
    for probe in probes:
        distances = hamming(probe[None], codes)[0]
        keep = np.ones(len(codes), bool) if allowed is None else allowed.copy()
        if radius is not None:
            keep &= distances <= radius
        rows = np.flatnonzero(keep)
        rows = rows[np.argsort(distances[rows], kind="stable")][:k]
        answers.append(list(zip(rows.tolist(), distances[rows].tolist(), strict=True)))
    return answers


def awkward_codes(kind, count, bits, random):
    """Codes of the kinds that trip up shortcuts."""
    if kind == "uniform":
        ones = random.random((count, bits)) < 0.5
    elif kind == "biased":
        ones = random.random((count, bits)) < random.choice([0.02, 0.2, 0.9, 0.99])
    elif kind == "correlated":  # runs of one bit repeated
        ones = np.repeat(random.random((count, -(-bits // 32))) < 0.5, 32, axis=1)[:, :bits]
    elif kind == "duplicated":
        ones = (random.random((3, bits)) < 0.5)[random.integers(3, size=count)]
    elif kind == "constant":  # only the last quarter varies
        ones = (random.random((count, bits)) < 0.5) | (np.arange(bits) < 3 * bits // 4)
    else:  # extreme: all zeros or all ones
        ones = np.repeat(random.random((count, 1)) < 0.5, bits, axis=1)
    return np.packbits(ones, axis=1)


KINDS = ["uniform", "biased", "correlated", "duplicated", "constant", "extreme"]


def flipped(codes, distance, random, among=slice(None)):
    """Each code with exactly that many bits flipped, chosen at random among the given ones."""
    flips = np.zeros((len(codes), 8 * codes.shape[1]), bool)
    flips[:, among][:, :distance] = True
    flips[:, among] = random.permuted(flips[:, among], axis=1)
    return codes ^ np.packbits(flips, axis=1)
