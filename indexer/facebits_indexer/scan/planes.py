"""The scan's layout: codes turned on their side, so that a plane holds one bit of 512 codes.

A block is the planes of 512 codes, then a plane of zeros, then each code's weight (its count of
ones) over each slice. A slice is the block's first planes; the last slice is the whole code.
"""

import hashlib
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Flags, Rows, Words
from facebits_embedder.compiled import kernel, read_only
from facebits_indexer.scan.circuits import BATCH, MAX_BATCHES, MIN_DEPTH, add_planes, transpose
from facebits_indexer.scan.vectors import WORDS

LANES = 64 * WORDS
PLANE_BYTES = 8 * WORDS
_SLICES = (224, 288, 352, 448, 544, 704)


class Layout(NamedTuple):
    bits: int
    depth: int  # planes of a weight
    stride: int  # words of a block
    slices: Rows  # lengths in planes
    bit_of_plane: Rows  # numbered from each byte's lowest bit


@cache
def layout_for(bits: int) -> Layout:
    depth = max(MIN_DEPTH, bits.bit_length())
    slices = np.array([*(length for length in _SLICES if length <= 0.75 * bits), bits])
    # The order is shuffled so that a slice is a random sample of the bits, whatever the codes are.
    ranks = np.frombuffer(hashlib.shake_128(b"facebits planes").digest(8 * bits), "<u8")
    stride = (bits + 1 + depth * len(slices)) * WORDS
    return Layout(bits, depth, stride, slices, np.argsort(ranks, kind="stable"))


def blocks_for(rows: int) -> int:
    return -(-rows // LANES)


def empty_planes(layout: Layout, rows: int) -> Words:
    """Room for `rows` codes. It takes memory only as it is written."""
    return aligned_words(blocks_for(rows) * layout.stride)


def write_codes(planes: Words, layout: Layout, first_row: int, codes: Codes) -> None:
    """Append codes after the first `first_row`, which scans may go on reading meanwhile."""
    _write(planes, *layout, first_row, read_only(codes))


def planes_of(codes: Codes) -> Words:
    layout = layout_for(8 * codes.shape[1])
    planes = empty_planes(layout, len(codes))
    write_codes(planes, layout, 0, np.ascontiguousarray(codes))
    return planes


def lane_mask(flags: Flags) -> Words:
    """A plane a block that marks the lanes to search."""
    mask = np.zeros(blocks_for(len(flags)) * PLANE_BYTES, np.uint8)
    mask[: -(-len(flags) // 8)] = np.packbits(flags, bitorder="little")
    return mask.view(np.uint64)


def marked(mask: Words, lanes: Rows) -> Flags:
    bits: Rows = mask.view(np.uint8)[lanes >> 3] >> (lanes & 7) & 1
    return bits.astype(bool)


def unmark(mask: Words, lanes: Rows | NDArray[np.int32]) -> None:
    np.bitwise_and.at(mask.view(np.uint8), lanes >> 3, ~(1 << (lanes & 7)).astype(np.uint8))


@kernel
def aligned_words(count: int) -> Words:
    spare = np.empty(count + WORDS, np.uint64)
    start = -np.int64(spare.ctypes.data) % PLANE_BYTES // 8
    return spare[start : start + count]


@kernel
def _write(
    planes: Words,
    bits: int,
    depth: int,
    stride: int,
    slices: Rows,
    bit_of_plane: Rows,
    first_row: int,
    codes: Codes,
) -> None:
    width = codes.shape[1]
    words = -(-width // 8)
    plane_of_bit = np.empty(bits, np.int64)
    plane_of_bit[bit_of_plane] = np.arange(bits)
    rows = np.zeros(LANES * words, np.uint64)
    square = aligned_words(64 * WORDS)
    total = aligned_words(depth * WORDS)
    picks = np.empty(MAX_BATCHES * BATCH, np.uint32)

    done = 0
    while done < len(codes):
        block, lane = divmod(first_row + done, LANES)
        count = min(LANES - lane, len(codes) - done)
        if count < LANES:
            rows[:] = 0
        _copy_rows(codes[done : done + count], rows[lane * words :].view(np.uint8), 8 * words)
        done += count
        target = planes[block * stride : (block + 1) * stride]
        if lane == 0:
            target[:] = 0
        for word in range(words):
            for row in range(64):
                for group in range(WORDS):
                    at = np.uint64((group * 64 + row) * words + word)
                    square[row * WORDS + group] = rows[at]
            transpose(square, 0)
            for bit in range(min(64, bits - 64 * word)):
                plane = plane_of_bit[64 * word + bit] * WORDS
                for group in range(WORDS):
                    target[np.uint64(plane + group)] |= square[np.uint64(bit * WORDS + group)]
        _write_weights(target, bits, depth, slices, total, picks)


@kernel
def _copy_rows(codes: Codes, out: NDArray[np.uint8], pitch: int) -> None:
    count, width = codes.shape
    if width == pitch:  # one long copy is faster than many short ones
        count, width = 1, count * width
    source = codes.reshape(-1)
    for row in range(count):
        for byte in range(width):
            out[np.uint64(row * pitch + byte)] = source[np.uint64(row * width + byte)]


@kernel
def _write_weights(
    block: Words, bits: int, depth: int, slices: Rows, total: Words, picks: NDArray[np.uint32]
) -> None:
    total[:] = 0
    start = 0
    for index, length in enumerate(slices):
        while start < length:
            count = min(len(picks), length - start)
            for slot in range(len(picks)):
                picks[slot] = (start + slot if slot < count else bits) * PLANE_BYTES
            add_planes(total, 0, total, 0, block, 0, picks, 0, -(-count // BATCH), depth, 0, 0, 0)
            start += count
        for word in range(depth * WORDS):
            block[(bits + 1 + index * depth) * WORDS + word] = total[word]
