"""Arrays that grow without a pause: copying a large one would hold up the write that filled it."""

import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_QUICK_TO_COPY = 1 << 20  # bytes
_RESERVED = 1 << 31  # items, as many as a gallery can have rows
_MAP_NORESERVE = 0x4000  # Linux's; Python names it from 3.13


def reserved(size: int, dtype: DTypeLike) -> NDArray[Any] | None:
    """Address space for far more than `size` items, which takes memory only as it is written.

    None for a small array, or where the system does not allow it.
    """
    dtype = np.dtype(dtype)
    if sys.platform == "linux" and size * dtype.itemsize > _QUICK_TO_COPY and not dtype.hasobject:
        with suppress(OSError):
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
            space = mmap.mmap(-1, max(_RESERVED, 2 * size) * dtype.itemsize, flags)
            with suppress(OSError):
                space.madvise(mmap.MADV_HUGEPAGE)
            return np.frombuffer(space, dtype)
    return None


class Growing:
    """One thread appends to it while others read earlier views of it."""

    def __init__(self, dtype: DTypeLike) -> None:
        self._room: NDArray[Any] = np.empty(0, dtype)
        self.values: NDArray[Any] = self._room

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, more: NDArray[Any]) -> None:
        size = len(self.values) + len(more)
        if size > len(self._room):
            room = reserved(size, self._room.dtype)
            room = np.empty(2 * size, self._room.dtype) if room is None else room
            room[: len(self.values)] = self.values
            self._room = room
        self._room[len(self.values) : size] = more
        self.values = self._room[:size]
