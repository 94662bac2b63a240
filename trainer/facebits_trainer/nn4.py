"""The face network nn4.small2, as in Table A1 of Hmani et al. (2022)."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

SIDE = 96
DIMENSIONS = 128


class CrossChannelNorm(nn.Module):
    """Local response normalisation as a product, which unlike torch's keeps channels last."""

    size, alpha, beta = 5, 1e-4, 0.75

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.permute(0, 2, 3, 1)
        channels = torch.arange(maps.shape[1], device=maps.device)
        window = ((channels[:, None] - channels).abs() <= self.size // 2) * (self.alpha / self.size)
        root = (1 + (pixels * pixels) @ window).rsqrt()
        return (pixels * root * root.sqrt()).permute(0, 3, 1, 2)


class L2Pool(nn.Module):
    """Over 3x3 pixels, up to a factor that the layers after it absorb."""

    floor = 1e-6  # the root has no gradient at 0

    def forward(self, maps: Tensor) -> Tensor:
        return (functional.avg_pool2d(maps * maps, 3, 1, 1) + self.floor).sqrt()


class UnitLength(nn.Module):
    def forward(self, vectors: Tensor) -> Tensor:
        return functional.normalize(vectors)


class Inception(nn.ModuleList):
    """Branches side by side."""

    def forward(self, maps: Tensor) -> Tensor:
        return torch.cat([branch(maps) for branch in self], dim=1)


def nn4_small2() -> nn.Sequential:
    """float32[faces, 3, 96, 96] to unit embeddings. Its children are the rows of the table."""
    rows = {
        "conv1": _conv(3, 64, 7, 2),
        "pool1": nn.Sequential(_max_pool(2), CrossChannelNorm()),
        "inception2": nn.Sequential(_conv(64, 64), _conv(64, 192, 3)),
        "pool2": nn.Sequential(CrossChannelNorm(), _max_pool(2)),
        "inception3a": _inception(192, 64, (96, 128), (16, 32), _max_pool(1), 32),
        "inception3b": _inception(256, 64, (96, 128), (32, 64), L2Pool(), 64),
        "inception3c": _halving(320, (128, 256), (32, 64)),
        "inception4a": _inception(640, 256, (96, 192), (32, 64), L2Pool(), 128),
        "inception4e": _halving(640, (160, 256), (64, 128)),
        "inception5a": _inception(1024, 256, (96, 384), None, L2Pool(), 96),
        "inception5b": _inception(736, 256, (96, 384), None, _max_pool(1), 96),
        "average": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        "linear": nn.Linear(736, DIMENSIONS),
        "unit": UnitLength(),
    }
    return nn.Sequential(OrderedDict(rows))


def as_input(crops: Tensor) -> Tensor:
    """From uint8[faces, side, side, 3]. Channels stay last in memory, which is fastest."""
    return crops.permute(0, 3, 1, 2) / 127.5 - 1


def _inception(
    inputs: int,
    ones: int,
    threes: tuple[int, int],
    fives: tuple[int, int] | None,
    pool: nn.Module,
    projected: int,
) -> Inception:
    branches = [_conv(inputs, ones), _reduced(inputs, threes, 3, 1)]
    if fives:
        branches.append(_reduced(inputs, fives, 5, 1))
    return Inception([*branches, nn.Sequential(pool, _conv(inputs, projected))])


def _halving(inputs: int, threes: tuple[int, int], fives: tuple[int, int]) -> Inception:
    return Inception([_reduced(inputs, threes, 3, 2), _reduced(inputs, fives, 5, 2), _max_pool(2)])


def _reduced(inputs: int, widths: tuple[int, int], kernel: int, stride: int) -> nn.Sequential:
    return nn.Sequential(_conv(inputs, widths[0]), _conv(*widths, kernel, stride))


def _conv(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _max_pool(stride: int) -> nn.MaxPool2d:
    return nn.MaxPool2d(3, stride, padding=1)
