"""Whole layers. A map is uint8[planes, height, width, bytes of a cell]: see `simd` for cells.

Floats and levels travel as bytes alike, so that each kernel is compiled once.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_embedder.compiled import kernel
from facebits_embedder.convnets.simd import (
    FLOAT_CELL,
    LANES,
    filter_row,
    mix_floats,
    mix_levels,
    pool_row,
)

Map: TypeAlias = NDArray[np.uint8]
Bytes: TypeAlias = NDArray[np.uint8]  # [groups, bytes], as `layers` packs them
Floats: TypeAlias = NDArray[np.float32]

_BAND = 3200  # pixels that are mixed and then filtered while they are in the cache
_LEAST_BAND_ROWS = 16  # since the rows around a band are mixed twice


@kernel
def new_map(planes: int, height: int, width: int, cell: int) -> Map:
    """Unlike NumPy's, Numba's arrays are aligned for vectors."""
    return np.empty((planes, height, width, cell), np.uint8)


@kernel
def _at(array: NDArray[np.generic], first: int, second: int) -> np.intp:
    return np.intp(array.ctypes.data) + first * array.strides[0] + second * array.strides[1]


@kernel
def convolve_pixels(
    pixels: NDArray[np.uint8], centre: float, stride: int, weights: Bytes, endings: Floats, out: Map
) -> None:
    """3 x 3 over uint8[height, 3 * width] less `centre`, with zeros as far around as `out` asks."""
    _, height, width, _ = out.shape
    pitch = 3 * (width * stride + 2)
    rows = np.zeros((3, pitch), np.float32)
    offsets = np.empty(27, np.int64)
    for tap in range(27):
        offsets[tap] = 4 * (tap // 9 * pitch + tap % 9)
    for y in range(height):
        for dy in range(3):
            row, source = rows[dy, 3:], y * stride + dy - 1
            if 0 <= source < len(pixels):
                for x in range(pixels.shape[1]):
                    row[x] = np.float32(pixels[source, x]) - np.float32(centre)
            else:
                row[:] = 0
        for group in range(len(weights)):
            source_at = rows.ctypes.data, 12 * stride, width, offsets.ctypes.data, 27
            layer_at = weights[group].ctypes.data, endings[group].ctypes.data
            mix_floats(source_at + layer_at + (out[2 * group, y].ctypes.data, out.strides[0]))


@kernel
def mix(
    source: Map, top: int, bottom: int, weights: Bytes, origins: Bytes, endings: Floats, out: Map
) -> None:
    """1 x 1 over some rows of `source`, into the first rows of `out`."""
    planes, _, width, cell = source.shape
    first, plane, pixels = source[0, top].ctypes.data, source.strides[0], (bottom - top) * width
    offsets = np.empty(planes * LANES if cell == FLOAT_CELL else 0, np.int64)
    for channel in range(len(offsets)):
        offsets[channel] = channel // LANES * plane + channel % LANES * 4
    for group in range(len(weights)):
        weights_at = weights[group].ctypes.data
        end_at = endings[group].ctypes.data, out[2 * group].ctypes.data, out.strides[0]
        if cell == FLOAT_CELL:
            mix_floats(
                (first, cell, pixels, offsets.ctypes.data, len(offsets), weights_at, *end_at)
            )
        else:
            mix_levels(
                (first, plane, pixels, planes, weights_at, origins[group].ctypes.data, *end_at)
            )


@kernel
def filter_rows(
    source: Map, first: int, last: int, taps: Floats, stride: int, out: Map, top: int, bottom: int
) -> None:
    """3 x 3, each channel apart. `source` starts with the rows from `first` up to `last`."""
    pitch = source.strides[1]
    blank = np.zeros(pitch, np.uint8)
    for plane in range(len(source)):
        for y in range(top, bottom):
            centre = y * stride
            level, zeros = _at(source, plane, centre - first), np.intp(blank.ctypes.data)
            above = level - pitch if centre > first else zeros
            below = level + pitch if centre + 1 < last else zeros
            out_at = _at(out, plane, y), out.shape[2], out.shape[3]
            filter_row((above, level, below, zeros, stride, _at(taps, plane, 0), *out_at))


@kernel
def mix_and_filter(
    source: Map,
    weights: Bytes,
    origins: Bytes,
    endings: Floats,
    taps: Floats,
    stride: int,
    out: Map,
) -> None:
    _, height, width, _ = source.shape
    band = min(max(_BAND // width, _LEAST_BAND_ROWS), height) // stride
    mixed = np.empty((2, band * stride + 2, width, FLOAT_CELL), np.uint8)
    for top in range(0, out.shape[1], band):
        bottom = min(top + band, out.shape[1])
        first, last = max(top * stride - 1, 0), min((bottom - 1) * stride + 2, height)
        for n in range(len(weights)):
            group, planes = slice(n, n + 1), slice(2 * n, 2 * n + 2)
            mix(source, first, last, weights[group], origins[group], endings[group], mixed)
            filter_rows(mixed, first, last, taps[planes], stride, out[planes], top, bottom)


@kernel
def pool(source: Map, out: Map) -> None:
    planes, height, width, _ = out.shape
    for plane in range(planes):
        for y in range(height):
            rows = source[plane, 2 * y].ctypes.data, source[plane, 2 * y + 1].ctypes.data
            pool_row((*rows, out[plane, y].ctypes.data, width))
