"""Exact average Hamming distances between groups of codes, without visiting their pairs.

A group keeps how many of its codes have each bit set. These counts are stored a binary digit to a
row, each row as wide as a code. So a group of one is its code, a group of n takes log2(n) + 1 rows,
and all groups together never take more memory than the codes.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows, Words
from facebits_embedder.compiled import kernel
from facebits_indexer.scan.circuits import count_bits


class BitSums(NamedTuple):
    digits: Words  # [rows, words]; group g has rows starts[g] to starts[g + 1], lowest digit first
    starts: Rows
    sizes: Rows  # codes in each group

    @classmethod
    def of_each(cls, codes: Codes) -> Self:
        padded = np.zeros((len(codes), codes.shape[1] + -codes.shape[1] % 8), np.uint8)
        padded[:, : codes.shape[1]] = codes
        return cls(padded.view(np.uint64), np.arange(len(codes) + 1), np.ones(len(codes), np.int64))

    def merged(self, into: Rows) -> Self:
        """Add each group g into the new group into[g]; -1 leaves it out."""
        sizes = np.bincount(into + 1, self.sizes)[1:].astype(np.int64)
        starts = np.append(0, np.cumsum(np.frexp(sizes)[1], dtype=np.int64))
        digits = np.zeros((starts[-1], self.digits.shape[1]), np.uint64)
        _add(self.digits, self.starts, into, digits, starts)
        return type(self)(digits, starts, sizes)

    def distances(self, mine: Rows, other: Self, theirs: Rows) -> NDArray[np.float64]:
        """The mean distance over all pairs of codes from group mine[i] and other's theirs[i]."""
        return _distances(self, mine, other, theirs)


@kernel
def _add(digits: Words, starts: Rows, into: Rows, sums: Words, sum_starts: Rows) -> None:
    carry = np.empty(digits.shape[1], np.uint64)
    for group, target in enumerate(into):
        if target < 0:
            continue
        for digit in range(starts[group + 1] - starts[group]):
            for word in range(len(carry)):
                carry[word] = digits[starts[group] + digit, word]
            for row in range(sum_starts[target] + digit, sum_starts[target + 1]):
                for word in range(len(carry)):
                    before = sums[row, word]
                    sums[row, word] = before ^ carry[word]
                    carry[word] &= before


@kernel
def _distances(sums: BitSums, mine: Rows, other: BitSums, theirs: Rows) -> NDArray[np.float64]:
    digits, starts, sizes = sums
    other_digits, other_starts, other_sizes = other
    weights, other_weights = _weights(digits, starts), _weights(other_digits, other_starts)
    means = np.empty(len(mine))
    for pair in range(len(mine)):
        a, b = mine[pair], theirs[pair]
        common = 0
        for i in range(starts[a + 1] - starts[a]):
            for j in range(other_starts[b + 1] - other_starts[b]):
                row, other_row = starts[a] + i, other_starts[b] + j
                both = 0
                for word in range(digits.shape[1]):
                    both += count_bits(digits[row, word] & other_digits[other_row, word])
                common += both << (i + j)
        total = weights[a] * other_sizes[b] + other_weights[b] * sizes[a] - 2 * common
        means[pair] = total / (sizes[a] * other_sizes[b])
    return means


@kernel
def _weights(digits: Words, starts: Rows) -> Rows:
    """The set bits in all of each group's codes."""
    weights = np.zeros(len(starts) - 1, np.int64)
    for group in range(len(weights)):
        for digit in range(starts[group + 1] - starts[group]):
            ones = 0
            for word in range(digits.shape[1]):
                ones += count_bits(digits[starts[group] + digit, word])
            weights[group] += ones << digit
    return weights
