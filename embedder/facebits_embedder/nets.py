"""Running OpenCV's networks from many threads."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from typing import Generic, TypeVar

import cv2

Net = TypeVar("Net")

# A photo a thread scales better than the layers of one small network spread over threads.
cv2.setNumThreads(1)
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)


class NetPool(Generic[Net]):
    """A network serves one thread at a time, so there are as many as ever ran at once."""

    def __init__(self, load: Callable[[], Net]) -> None:
        self._load = load
        self._idle: SimpleQueue[Net] = SimpleQueue()

    @contextmanager
    def borrow(self) -> Iterator[Net]:
        try:
            net = self._idle.get_nowait()
        except Empty:
            net = self._load()
        yield net
        self._idle.put(net)
