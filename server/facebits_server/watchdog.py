"""Ending calls that wait on their clients at others' cost, and watching the process's size.

gRPC tells nothing of a message until all of it is in memory, so what messages on their way take
can be seen only in the size of the process.
"""

from typing import Any

import grpc
import psutil

from facebits_server import allocator
from facebits_server.admission import Admission, Visit
from facebits_server.intake import TOO_MANY
from facebits_server.settings import Settings

TICK = 0.05  # seconds. Time is counted in these, so that a pause of the server blames no client.
_STEADY = 1 << 20  # bytes of growth from one look to the next
_WORTH_GIVING_BACK = 128 << 20  # bytes
_SPARED_READS = 4
_CALM_TICKS = 200  # memory that a crowd has freed stays with the process for a while


class Watchdog:
    def __init__(self, admission: Admission, settings: Settings) -> None:
        self._admission, self._stall = admission, settings.stall
        self._process = psutil.Process()
        self._calm_for = _CALM_TICKS
        self._size = self._before_crowd = self._given_back = 0  # bytes

    def tick(self) -> None:
        slow_reads = []
        for visit in self._admission.visits.copy():
            if (ticks := visit.ticks) is None:
                continue
            visit.ticks = ticks + 1
            if ticks * TICK > self._stall:
                what = "send" if visit.reading else "take"
                why = f"The client did not {what} the next message within {self._stall:g} s."
                _end(visit, grpc.StatusCode.DEADLINE_EXCEEDED, why)
            elif ticks and visit.reading:
                slow_reads.append(visit)
        self._calm_for += 1
        if slow_reads:
            self._look_at(slow_reads)

    def give_back(self) -> None:
        let_go = self._admission.let_go
        if let_go - self._given_back > _WORTH_GIVING_BACK:
            self._given_back = let_go
            allocator.trim()

    def _look_at(self, slow_reads: list[Visit]) -> None:
        before, self._size = self._size, self._process.memory_info().rss
        if self._size - before < _STEADY:  # so they are slow or silent, rather than large
            for visit in slow_reads:
                visit.make_way()
        if len(slow_reads) <= _SPARED_READS:
            return
        if self._calm_for >= _CALM_TICKS or self._size < self._before_crowd:
            self._before_crowd = self._size
        self._calm_for = 0
        if self._size - self._before_crowd > self._admission.memory // 2:
            for visit in slow_reads[_SPARED_READS:]:
                _end(visit, grpc.StatusCode.RESOURCE_EXHAUSTED, TOO_MANY)


def _end(visit: Visit, code: grpc.StatusCode, why: str) -> None:
    # The public `cancel` takes no status, and `abort` works only on the call's own thread.
    context: Any = visit.call.context
    context.set_code(code)  # for the metrics and the audit record
    context._rpc_event.call.cancel(code.value[0], why.encode())
