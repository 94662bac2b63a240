"""Ending calls that wait on their clients at others' cost.

gRPC tells nothing of a message until all of it is in memory, so what messages on their way take
can be seen only in the size of the process.
"""

from typing import Any

import grpc
import psutil

from facebits_server.admission import Admission, Visit
from facebits_server.settings import Settings

TICK = 0.05  # seconds. Time is counted in these, so that a pause of the server blames no client.
_SPARED_READS = 4
_CALM_TICKS = 200  # memory that a crowd has freed stays with the process for a while


class Watchdog:
    def __init__(self, admission: Admission, settings: Settings) -> None:
        self._admission, self._stall = admission, settings.stall
        self._process = psutil.Process()
        self._calm_for = _CALM_TICKS
        self._before_crowd = 0  # bytes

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
        if len(slow_reads) > _SPARED_READS:
            self._thin_out(slow_reads)
        else:
            self._calm_for += 1

    def _thin_out(self, crowd: list[Visit]) -> None:
        size = self._process.memory_info().rss
        if self._calm_for >= _CALM_TICKS or size < self._before_crowd:
            self._before_crowd = size
        self._calm_for = 0
        if size - self._before_crowd > self._admission.memory // 2:
            for visit in crowd[_SPARED_READS:]:
                why = "Too many large messages are arriving at once. Try again soon."
                _end(visit, grpc.StatusCode.RESOURCE_EXHAUSTED, why)


def _end(visit: Visit, code: grpc.StatusCode, why: str) -> None:
    # The public `cancel` takes no status, and `abort` works only on the call's own thread.
    context: Any = visit.call.context
    context.set_code(code)  # for the metrics and the audit record
    context._rpc_event.call.cancel(code.value[0], why.encode())
