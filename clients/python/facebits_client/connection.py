"""The channel to one server."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeAlias

import grpc

from facebits_core import limits
from facebits_core.errors import StateError
from facebits_proto.addresses import Address
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_proto.statuses import error_of

Calling: TypeAlias = AbstractContextManager[GalleryServiceStub]


class Connection:
    def __init__(self, address: str) -> None:
        self.address = Address.parse(address)
        options = [
            ("grpc.max_send_message_length", limits.MAX_MESSAGE_BYTES),
            ("grpc.enable_http_proxy", int(not self.address.is_loopback)),
            ("grpc.service_config_disable_resolution", 1),
            # Despite its name, how long an attempt to connect may take.
            ("grpc.min_reconnect_backoff_ms", 5000),
            # A server that comes back is found within a second, and by a new client at once.
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.use_local_subchannel_pool", 1),
            # Streamed answers are read on the caller's thread, not on one started for each call.
            ("SingleThreadedUnaryStream", 1),
        ]
        self._channel = grpc.insecure_channel(f"dns:///{self.address}", options)
        self._stub = GalleryServiceStub(self._channel)
        self._closed = False

    @contextmanager
    def calling(self) -> Iterator[GalleryServiceStub]:
        """Yields the stub, and turns its failures into our errors."""
        if self._closed:
            raise StateError(f"The client of {self.address} is closed. Make a new one.")
        try:
            yield self._stub
        except grpc.RpcError as failure:
            raise error_of(failure, str(self.address)) from None

    def close(self) -> None:
        self._closed = True
        self._channel.close()
