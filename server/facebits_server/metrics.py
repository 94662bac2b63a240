"""What the server counts, for Prometheus. No label holds anything that a client chose."""

import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate

from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from facebits_core.errors import FacebitsError
from facebits_server.calls import Call
from facebits_server.quotas import Usage
from facebits_server.tenants import Tenant, Tenants

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30)  # seconds


@dataclass(slots=True)
class _Series:
    """Of one method. Plain numbers under one lock cost a fraction of the library's own metrics."""

    statuses: Counter[str] = field(default_factory=Counter)
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_BUCKETS) + 1))
    seconds: float = 0
    faces: int = 0


class Metrics:
    def __init__(self, tenants: Tenants) -> None:
        self._tenants, self._lock = tenants, threading.Lock()
        self._series: dict[tuple[Tenant | None, str], _Series] = {}  # None: no valid token
        self._own: list[Callable[[], Metric]] = []
        self._process = ProcessCollector(registry=None)

    def gauge(self, name: str, help: str, read: Callable[[], float]) -> None:
        """Of the whole server, which no tenant is shown."""
        self._own.append(lambda: GaugeMetricFamily(name, help, read()))

    def counter(self, name: str, help: str, read: Callable[[], float]) -> None:
        self._own.append(lambda: CounterMetricFamily(name, help, read()))

    def record(self, method: str, call: Call | None, status: str, seconds: float) -> None:
        place = call.tenant if call else None, method
        with self._lock:
            series = self._series.get(place) or self._series.setdefault(place, _Series())
            series.statuses[status] += 1
            series.buckets[bisect_left(_BUCKETS, seconds)] += 1
            series.seconds += seconds
            series.faces += call.faces if call else 0

    def forget_removed(self) -> None:
        with self._lock:
            for tenant, method in list(self._series):
                if tenant and tenant.galleries.closed:
                    del self._series[tenant, method]

    def of_server(self) -> Iterator[Metric]:
        tenants = self._tenants.served()
        yield from self._of_calls({None, *tenants})
        yield from _of_usage(tenants)
        yield from (family() for family in self._own)
        yield from self._process.collect()

    def of_tenant(self, tenant: Tenant) -> Iterator[Metric]:
        yield from self._of_calls({tenant})
        yield from _of_usage([tenant])

    def _of_calls(self, tenants: set[Tenant | None]) -> list[Metric]:
        names = ["tenant", "method"]
        calls = CounterMetricFamily("facebits_calls", "Calls ended.", labels=[*names, "status"])
        times = HistogramMetricFamily("facebits_call_seconds", "How long they took.", labels=names)
        faces = CounterMetricFamily("facebits_call_faces", "Faces that they gave.", labels=names)
        with self._lock:
            for (tenant, method), series in self._series.items():
                if tenant in tenants:
                    labels = [tenant.name if tenant else "", method]
                    for status, count in series.statuses.items():
                        calls.add_metric([*labels, status], count)
                    bounds = [*map(str, _BUCKETS), "+Inf"]
                    buckets = zip(bounds, accumulate(series.buckets), strict=True)
                    times.add_metric(labels, list(buckets), series.seconds)
                    if series.faces:
                        faces.add_metric(labels, series.faces)
        return [calls, times, faces]


def _of_usage(tenants: list[Tenant]) -> list[Metric]:
    labels = ["tenant", "resource"]
    used = GaugeMetricFamily("facebits_usage", "What a tenant's galleries take.", labels=labels)
    allowed = GaugeMetricFamily("facebits_quota", "What they may take.", labels=labels)
    for tenant in tenants:
        with suppress(FacebitsError):  # it was removed meanwhile, or has lost its folder
            for resource, amount in zip(Usage._fields, tenant.usage(), strict=True):
                used.add_metric([tenant.name, resource], amount)
                if (quota := getattr(tenant.record.quotas, resource)) is not None:
                    allowed.add_metric([tenant.name, resource], quota)
    return [used, allowed]
