"""Timing that is fair on a shared machine."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

_BUDGET = 1.0  # seconds for each call's repeats, beyond the first three
_SETTLE = 0.05  # OpenMP's and BLAS's threads spin for a while after a call


class Timing(NamedTuple):
    seconds: float  # the median
    spread: float  # from the first to the third quartile, as a share of the median

    def __str__(self) -> str:
        return f"{1e3 * self.seconds:9.3f} ms ±{50 * self.spread:2.0f}%"


def timed(call: Callable[[], object], repeats: int = 3) -> Timing:
    """The caller has warmed `call` up."""
    time.sleep(_SETTLE)
    times = []
    while len(times) < repeats or (sum(times) < _BUDGET and len(times) < 2000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    median = statistics.median(times)
    low, _, high = statistics.quantiles(times, method="inclusive") if times[1:] else 3 * times
    return Timing(median, (high - low) / median)
