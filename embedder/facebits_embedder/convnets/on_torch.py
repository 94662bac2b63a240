"""A network's steps run by torch, for a GPU. They must be in floats."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from facebits_embedder.convnets import kernels
from facebits_embedder.convnets.layers import Step
from facebits_embedder.convnets.simd import LANES
from facebits_embedder.convnets.weights import Floats
from facebits_embedder.cuda import cannot_use, explained

_MOST_ERROR = 0.02  # relative; a GPU convolves with ten bits of mantissa


class TorchNet:
    """Any thread may run it. It is tried on a picture of that side, against torch on the CPU."""

    def __init__(self, steps: list[Step], centre: float, device: torch.device, side: int) -> None:
        self._steps, self._centre, self._device = steps, centre, device
        layers = list(map(_layers, steps))
        noise = np.random.default_rng(0).integers(256, size=(1, side, side, 3), dtype=np.uint8)
        expected = self._forward(torch.from_numpy(noise), layers)
        with explained():
            self._layers = [[[each.to(device) for each in one] for one in own] for own in layers]
        for found, wanted in zip(self.run_batch(noise), expected, strict=True):
            if not (found - wanted).norm() <= _MOST_ERROR * wanted.norm():
                raise cannot_use("a face network gives other results there than on the CPU")

    def run(self, pixels: NDArray[np.uint8], height: int, width: int) -> list[Floats]:
        """As `ConvNet.run`."""
        room = [(0, height - pixels.shape[0]), (0, width - pixels.shape[1]), (0, 0)]
        maps = self.run_batch(np.pad(pixels, room)[None])
        planes = (each.reshape(-1, LANES, *each.shape[2:]).permute(0, 2, 3, 1) for each in maps)
        return [each.contiguous().numpy() for each in planes]

    def run_batch(self, pixels: NDArray[np.uint8]) -> list[Tensor]:
        """From [n, height, width, 3] to the slots, as [n, channels, height, width] on the CPU."""
        with explained():
            maps = self._forward(torch.from_numpy(pixels).to(self._device), self._layers)
            return [each.cpu() for each in maps]

    def _forward(self, pixels: Tensor, layers: list[list[list[Tensor]]]) -> list[Tensor]:
        slots = {0: pixels.permute(0, 3, 1, 2).float() - self._centre}
        for step, own in zip(self._steps, layers, strict=True):
            maps = slots[step.source]
            if step.kind == kernels.POOL:
                maps = functional.max_pool2d(maps, 2)
            elif step.kind == kernels.ADD_DOUBLED:
                maps = slots[step.target] + functional.interpolate(maps, scale_factor=2)
            elif step.kind == kernels.DENSE:
                maps = maps.reshape(len(maps), -1, 1, 1)
            for weights, bias, slope in own:
                stride, padding = (step.stride, 1) if weights.shape[-1] == 3 else (1, 0)
                groups = maps.shape[1] // weights.shape[1]
                maps = functional.conv2d(maps, weights, bias, stride, padding, groups=groups)
                maps = functional.prelu(maps, slope)
            slots[step.target] = maps
        return [slots[slot] for slot in sorted(slots)]


def _layers(step: Step) -> list[list[Tensor]]:
    """The weights, biases and slopes of its convolutions, unpacked."""
    layers = []
    if step.mixer.size:
        rows = step.mixer.swapaxes(0, 1).reshape(step.mixer.shape[1], -1)
        weights = (rows[3:] * rows[0]).T[:, :, None, None]
        if step.kind == kernels.STEM:
            weights = weights.reshape(-1, 3, 3, 3).transpose(0, 3, 1, 2)
        layers.append([weights, rows[1], rows[2]])
    if step.taps.size:
        rows = step.taps.swapaxes(0, 1).reshape(step.taps.shape[1], -1)
        layers.append([rows[:9].T.reshape(-1, 1, 3, 3), rows[9], rows[10]])
    return [[torch.from_numpy(each.copy()) for each in layer] for layer in layers]
