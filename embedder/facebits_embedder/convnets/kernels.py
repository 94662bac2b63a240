"""Running a network, in one call so that the GIL is free throughout.

A *map* is uint8[planes, height, width, bytes of a cell]; `simd` says what a cell is. Floats and
levels travel as bytes alike, so that everything is compiled once.

Numba frees an array after its last mention, whoever has its address. So a kernel takes the address
of an array of its own only inside the loop that uses it.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_embedder.compiled import kernel
from facebits_embedder.convnets import simd
from facebits_embedder.convnets.simd import FLOAT_CELL, LANES

Map: TypeAlias = NDArray[np.uint8]
Step: TypeAlias = Any  # a record of STEP

STEM, FILTER, MIX_AND_FILTER, DENSE, POOL, ADD_DOUBLED = range(6)

# What `layers.Step` holds, with addresses for its arrays.
_FIELDS = "kind", "source", "target", "planes", "stride", "cell", "mixer", "group_bytes", "taps"
STEP = np.dtype([(name, np.intp) for name in _FIELDS])

_TAPS_BYTES = 12 * FLOAT_CELL  # of a plane
_BAND = 3200  # pixels that are mixed and then filtered while they are in the cache
_LEAST_BAND_ROWS = 16  # since the rows around a band are mixed twice


@kernel
def run_steps(
    steps: NDArray[np.void], pixels: NDArray[np.uint8], centre: float, height: int, width: int
) -> tuple[Map, Map, Map]:
    """What the three slots hold in the end. `pixels` is uint8[rows, 3 * columns]."""
    slots = [np.empty((0, height, width, 0), np.uint8)] * 3
    for step in steps:
        source = slots[step.source]
        if step.kind == ADD_DOUBLED:
            _add_doubled(source, slots[step.target])
            continue
        planes = len(source) if step.kind == POOL else step.planes
        rows, columns = source.shape[1] // step.stride, source.shape[2] // step.stride
        out = np.empty((planes, rows, columns, step.cell), np.uint8)
        if step.kind == STEM:
            _stem(step, pixels, centre, out)
        elif step.kind == POOL:
            _pool(source, out)
        elif step.kind == DENSE:
            _dense(step, source, out)
        else:
            _filter(step, source, out)
        slots[step.target] = out
    return slots[0], slots[1], slots[2]


@kernel
def _at(array: NDArray[Any], plane: int, row: int) -> int:
    return int(np.intp(array.ctypes.data)) + plane * array.strides[0] + row * array.strides[1]


@kernel
def _mixer(step: Step, plane: int) -> int:
    return int(step.mixer + plane // 2 * step.group_bytes)


@kernel
def _stem(step: Step, pixels: NDArray[np.uint8], centre: float, out: Map) -> None:
    planes, height, width, _ = out.shape
    rows = np.zeros((3, 3 * (width * step.stride + 2)), np.float32)
    offsets = np.empty(27, np.int64)
    for tap in range(27):
        offsets[tap] = tap // 9 * rows.strides[0] + tap % 9 * 4
    for y in range(height):
        for dy in range(3):
            row, source = rows[dy, 3:], y * step.stride + dy - 1
            if 0 <= source < len(pixels):
                for x in range(pixels.shape[1]):
                    row[x] = np.float32(pixels[source, x]) - np.float32(centre)
            else:
                row[:] = 0
        source_at = rows.ctypes.data, 12 * step.stride, width, offsets.ctypes.data, 27
        for plane in range(0, planes, 2):
            out_at = _at(out, plane, y), out.strides[0]
            simd.mix_floats((*source_at, _mixer(step, plane), *out_at))


@kernel
def _dense(step: Step, source: Map, out: Map) -> None:
    """It mixes a map of levels as if all its cells belonged to one pixel."""
    source_at = 1, _at(source, 0, 0), LANES, source.size // LANES
    for plane in range(0, len(out), 2):
        simd.mix_levels((*source_at, _mixer(step, plane), _at(out, plane, 0), out.strides[0]))


@kernel
def _filter(step: Step, source: Map, out: Map) -> None:
    planes, height, width, cell = source.shape
    stride, pitch = step.stride, width * FLOAT_CELL
    band = min(max(_BAND // width, _LEAST_BAND_ROWS), height) // stride
    mixed = np.empty((2, band * stride + 2, pitch), np.uint8)
    blank = np.zeros(pitch, np.uint8)
    offsets = np.empty(planes * LANES if cell == FLOAT_CELL else 0, np.int64)
    for channel in range(len(offsets)):
        offsets[channel] = channel // LANES * source.strides[0] + channel % LANES * 4

    for top in range(0, out.shape[1], band):
        bottom = min(top + band, out.shape[1])
        first, last = max(top * stride - 1, 0), min((bottom - 1) * stride + 2, height)
        start, pixels = _at(source, 0, first), (last - first) * width
        for plane in range(len(out)):
            if step.kind == MIX_AND_FILTER and plane % 2 == 0:
                rest = _mixer(step, plane), _at(mixed, 0, 0), mixed.strides[0]
                if cell == FLOAT_CELL:
                    simd.mix_floats((start, cell, pixels, offsets.ctypes.data, len(offsets), *rest))
                else:
                    simd.mix_levels((pixels, start, source.strides[0], planes, *rest))
            rows = _at(source, plane, first) if step.kind == FILTER else _at(mixed, plane % 2, 0)
            zeros = np.intp(blank.ctypes.data)
            for y in range(top, bottom):
                level = rows + (y * stride - first) * pitch
                above = level - pitch if y else zeros
                below = level + pitch if y * stride + 1 < height else zeros
                taps, out_at = step.taps + plane * _TAPS_BYTES, _at(out, plane, y)
                simd.filter_row(
                    (above, level, below, zeros, stride, taps, out_at, out.shape[2], step.cell)
                )


@kernel
def _pool(source: Map, out: Map) -> None:
    planes, height, width, _ = out.shape
    for plane in range(planes):
        for y in range(height):
            rows = _at(source, plane, 2 * y), _at(source, plane, 2 * y + 1)
            simd.pool_row((*rows, _at(out, plane, y), width))


@kernel
def _add_doubled(small: Map, large: Map) -> None:
    planes, height, width, _ = large.shape
    for plane in range(planes):
        for y in range(height):
            simd.add_doubled_row((_at(small, plane, y // 2), _at(large, plane, y), width))
