"""Reordering and flipping the bits of codes, which keeps every Hamming distance between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from facebits_core.arrays import Bytes, Codes, Rows
from facebits_core.errors import InputError
from facebits_core.inputs import as_codes, as_whole

_BITS_AT_ONCE = 1 << 20  # unpacked, they stay in cache


@dataclass(frozen=True, eq=False, repr=False)
class Shuffle:
    """Bit i of the result is bit `order[i]` of the code, flipped where bit i of `mask` is set."""

    order: Rows  # [bits]
    mask: Bytes  # [bits // 8]

    def __post_init__(self) -> None:
        self.mask.setflags(write=False)  # some are anyway, and Numba would compile for each kind

    def apply(self, codes: Codes) -> Codes:
        if len(codes) and codes.shape[1] != len(self.mask):
            raise InputError(
                f"The codes have {8 * codes.shape[1]:,} bits, but the shuffle was made for "
                f"{len(self.order):,}."
            )
        shuffled = np.empty((len(codes), len(self.mask)), np.uint8)
        step = 1 + _BITS_AT_ONCE // (1 + len(self.order))
        for start in range(0, len(codes), step):
            bits = np.unpackbits(codes[start : start + step], axis=1).take(self.order, axis=1)
            shuffled[start : start + step] = np.packbits(bits, axis=1) ^ self.mask
        return shuffled

    @cached_property
    def inverse(self) -> "Shuffle":
        order = np.empty_like(self.order)
        order[self.order] = np.arange(len(order))
        return Shuffle(order, np.packbits(np.unpackbits(self.mask)[order]))

    def then(self, other: "Shuffle") -> "Shuffle":
        """Both in one step."""
        return Shuffle(self.order[other.order], other.apply(self.mask[None])[0])


class BlockShuffle:
    """The two-part shuffle of Kanade et al., as in section 6.2 of Hmani et al. (2022).

    A code is cut into blocks of `block` bits, the last perhaps shorter, and the key has one bit a
    block. The blocks whose key bit is 1 come first, then the others, each part in its old order.
    It keeps a code's weight, which links templates across keys; a `Key` does not.
    """

    def __init__(self, key_bits: ArrayLike, block: int = 1) -> None:
        self._block = as_whole(block, "block", 1)
        given = np.asarray(key_bits)
        if given.ndim != 1 or not len(given) or not ((given == 0) | (given == 1)).all():
            raise InputError("The key of a block shuffle is a list of 0s and 1s, one a block.")
        self._in_second_part = given == 0

    def protect(self, codes: ArrayLike) -> Codes:
        table = as_codes(codes)
        return self._shuffle(table.shape[1]).apply(table) if len(table) else table

    def unprotect(self, codes: ArrayLike) -> Codes:
        table = as_codes(codes)
        return self._shuffle(table.shape[1]).inverse.apply(table) if len(table) else table

    def _shuffle(self, width: int) -> Shuffle:
        bits, blocks = 8 * width, len(self._in_second_part)
        if blocks != (needed := -(-bits // self._block)):
            raise InputError(
                f"Codes of {bits:,} bits make {needed:,} blocks of {self._block:,}, but the key "
                f"has {blocks:,} bits."
            )
        parts = self._in_second_part.repeat(min(self._block, bits))[:bits]
        return Shuffle(parts.argsort(kind="stable"), np.zeros(width, np.uint8))
