"""Calls to one server, and when to try them again.

Any call may be repeated: it only reads, or it carries a `request_id`.
"""

from __future__ import annotations

import math
import random
import secrets
import time
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import grpc

from facebits_client import cancelling
from facebits_client.channels import Security, headers_of, open_channel
from facebits_core.errors import (
    BusyError,
    FacebitsError,
    InputError,
    QuotaError,
    StateError,
    TokenError,
    UnavailableError,
)
from facebits_proto import brief, pb
from facebits_proto.addresses import Address
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_proto.parts import Part, join
from facebits_proto.statuses import BrokenConnectionError, error_of

Request = TypeVar("Request")
Result = TypeVar("Result")

if TYPE_CHECKING:  # gRPC's classes take parameters only in its stubs
    Unary: TypeAlias = (
        grpc.UnaryUnaryMultiCallable[Any, Result] | grpc.StreamUnaryMultiCallable[Any, Result]
    )
    Streamed: TypeAlias = (
        grpc.UnaryStreamMultiCallable[Any, Part] | grpc.StreamStreamMultiCallable[Any, Part]
    )

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0  # seconds
_AT_THE_DOOR = BusyError, QuotaError, TokenError  # a server raises these before it reads a receipt


def request_id() -> str:
    return secrets.token_hex(16)


class Connection:
    def __init__(
        self,
        address: str,
        token: str | None,
        security: Security,
        timeout: float | None,
        retry_seconds: float,
    ) -> None:
        self.address = Address.parse(address)
        self._timeout = None if timeout is None else _as_seconds(timeout, "timeout")
        self._retry_seconds = _as_seconds(retry_seconds, "retry_seconds")
        self._headers = headers_of(token)
        self._tls = security.encrypts(self.address)
        self._channel = open_channel(self.address, security)
        self.stub = GalleryServiceStub(self._channel)
        self._has_answered = self._closed = False
        self._unary: dict[object, Any] = {
            getattr(self.stub, name): self._channel.unary_unary(
                f"/{pb.SERVICE.full_name}/{name}",
                getattr(pb, f"{name}Request").SerializeToString,
                getattr(pb, f"{name}Response").FromString,
            )
            for name in brief.METHODS
        }

    def ask(
        self, method: grpc.UnaryUnaryMultiCallable[Request, Result], request: Request
    ) -> Result:
        return self.retrying(lambda timeout: self.answer(method, request, timeout))

    def gather(
        self, method: grpc.UnaryStreamMultiCallable[Request, Part], request: Request
    ) -> Part:
        """A streamed answer, joined."""
        return self.retrying(lambda timeout: join(self.parts(method, request, timeout)))

    def gather_brief(
        self, method: grpc.UnaryStreamMultiCallable[Request, Part], request: Request
    ) -> Part:
        """As `gather`, but sooner, for one of `brief.METHODS` whose answer is sure to be short."""
        if cancelling.current.get():  # a unary call cannot be cancelled without a thread
            return self.gather(method, request)
        unary, headers = self._unary[method], (*self._headers, brief.HEADER)
        answer: Part = self.retrying(lambda timeout: unary(request, timeout, headers))
        return answer

    def answer(self, method: Unary[Result], request: Any, timeout: float | None) -> Result:
        """One try of a method that answers with one message."""
        cancellation = cancelling.current.get()
        if cancellation is None:  # a future would cost a thread
            return method(request, timeout, self._headers)
        cancellation.track(call := method.future(request, timeout, self._headers))
        return call.result()

    def parts(
        self, method: Streamed[Part], request: Any, timeout: float | None
    ) -> Generator[Part, None, None]:
        """One try of a method that answers with a stream."""
        call = method(request, timeout, self._headers)
        if cancellation := cancelling.current.get():
            cancellation.track(call)
        try:
            for part in call:
                self._has_answered = True
                yield part
        except (KeyboardInterrupt, GeneratorExit):
            call.cancel()
            raise

    def retrying(
        self, attempt: Callable[[float | None], Result], timeout: float | None = None
    ) -> Result:
        """`attempt` is given the seconds that it has left. Its failures become our errors.

        `timeout` takes the place of the client's, and may be infinite.
        """
        timeout = self._timeout if timeout is None else timeout
        deadline = None if timeout is None or timeout == math.inf else time.monotonic() + timeout
        pause, give_up, broke_off = _FIRST_PAUSE, None, False
        while True:
            began = time.monotonic()
            try:
                self._require_open()
                result = attempt(None if deadline is None else deadline - began)
            except (grpc.RpcError, grpc.FutureCancelledError) as failure:
                error = self._explain(failure)
            except ValueError:
                self._require_open()  # gRPC's word for a channel that closed just now
                raise
            else:
                self._has_answered = True
                return result
            now = time.monotonic()
            # A watch that lasted an hour has the same patience with a second restart.
            if give_up is None or (timeout == math.inf and now - began > self._retry_seconds):
                give_up = now + self._retry_seconds
            if not self._may_pass(error) or now + pause > min(give_up, deadline or give_up):
                if broke_off and isinstance(error, _AT_THE_DOOR):
                    error = type(error)(
                        f"{error} But an earlier try broke off, and may have worked."
                    )
                raise error
            broke_off |= isinstance(error, BrokenConnectionError)
            cancelling.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    def is_like(self, other: Connection) -> bool:
        return (self.address, self._headers) == (other.address, other._headers)

    def close(self) -> None:
        self._closed = True
        self._channel.close()

    def _may_pass(self, error: FacebitsError) -> bool:
        """An address that has never answered is more likely wrong than restarting."""
        if isinstance(error, BrokenConnectionError):
            return self._has_answered
        return isinstance(error, BusyError)

    def _explain(self, failure: Exception) -> FacebitsError:
        if cancellation := cancelling.current.get():
            cancellation.check()
        self._require_open()
        if not isinstance(failure, grpc.RpcError):
            return UnavailableError(f"The call to {self.address} was cancelled.")
        error = error_of(failure, str(self.address), self._tls)
        self._has_answered |= not isinstance(error, UnavailableError) or type(error) is BusyError
        return error

    def _require_open(self) -> None:
        if self._closed:
            raise StateError(f"The client of {self.address} is closed. Make a new one.") from None


def _as_seconds(value: float, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e9:
        raise InputError(f"{what} must be a number of seconds, not {value!r}.")
    return value
