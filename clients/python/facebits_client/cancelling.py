"""How one thread stops the calls of another, as a cancelled asyncio task must."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol, TypeVar

Result = TypeVar("Result")

FAREWELL_SECONDS = 5  # for stopping a job whose caller was interrupted


class Cancelled(BaseException):
    """Unwinds the thread whose work was cancelled. No caller sees it."""


class _Call(Protocol):
    def cancel(self) -> bool: ...


class Cancellation:
    """Covers the calls of one piece of work, which makes them one at a time."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._call: _Call | None = None

    def run(self, work: Callable[[], Result]) -> Result:
        with _covered_by(self):
            self.check()
            return work()

    def cancel(self) -> None:
        self._event.set()
        if (call := self._call) is not None:
            call.cancel()

    def track(self, call: _Call) -> None:
        self._call = call
        if self._event.is_set():  # `cancel` came too early to see this call
            call.cancel()

    def check(self, wait: float = 0) -> None:
        if self._event.wait(wait):
            raise Cancelled


current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def sleep(seconds: float) -> None:
    cancellation = current.get()
    time.sleep(seconds) if cancellation is None else cancellation.check(seconds)


@contextmanager
def shielded() -> Iterator[None]:
    """For cleaning up after a cancellation."""
    with _covered_by(None):
        yield


@contextmanager
def _covered_by(cancellation: Cancellation | None) -> Iterator[None]:
    token = current.set(cancellation)
    try:
        yield
    finally:
        current.reset(token)
