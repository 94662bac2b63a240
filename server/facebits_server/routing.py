"""Finding a call's handler, and answering in one message those who ask for that."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import grpc

from facebits_core.errors import LimitError
from facebits_proto import brief

Handler: TypeAlias = "grpc.RpcMethodHandler[Any, Any]"


class Routes(grpc.GenericRpcHandler):
    """Generic, as gRPC waits for a registered method's first message by itself."""

    def __init__(self, service: str, usual: dict[str, Handler], joined: dict[str, Handler]) -> None:
        self._usual, self._joined = (
            {f"/{service}/{name}": handler for name, handler in handlers.items()}
            for handlers in (usual, usual | joined)
        )

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "Handler | None":
        is_brief = brief.HEADER in handler_call_details.invocation_metadata
        return (self._joined if is_brief else self._usual).get(handler_call_details.method)


def as_one(messages: Iterator[bytes]) -> Iterator[bytes]:
    """Protobuf reads messages that are put end to end as their merger."""
    whole = b""
    for message in messages:
        if len(whole := whole + message) > brief.MAX_BYTES:
            raise LimitError(
                f"The answer is over {brief.MAX_BYTES:,} bytes. Ask without {brief.HEADER[0]}."
            )
    yield whole
