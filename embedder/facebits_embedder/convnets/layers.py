"""Convolutions packed for the kernels, in floats or in eight bits, and networks made of them."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facebits_embedder.compiled import kernel, read_only
from facebits_embedder.convnets import kernels
from facebits_embedder.convnets.simd import FLOAT_CELL, GROUP, LANES, RUN
from facebits_embedder.convnets.weights import Convolution, Floats

_REACH = 12  # standard deviations that levels span either way; the tails are far from normal
_MOST_WEIGHT = 64  # so that two products with levels fit in 16 bits
_CACHE_LINE = 64
_NOTHING = np.empty((0, 0), np.float32)


class Levels(NamedTuple):
    """Channels in eight bits: a value is `least + step * level`."""

    least: Floats
    step: Floats
    usual: Floats  # the mean level

    @classmethod
    def of(cls, layer: Convolution) -> Self:
        """From the batch norm's own statistics, so that no photos are needed to calibrate."""
        assert layer.moments is not None
        mean, spread = layer.moments
        scores = np.linspace(-_REACH, _REACH, 97, dtype=np.float32)
        values = mean + spread * scores[:, None]
        values = np.where(values < 0, values * layer.slope, values)
        least, step = values.min(axis=0), np.ptp(values, axis=0) / 255
        usual = np.average(values, axis=0, weights=np.exp(-(scores**2) / 2))
        return cls(least, step, ((usual - least) / step).round())


class Step(NamedTuple):
    """Makes the map of one of three slots from that of another, or the same."""

    kind: int
    stride: int = 1
    mixer: Floats = _NOTHING  # [groups, rows, GROUP], as `simd` reads them
    taps: Floats = _NOTHING  # [planes, 12, LANES]
    cell: int = FLOAT_CELL  # of the output
    source: int = 0
    target: int = 0

    def between(self, source: int, target: int) -> Self:
        return self._replace(source=source, target=target)


POOL = Step(kernels.POOL, stride=2)  # the largest of each 2 x 2 floats
ADD_DOUBLED = Step(kernels.ADD_DOUBLED)  # to the target, which is twice as wide and high


class ConvNet:
    """Any thread may run it. Its first step is a stem, which sees pixels less `centre`."""

    def __init__(self, steps: list[Step], centre: float = 0) -> None:
        self._steps = steps  # they own the memory that the table points to
        self._table = np.array(list(map(_record, steps)), kernels.STEP)
        self._centre = float(centre)

    def run(self, pixels: NDArray[np.uint8], height: int, width: int) -> list[Floats]:
        """The slots, as [planes, height, width, LANES]. Zeros fill the picture up to that size."""
        if pixels.shape[0] > height or pixels.shape[1] > width:
            raise ValueError(f"{pixels.shape} is larger than {height} x {width}.")
        rows = read_only(np.ascontiguousarray(pixels).reshape(len(pixels), 3 * pixels.shape[1]))
        maps = kernels.run_steps(self._table, rows, self._centre, height, width)
        return [each.view(np.float32) for each in maps if each.size]


def stem(layer: Convolution, scale: float = 1, *, bgr: bool = False) -> Step:
    """3 x 3 over RGB pixels times `scale`."""
    weights = layer.weights.reshape(-1, 3, 9)[:, :: -1 if bgr else 1].swapaxes(1, 2) * scale
    mixer = float_mixer(layer._replace(weights=weights.reshape(-1, 27)))
    return Step(kernels.STEM, layer.stride, mixer)


def filtering(layer: Convolution, mixer: Floats | None, levels: Levels | None = None) -> Step:
    """1 x 1 if there is a mixer, then 3 x 3 on each channel apart. A stride of 2 needs `levels`."""
    step, least = (1, 0 * layer.bias) if levels is None else (levels.step, levels.least)
    weights = layer.weights.T * (layer.gain / step)
    rows = np.array([*weights, layer.bias / step, layer.slope, 0.5 - least / step], np.float32)
    taps = _aligned(len(layer.bias) // LANES, len(rows), LANES)
    taps[:] = rows.reshape(len(rows), -1, LANES).swapaxes(0, 1)
    cell = FLOAT_CELL if levels is None else LANES
    if mixer is None:
        return Step(kernels.FILTER, layer.stride, _NOTHING, taps, cell)
    return Step(kernels.MIX_AND_FILTER, layer.stride, mixer, taps, cell)


def dense(layer: Convolution, levels: Levels, side: int) -> Step:
    """Over a whole square map."""
    order = np.arange(layer.weights.shape[1]).reshape(-1, LANES, side**2).swapaxes(1, 2).ravel()
    by_input = Levels(*(each.repeat(side**2) for each in levels))
    return Step(kernels.DENSE, side, level_mixer(layer, by_input, order))


def float_mixer(layer: Convolution) -> Floats:
    rows = np.vstack([layer.gain, layer.bias, layer.slope, layer.weights.T])
    mixer = _aligned(len(layer.bias) // GROUP, len(rows), GROUP)
    mixer[:] = rows.reshape(len(rows), -1, GROUP).swapaxes(0, 1)
    return mixer


def level_mixer(
    layer: Convolution, levels: Levels, order: NDArray[np.intp] | None = None
) -> Floats:
    """`order` lists the inputs as they lie in the map."""
    outputs, inputs = layer.weights.shape
    runs = -(-inputs // (RUN * LANES))
    mixer = _aligned(outputs // GROUP, 3 + runs + inputs // 4, GROUP)
    order = np.arange(inputs) if order is None else order
    words = mixer[:, 3:]
    weights = read_only(layer.weights)
    units = _quantise(weights, order, levels.step, levels.usual, words.view("i1"), words.view("i2"))
    # By the exact weights, so that their rounding does not shift the mean.
    usual = np.einsum("oi,i", layer.weights, levels.least + levels.step * levels.usual)
    ending = np.array([layer.gain * units, layer.bias + layer.gain * usual, layer.slope])
    mixer[:, :3] = ending.reshape(3, -1, GROUP).swapaxes(0, 1)
    return mixer


@kernel
def _quantise(
    weights: Floats,
    order: NDArray[np.intp],
    steps: Floats,
    usual: Floats,
    wholes: NDArray[np.int8],
    origins: NDArray[np.int16],
) -> Floats:
    """Fills one array through two views, and returns what a whole 1 stands for in each output."""
    units = np.empty(len(weights), np.float32)
    for output in range(len(weights)):
        group, lane = divmod(output, GROUP)
        most = 1e-20
        for channel in range(len(steps)):
            most = max(most, abs(weights[output, channel] * steps[channel]))
        units[output] = most / _MOST_WEIGHT
        for place, channel in enumerate(order):
            run = place // (RUN * LANES)
            whole = round(weights[output, channel] * steps[channel] * (_MOST_WEIGHT / most))
            wholes[group, run + 1 + place // 4, 4 * lane + place % 4] = whole
            row, half_sum = run * (2 * RUN + 1), 2 * lane + place // 2 % 2
            origins[group, row, half_sum] -= whole * int(usual[channel])
    return units


def _record(step: Step) -> tuple[int, ...]:
    planes = len(step.taps) or 2 * len(step.mixer)
    addresses = step.mixer.ctypes.data, step.mixer.strides[0], step.taps.ctypes.data
    return step.kind, step.source, step.target, planes, step.stride, step.cell, *addresses


def _aligned(*shape: int) -> Floats:
    """Zeros. A vector that straddles two cache lines takes twice as long to load."""
    size = int(np.prod(shape))
    room = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -room.ctypes.data % _CACHE_LINE // 4
    return room[start : start + size].reshape(shape)
