"""`Shuffle.apply`, compiled, so that a key costs a gallery next to nothing."""

import numpy as np

from facebits_core.arrays import Bytes, Codes, Rows, Words
from facebits_core.shuffles import Shuffle
from facebits_embedder.compiled import kernel, read_only
from facebits_indexer.scan.circuits import transpose
from facebits_indexer.scan.planes import aligned_words
from facebits_indexer.scan.vectors import WORDS

_TILE = 64  # codes at once, so that on their side they make one word a bit
_SQUARE = _TILE * WORDS  # what `transpose` turns: WORDS words of each code of a tile
_FEW = 20  # codes; a tile costs as much as moving their bits one by one


def shuffled(codes: Codes, shuffle: Shuffle) -> Codes:
    if len(codes) <= _FEW:
        return _bit_by_bit(codes, shuffle.order, shuffle.mask)
    width, mask = codes.shape[1], shuffle.mask
    if spare := -width % 8:
        codes, mask = np.pad(codes, [(0, 0), (0, spare)]), np.pad(mask, (0, spare))
    result = np.empty_like(codes)  # NumPy's large arrays have huge pages, and Numba's do not
    words, flips = (read_only(array.view(np.uint64)) for array in (codes, mask))
    _by_tiles(words, shuffle.order, flips, result.view(np.uint64))
    return np.ascontiguousarray(result[:, :width])


@kernel
def _bit_by_bit(codes: Codes, order: Rows, mask: Bytes) -> Codes:
    count, width = codes.shape
    result, bits = np.empty((count, width), np.uint8), np.empty(8 * width, np.uint8)
    for row in range(count):
        for byte in range(width):
            for bit in range(8):
                bits[np.uint64(8 * byte + bit)] = codes[row, byte] >> (7 - bit) & 1
        for byte in range(width):
            gathered = 0
            for bit in range(8):
                gathered = 2 * gathered + bits[np.uint64(order[np.uint64(8 * byte + bit)])]
            result[row, byte] = gathered ^ mask[byte]
    return result


@kernel
def _by_tiles(codes: Words, order: Rows, mask: Words, result: Words) -> None:
    """With a tile on its side, moving one word moves the same bit of all its codes."""
    count, words = codes.shape
    size = -(-words // WORDS) * _SQUARE
    before, after, sources = aligned_words(size), aligned_words(size), np.zeros(size, np.uint32)
    for bit, source in enumerate(order):
        sources[_place(bit)] = _place(source)
    for first in range(0, count, _TILE):
        rows = min(_TILE, count - first)
        for word in range(words):
            at = _place(64 * word + 7)
            for row in range(rows):
                before[at + np.uint64(row * WORDS)] = codes[np.uint64(first + row), word]
        for square in range(0, size, _SQUARE):
            transpose(before, square)
        for place in range(size):
            after[place] = before[sources[place]]
        for square in range(0, size, _SQUARE):
            transpose(after, square)
        for word in range(words):
            at, flips = _place(64 * word + 7), mask[word]
            for row in range(rows):
                result[np.uint64(first + row), word] = after[at + np.uint64(row * WORDS)] ^ flips


@kernel
def _place(bit: int) -> np.uint64:
    """Of that bit's word in a tile on its side. A code's first bit is bit 7 of its first word."""
    word = bit >> 6
    return np.uint64(word // WORDS * _SQUARE + (bit & 63 ^ 7) * WORDS + word % WORDS)
