"""`Shuffle.apply`, compiled, so that a key costs a gallery next to nothing."""

import numpy as np

from facebits_core.arrays import Bytes, Codes, Rows
from facebits_core.shuffles import Shuffle
from facebits_embedder.compiled import kernel, read_only

_TILE = 120  # codes at once; not a power of two, so that a code's bytes share no cache set
_LOW_BITS = np.uint64(0x0101_0101_0101_0101)


def shuffled(codes: Codes, shuffle: Shuffle) -> Codes:
    return _shuffle(read_only(codes), shuffle.order, read_only(shuffle.mask))


@kernel
def _shuffle(codes: Codes, order: Rows, mask: Bytes) -> Codes:
    """With a tile of codes on its side, one shift moves the same bit of eight codes or more."""
    count, width = codes.shape
    result = np.empty((count, width), np.uint8)
    words = -(-min(count, _TILE) // 8)
    before, after = np.empty((width, words), np.uint64), np.empty((width, words), np.uint64)
    before_bytes, after_bytes = before.view(np.uint8), after.view(np.uint8)
    for first in range(0, count, _TILE):
        tile, out = codes[first : first + _TILE], result[first : first + _TILE]
        for row in range(len(tile)):
            for byte in range(width):
                before_bytes[byte, row] = tile[row, byte]
        for byte in range(width):
            for word in range(words):
                gathered = np.uint64(0)
                for bit in range(8):
                    source = np.uint64(order[np.uint64(8 * byte + bit)])
                    moved = before[source >> np.uint64(3), word] >> (~source & np.uint64(7))
                    gathered = gathered << np.uint64(1) | moved & _LOW_BITS
                after[byte, word] = gathered
        for row in range(len(tile)):
            for byte in range(width):
                out[row, byte] = after_bytes[byte, row] ^ mask[byte]
    return result
