"""What a client is told when its call fails."""

import logging
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc

from facebits_core.errors import FacebitsError
from facebits_proto.statuses import refuse

_log = logging.getLogger("facebits.server")


class Refusals(grpc.ServerInterceptor):
    """Wraps every method of our services, since gRPC would send an uncaught exception's text."""

    def __init__(self, root: Path) -> None:
        self._root_prefix = f"{root}{os.sep}"

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], call: grpc.HandlerCallDetails
    ) -> Any:
        handler = continuation(call)
        if handler is None or not call.method.startswith("/facebits."):
            return handler
        kind = "_".join(
            "stream" if streams else "unary"
            for streams in (handler.request_streaming, handler.response_streaming)
        )
        method = getattr(handler, kind)

        def answer(request: object, context: grpc.ServicerContext) -> object:
            with self._refusing(call.method, context):
                return method(request, context)

        def stream(request: object, context: grpc.ServicerContext) -> Iterator[object]:
            with self._refusing(call.method, context):
                yield from method(request, context)

        return handler._replace(**{kind: stream if handler.response_streaming else answer})

    @contextmanager
    def _refusing(self, method: str, context: grpc.ServicerContext) -> Iterator[None]:
        try:
            yield
        except FacebitsError as error:
            # A client knows a gallery by its name, and has no business with the folder around it.
            refuse(context, type(error), str(error).replace(self._root_prefix, ""))
        except grpc.RpcError:
            raise  # the client has gone
        except Exception as error:
            # Without the exception's text, which may quote a face or a key.
            frames = "".join(traceback.format_tb(error.__traceback__))
            _log.error("%s failed with %s:\n%s", method, type(error).__name__, frames)
            refuse(context, FacebitsError, "The server failed. Its log says where.")
