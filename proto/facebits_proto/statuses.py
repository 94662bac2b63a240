"""Errors as gRPC statuses, and back."""

from typing import Any, NoReturn

import grpc

from facebits_core import errors
from facebits_core.errors import FacebitsError


class UncommittedError(FacebitsError):
    """The stream of an add ended before its last message."""


class InDoubtError(errors.StateError):
    """The server died during an earlier try of this write, which it may or may not have made."""


class BrokenConnectionError(errors.UnavailableError):
    """The call did not reach a server, its answer did not come back, or the server is stopping."""


_TRAILER = "facebits-error"
_MAX_MESSAGE_BYTES = 2000  # escaping can triple it, and clients drop trailers past 8 KiB
_CODES: dict[type[FacebitsError], grpc.StatusCode] = {
    errors.InputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.PhotoError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.LimitError: grpc.StatusCode.INVALID_ARGUMENT,  # RESOURCE_EXHAUSTED invites a retry
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.ExistsError: grpc.StatusCode.ALREADY_EXISTS,
    errors.DuplicateError: grpc.StatusCode.ALREADY_EXISTS,
    errors.WrongKeyError: grpc.StatusCode.PERMISSION_DENIED,
    errors.StateError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.StorageError: grpc.StatusCode.INTERNAL,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
    errors.TokenError: grpc.StatusCode.UNAUTHENTICATED,
    errors.DeniedError: grpc.StatusCode.PERMISSION_DENIED,
    errors.QuotaError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.BusyError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    BrokenConnectionError: grpc.StatusCode.UNAVAILABLE,
    InDoubtError: grpc.StatusCode.ABORTED,
    UncommittedError: grpc.StatusCode.ABORTED,
    FacebitsError: grpc.StatusCode.INTERNAL,
}
_PROXY_REFUSALS = {
    grpc.StatusCode.UNAUTHENTICATED: errors.TokenError,
    grpc.StatusCode.PERMISSION_DENIED: errors.DeniedError,
}
_BROKEN = grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED  # the second, as a server stops
_KINDS = {kind.__name__: kind for kind in _CODES}


def refuse(context: grpc.ServicerContext, kind: type[FacebitsError], message: str) -> NoReturn:
    known = next(base for base in kind.__mro__ if base in _CODES)
    context.set_trailing_metadata(((_TRAILER, known.__name__),))
    shortened = message.encode(errors="backslashreplace")[:_MAX_MESSAGE_BYTES]
    context.abort(_CODES[known], shortened.decode(errors="ignore"))


def error_of(failure: grpc.RpcError, address: str, tls: bool) -> FacebitsError:
    """The error that the server raised, or else what became of the connection."""
    trailers: Any = failure.trailing_metadata()
    if kind := dict(trailers or ()).get(_TRAILER):
        return _KINDS.get(kind, FacebitsError)(failure.details())
    code, details = failure.code(), failure.details() or ""
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
        if "larger than max" not in details:  # gRPC's own limit on calls at once, or a proxy's
            return errors.BusyError(f"The server at {address} is busy: {details}")
        return errors.LimitError(
            f"The call to {address} is too large: {details}. Give the client and the "
            "server the same FACEBITS_MAX_MESSAGE_BYTES, large enough for one photo or filter."
        )
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return errors.UnavailableError(
            f"The server at {address} did not answer within the timeout. If this was a write, it "
            "was made whole or not at all."
        )
    if refusal := _PROXY_REFUSALS.get(code):
        return refusal(f"The call to {address} was refused. ({code.name}: {details})")
    hint = "that it has TLS, and the certificates" if tls else "whether it wants TLS"
    return (BrokenConnectionError if code in _BROKEN else errors.UnavailableError)(
        f"No answer from a facebits server at {address}. Check the address, that `facebits serve` "
        f"is running there, and {hint}. ({code.name}: {details})"
    )
