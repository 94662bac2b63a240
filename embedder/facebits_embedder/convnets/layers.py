"""Convolutions packed for the kernels, in floats or in eight bits."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facebits_embedder.compiled import read_only
from facebits_embedder.convnets import kernels
from facebits_embedder.convnets.kernels import Bytes, Floats, Map, new_map
from facebits_embedder.convnets.simd import FLOAT_CELL, GROUP, LANES, RUN
from facebits_embedder.convnets.weights import Convolution

_REACH = 12  # standard deviations that levels span either way; the tails are far from normal
_MOST_WEIGHT = 64  # so that two products with levels fit in 16 bits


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


class Mixer(NamedTuple):
    """A 1 x 1 convolution, a group of outputs a row."""

    weights: Bytes
    origins: Bytes
    endings: Floats

    @classmethod
    def of_floats(cls, layer: Convolution) -> Self:
        weights = _grouped(layer.weights[..., None])
        return cls(weights, weights[:, :0].copy(), _endings(1, layer.bias, layer.slope))

    @classmethod
    def of_levels(cls, layer: Convolution, levels: Levels) -> Self:
        outputs, inputs = layer.weights.shape
        whole = layer.weights * levels.step
        unit = np.maximum(whole.max(axis=1), -whole.min(axis=1)) / _MOST_WEIGHT
        whole /= unit[:, None]
        weights = np.rint(whole, out=whole).astype(np.int8).reshape(outputs, -1, 4)

        # The first two of every four channels add up in one 16-bit sum, and the others in a second.
        run = min(inputs, RUN * LANES)
        by_sum = np.eye(2, dtype=np.float32)[np.arange(run) // 2 % 2]
        usual = whole.reshape(outputs, -1, run).swapaxes(0, 1) @ (
            levels.usual.reshape(-1, run, 1) * by_sum
        )
        origins = (-usual.swapaxes(0, 1)).astype(np.int32).astype(np.int16)
        # By the exact weights, so that their rounding does not shift the mean.
        bias = layer.bias + layer.weights @ (levels.least + levels.step * levels.usual)
        return cls(_grouped(weights), _grouped(origins), _endings(unit, bias, layer.slope))

    @property
    def planes(self) -> int:
        return 2 * len(self.weights)

    def run(self, source: Map) -> Map:
        out = new_map(self.planes, *source.shape[1:3], FLOAT_CELL)
        kernels.mix(source, 0, source.shape[1], *self, out)
        return out


class Filter(NamedTuple):
    """A 3 x 3 convolution of each channel apart. With a stride of 2 it must give levels."""

    taps: Floats
    stride: int
    cell: int

    @classmethod
    def of(cls, layer: Convolution, levels: Levels | None = None) -> Self:
        step, least = (1, 0 * layer.bias) if levels is None else (levels.step, levels.least)
        rows = [*(layer.weights.T / step), layer.bias / step, layer.slope, 0.5 - least / step]
        taps = np.array(rows, np.float32).reshape(len(rows), -1, LANES).swapaxes(0, 1)
        return cls(taps.copy(), layer.stride, FLOAT_CELL if levels is None else LANES)

    def run(self, source: Map, mixer: Mixer | None = None) -> Map:
        """A mixer runs first, and its output never leaves the cache."""
        _, height, width, _ = source.shape
        out = new_map(len(self.taps), height // self.stride, width // self.stride, self.cell)
        if mixer is None:
            kernels.filter_rows(source, 0, height, self.taps, self.stride, out, 0, out.shape[1])
        else:
            kernels.mix_and_filter(source, *mixer, self.taps, self.stride, out)
        return out


class Stem(NamedTuple):
    """A 3 x 3 convolution of a picture's three channels, as `(pixel - centre) * scale`."""

    mixer: Mixer
    stride: int
    centre: float

    @classmethod
    def of(
        cls, layer: Convolution, centre: float = 0, scale: float = 1, *, bgr: bool = False
    ) -> Self:
        weights = layer.weights.reshape(-1, 3, 9)[:, :: -1 if bgr else 1].swapaxes(1, 2) * scale
        by_pixel = Convolution(weights.reshape(-1, 27), layer.bias, layer.slope)
        return cls(Mixer.of_floats(by_pixel), layer.stride, float(centre))

    def run(self, pixels: NDArray[np.uint8], height: int, width: int) -> Map:
        """The RGB picture is filled up with zeros to `height` and `width`."""
        out = new_map(self.mixer.planes, height // self.stride, width // self.stride, FLOAT_CELL)
        rows = read_only(np.ascontiguousarray(pixels).reshape(len(pixels), -1))
        weights, _, endings = self.mixer
        kernels.convolve_pixels(rows, self.centre, self.stride, weights, endings, out)
        return out


def pooled(source: Map) -> Map:
    """The largest of each 2 x 2 floats."""
    planes, height, width, cell = source.shape
    out = new_map(planes, height // 2, width // 2, cell)
    kernels.pool(source, out)
    return out


def _grouped(values: NDArray[np.generic]) -> Bytes:
    """[outputs, steps, n] of four bytes a step, in the order [groups, steps, GROUP, n]."""
    words = np.ascontiguousarray(values).view(np.uint32).reshape(-1, GROUP, values.shape[1])
    packed = new_map(len(words), values.shape[1], GROUP, 4).reshape(len(words), -1)
    packed.view(np.uint32).reshape(len(words), -1, GROUP)[:] = words.swapaxes(1, 2)
    return packed


def _endings(scale: Floats | float, bias: Floats, slope: Floats) -> Floats:
    rows = np.array(np.broadcast_arrays(scale, bias, slope), np.float32)
    return rows.reshape(3, -1, GROUP).swapaxes(0, 1).copy()
