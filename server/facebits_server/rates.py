"""Holding a tenant to so many calls a second."""

import threading
import time
from collections.abc import Callable

from facebits_core.errors import BusyError


class RateLimit:
    """A token bucket that holds one second's calls, and at least one call."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._left, self._as_of = float("inf"), clock()

    def take(self, calls_a_second: float) -> None:
        with self._lock:
            now = self._clock()
            earned = (now - self._as_of) * calls_a_second
            self._left = min(self._left + earned, max(calls_a_second, 1) if calls_a_second else 0)
            self._as_of = now
            if self._left < 1:
                raise BusyError(
                    f"This tenant may make {calls_a_second:g} calls a second. Try again later, or "
                    "send several faces in one call."
                )
            self._left -= 1
