"""One GPU: its tile sizes, its memory, and moving arrays to it."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
from numpy.typing import NDArray
from torch import Tensor

from facebits_core import limits
from facebits_core.arrays import Codes
from facebits_embedder.cuda import explained

_WIDEST_HELD = 128  # bytes of a code, up to which a tile of probes stays in shared memory
_WIDE_STEP = 64
_LEAST_WIDTH = 32  # of an int8 product on a tensor core
_SHARE_FOR_CODES = 0.75  # of the memory that is free at the start


class Tiles(NamedTuple):
    """Sizes are powers of two, and rows at most 512. `python -m benchmarks.gpu` tries others.

    On an H100 these leave room for three programs on a multiprocessor, so that one expands its
    codes while another multiplies.
    """

    rows: int = 64
    probes: int = 64
    warps: int = 4
    stages: int = 2
    counted_rows: int = 64
    counting_warps: int = 4
    most_counted: int = 4  # probes; more go to the tensor cores

    @property
    def least_group(self) -> int:
        return max(self.rows, self.counted_rows)


class Card:
    def __init__(self, device: torch.device) -> None:
        self.device, self.tiles = device, Tiles()
        self.workspace = 1 << 25  # keys in one array
        self.segment_bytes = 1 << 31  # of the codes that one pass reads; a power of two
        self.room = limits.MAX_GPU_BYTES  # for the codes that stay on it
        if device.type == "cuda":
            self.room = min(self.room, int(_SHARE_FOR_CODES * torch.cuda.mem_get_info(device)[0]))
        self._held: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._lock = threading.RLock()
        self._index = device.index if device.type == "cuda" else -1  # Triton uses the current one
        bits = np.arange(256)[:, None] >> np.arange(8) & 1
        self.ones_of_byte = self.put(bits.sum(axis=1, dtype=np.int32))
        self.signs_of_byte = self.put(((1 - 2 * bits) * [64, 32, 16, 8, 4, 2, 1, 1]).astype("i1"))

    @contextmanager
    def working(self) -> Iterator[None]:
        """One thread at a time, which bounds the memory; a single pass fills the card anyway."""
        with self._lock, explained(), torch.cuda.device(self._index):
            yield

    def put(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device)

    def keys(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.int64, device=self.device)

    def reserve(self, rows: int, width: int) -> Tensor:
        """Zeros for codes: on the card while there is room, and else where it can fetch them."""
        if rows * width + sum(held.numel() for held in self._held.values()) > self.room:
            pinned = self.device.type == "cuda"
            return torch.zeros((rows, width), dtype=torch.uint8, pin_memory=pinned)
        codes = torch.zeros((rows, width), dtype=torch.uint8, device=self.device)
        self._held[id(codes)] = codes
        return codes


def padded_width(width: int) -> int:
    if width > _WIDEST_HELD:
        return width + -width % _WIDE_STEP
    return max(_LEAST_WIDTH, int(triton.next_power_of_2(width)))


def step_for(width: int) -> int:
    """How many bytes of a padded code a kernel takes at once."""
    return width if width <= _WIDEST_HELD else _WIDE_STEP


def padded(codes: Codes) -> Codes:
    """Zeros at the end change no distance."""
    extra = padded_width(codes.shape[1]) - codes.shape[1]
    return np.pad(codes, [(0, 0), (0, extra)]) if extra else codes
