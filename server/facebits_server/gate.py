"""The way of every call: token, scope, rate limit, admission, handler, metrics and audit."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from facebits_core.errors import InputError
from facebits_proto import brief
from facebits_proto.statuses import refuse
from facebits_server.admission import GoneError, Visit
from facebits_server.audit import Audit
from facebits_server.calls import Call, Needs
from facebits_server.metrics import Metrics
from facebits_server.quotas import Usage
from facebits_server.refusals import refusal_of
from facebits_server.routing import Handler, Routes, as_one
from facebits_server.tenants import Tenants

_CLOCKS_APART = 0.05  # seconds; a client cancels at its deadline a little before ours comes
_ANY_DISK = Usage(disk_bytes=1)


class Gate:
    def __init__(
        self,
        tenants: Tenants,
        metrics: Metrics,
        audit: Audit | None,
        admit: Callable[[Call], AbstractContextManager[Visit]],
    ) -> None:
        self._tenants, self._metrics, self._audit, self._admit = tenants, metrics, audit, admit

    def serve(self, server: grpc.Server, schema: ServiceDescriptor, service: object) -> None:
        """Each method of the schema must have a handler that says what it `needs`."""
        handlers = {method.name: self._wrap(method, service) for method in schema.methods}
        joined = {
            name: self._wrap(schema.methods_by_name[name], service, joins=True)
            for name in handlers.keys() & brief.METHODS
        }
        server.add_generic_rpc_handlers([Routes(schema.full_name, handlers, joined)])

    def _wrap(self, method: MethodDescriptor, service: object, joins: bool = False) -> Handler:
        """To gRPC all take a stream, which is the same on the wire.

        That way it reads no message until we ask, so a call that is refused costs no memory.
        """
        name, handler = method.name, getattr(service, method.name, None)
        needs = getattr(handler, "needs", None)
        if handler is None or not isinstance(needs, Needs):
            raise TypeError(f"{method.full_name} has no handler that is marked with @needs.")
        takes_stream, gives_stream = method.client_streaming, method.server_streaming
        request_type = GetMessageClass(method.input_type)

        def parse(message: bytes) -> Message:
            try:
                return request_type.FromString(message)
            except DecodeError:
                raise InputError(f"The message is no valid {method.input_type.name}.") from None

        def answers(messages: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
            started, call, status = time.perf_counter(), None, "CANCELLED"
            try:
                try:
                    caller = self._tenants.authenticate(_authorization(context))
                    call = Call(name, needs.scope, caller, context)
                    self._let_in(call, needs)
                    with self._admit(call) as visit:
                        requests = map(parse, visit.read(messages))
                        answer = handler(requests if takes_stream else _first(requests), call)
                        parts = answer if gives_stream else (answer,)
                        sent = (part.SerializeToString() for part in parts)
                        yield from visit.send(as_one(sent) if joins else sent)
                    status = "OK"
                    return
                except grpc.RpcError:
                    raise  # the client has gone
                except GoneError:
                    refusal = None
                except Exception as error:
                    refusal = refusal_of(error, name, call.tenant if call else None)
                # Out here, so that the error's frames, with their keys and galleries, are freed.
                if refusal is None:
                    _give_up(context)
                refuse(context, *refusal)
            finally:
                code = context.code()  # type: ignore[attr-defined]
                status = status if code is None else code.name
                self._record(name, context, call, status, time.perf_counter() - started)

        def answer(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            [response] = answers(messages, context)
            return response

        if gives_stream and not joins:
            return grpc.stream_stream_rpc_method_handler(answers)
        return grpc.stream_unary_rpc_method_handler(answer)

    def _let_in(self, call: Call, needs: Needs) -> None:
        tenant = call.tenant
        tenant.enter(call.context, call.token)
        if (rate := tenant.record.quotas.calls_a_second) is not None:
            tenant.rate_limit.take(rate)
        call.require(needs.scope)
        if needs.scope != "read" and not needs.frees:
            with tenant.galleries.lease:
                tenant.galleries.ledger.require_room(_ANY_DISK)

    def _record(
        self,
        method: str,
        context: grpc.ServicerContext,
        call: Call | None,
        status: str,
        seconds: float,
    ) -> None:
        if call is not None:
            del call.tenant.calls[context]
        self._metrics.record(method, call, status, seconds)
        if self._audit is not None:
            self._audit.record(method, context, call, "OK" if call and call.made else status)


def _give_up(context: grpc.ServicerContext) -> NoReturn:
    """Only the metrics and the audit record will hear of this status."""
    late = context.time_remaining() < _CLOCKS_APART
    context.abort(grpc.StatusCode.DEADLINE_EXCEEDED if late else grpc.StatusCode.CANCELLED, "")


def _authorization(context: grpc.ServicerContext) -> str | None:
    for name, value in context.invocation_metadata():
        if name == "authorization":
            return str(value)
    return None


def _first(requests: Iterator[Message]) -> Message:
    for request in requests:
        return request
    raise InputError("The call sent no message.")
