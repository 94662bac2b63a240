"""An order of codes that depends on neither their key nor their insertion, and their copies."""

import numpy as np

from facebits_core.arrays import Codes, Flags, Rows, Words
from facebits_embedder.compiled import kernel, read_only

_BITS_OF_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(bool)


def distinct_codes(codes: Codes) -> tuple[Rows, Rows]:
    """The first row of each different code, in that order, and each row's place among those."""
    codes = read_only(np.ascontiguousarray(codes))
    # A code's place comes from how many faces agree with each of its bits, which no key changes.
    ones = (_tally(codes) @ _BITS_OF_BYTES)[:, None]
    mixed = np.where(_BITS_OF_BYTES, ones, len(codes) - ones).astype(np.uint64)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    hashes = _hashes(codes, ((mixed >> np.uint64(32)) * mixed).sum(axis=2))
    order = np.argsort(hashes)
    same = np.diff(hashes[order]) == 0
    tied = np.flatnonzero(np.append(same, False) | np.append(False, same))
    rows = np.sort(order[tied])
    rows = rows[codes[rows].view(f"V{codes.shape[1]}")[:, 0].argsort(kind="stable")]
    order[tied] = rows[hashes[rows].argsort(kind="stable")]
    new = _differs_from_last(codes, order, np.append(True, ~same)[: len(codes)])
    places = np.empty(len(codes), np.int64)
    places[order] = np.cumsum(new) - 1
    return order[new], places


def shuffled_rows(codes: Codes) -> Rows:
    """All rows in that order, with the copies last."""
    firsts, _ = distinct_codes(codes)
    return np.append(firsts, np.delete(np.arange(len(codes)), firsts))


@kernel
def _tally(codes: Codes) -> Rows:
    counts = np.zeros((codes.shape[1], 256), np.int64)
    for row in range(len(codes)):
        for column in range(codes.shape[1]):
            counts[column, codes[row, column]] += 1
    return counts


@kernel
def _hashes(codes: Codes, by_byte: Words) -> Words:
    hashes = np.empty(len(codes), np.uint64)
    for row in range(len(codes)):
        total = np.uint64(0)
        for column in range(codes.shape[1]):
            total += by_byte[column, codes[row, column]]
        hashes[row] = total
    return hashes


@kernel
def _differs_from_last(codes: Codes, order: Rows, surely: Flags) -> Flags:
    differs = surely.copy()
    for place in np.flatnonzero(~surely):
        for column in range(codes.shape[1]):
            differs[place] |= codes[order[place], column] != codes[order[place - 1], column]
    return differs
