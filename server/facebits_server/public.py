"""Health checks and reflection, which anyone may call, and so may hold few threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import grpc
from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.reflection_pb2 import (
    ServerReflectionRequest,
    ServerReflectionResponse,
)

from facebits_proto import pb

Send: TypeAlias = Callable[[HealthCheckResponse | None], None]  # None ends the stream

AT_ONCE = 12
_CHECKED = ("", pb.SERVICE.full_name)


class Public:
    """gRPC's own handlers would wait for a silent client for ever, each on a thread."""

    def __init__(self, server: grpc.Server) -> None:
        self._lock = threading.Lock()
        self._calls: dict[grpc.ServicerContext, None] = {}  # oldest first
        self._watchers: set[Send] = set()
        names = [pb.SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._reflection = reflection.ReflectionServicer(names)

        checks = HealthCheckRequest.FromString, HealthCheckResponse.SerializeToString
        asks = ServerReflectionRequest.FromString, ServerReflectionResponse.SerializeToString
        of_health = {
            "Check": grpc.stream_unary_rpc_method_handler(self._check, *checks),
            "Watch": grpc.stream_stream_rpc_method_handler(self._watch, *checks),
        }
        of_reflection = {
            "ServerReflectionInfo": grpc.stream_stream_rpc_method_handler(self._reflect, *asks)
        }
        server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(health.SERVICE_NAME, of_health),
                grpc.method_handlers_generic_handler(reflection.SERVICE_NAME, of_reflection),
            ]
        )

    def stop(self) -> None:
        """End the calls that would hold up a drain. By now gRPC takes no new ones."""
        with self._lock:
            calls, watchers = list(self._calls), list(self._watchers)
        for context in calls:
            context.cancel()
        for send in watchers:
            send(HealthCheckResponse(status=HealthCheckResponse.NOT_SERVING))
            send(None)

    def _check(
        self, requests: Iterator[HealthCheckRequest], context: grpc.ServicerContext
    ) -> HealthCheckResponse:
        with self._place(context):
            if next(requests, HealthCheckRequest()).service not in _CHECKED:
                context.abort(grpc.StatusCode.NOT_FOUND, "There is no such service.")
        return HealthCheckResponse(status=HealthCheckResponse.SERVING)

    def _watch(
        self, requests: Iterator[HealthCheckRequest], context: grpc.ServicerContext, send: Send
    ) -> None:
        with self._place(context):
            known = next(requests, HealthCheckRequest()).service in _CHECKED
            send(HealthCheckResponse(status="SERVING" if known else "SERVICE_UNKNOWN"))
            with self._lock:
                self._watchers.add(send)
            if not context.add_callback(lambda: self._forget(send)):
                self._forget(send)

    vars(_watch)["experimental_non_blocking"] = True  # the stream stays open with no thread

    def _reflect(
        self, requests: Iterator[ServerReflectionRequest], context: grpc.ServicerContext
    ) -> Iterator[ServerReflectionResponse]:
        with self._place(context):
            yield from self._reflection.ServerReflectionInfo(requests, context)

    def _forget(self, send: Send) -> None:
        with self._lock:
            self._watchers.discard(send)

    @contextmanager
    def _place(self, context: grpc.ServicerContext) -> Iterator[None]:
        """The oldest call makes way, so that those that idle cannot shut a real check out."""
        with self._lock:
            self._calls[context] = None
            if len(self._calls) > AT_ONCE:
                oldest = next(iter(self._calls))
                del self._calls[oldest]
                oldest.cancel()
        try:
            yield
        finally:
            with self._lock:
                self._calls.pop(context, None)
