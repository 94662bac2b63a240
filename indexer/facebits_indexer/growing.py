"""An array that one thread appends to while others read earlier views of it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Growing:
    def __init__(self, dtype: DTypeLike) -> None:
        self._room: NDArray[Any] = np.empty(0, dtype)
        self.values: NDArray[Any] = self._room

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, more: NDArray[Any]) -> None:
        size = len(self.values) + len(more)
        if size > len(self._room):
            self._room = np.empty(2 * size, self._room.dtype)  # takes memory only when written
            self._room[: len(self.values)] = self.values
        self._room[len(self.values) : size] = more
        self.values = self._room[:size]
