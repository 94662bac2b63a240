"""Arrays that grow without a pause: copying a large one would hold up the write that filled it."""

import mmap
import sys
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from facebits_indexer.store.memory import fill_in_bulk

BULK = 1024  # rows at once
_QUICK_TO_COPY = 1 << 20  # bytes
_MAP_NORESERVE = 0x4000  # Linux's; Python names it from 3.13


def reserved(size: int, dtype: DTypeLike, most: int) -> NDArray[Any] | None:
    """Zeros for `most` items, which take memory only as they are written.

    None if `size` items are few, or where the system does not allow it.
    """
    dtype = np.dtype(dtype)
    if sys.platform == "linux" and size * dtype.itemsize > _QUICK_TO_COPY and not dtype.hasobject:
        with suppress(OSError):
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
            return np.frombuffer(mmap.mmap(-1, most * dtype.itemsize, flags), dtype)
    return None


def room_to_grow(size: int, dtype: DTypeLike) -> NDArray[Any] | None:
    """For as many items as a gallery can have rows."""
    return reserved(size, dtype, max(1 << 31, 2 * size))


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
            room = room_to_grow(size, self._room.dtype)
            room = np.empty(2 * size, self._room.dtype) if room is None else room
            room[: len(self.values)] = self.values
            self._room = room
        if len(more) >= BULK and self._room.base is not None:
            fill_in_bulk(self._room[len(self.values) : size])
        self._room[len(self.values) : size] = more
        self.values = self._room[:size]
