"""Errors as gRPC statuses, and back."""

from typing import Any, NoReturn

import grpc

from facebits_core import errors
from facebits_core.errors import FacebitsError


class UncommittedError(FacebitsError):
    """The stream of an add ended before its last message."""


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
    UncommittedError: grpc.StatusCode.ABORTED,
    FacebitsError: grpc.StatusCode.INTERNAL,
}
_KINDS = {kind.__name__: kind for kind in _CODES}


def refuse(context: grpc.ServicerContext, kind: type[FacebitsError], message: str) -> NoReturn:
    known = next(base for base in kind.__mro__ if base in _CODES)
    context.set_trailing_metadata(((_TRAILER, known.__name__),))
    shortened = message.encode(errors="backslashreplace")[:_MAX_MESSAGE_BYTES]
    context.abort(_CODES[known], shortened.decode(errors="ignore"))


def error_of(failure: grpc.RpcError, address: str) -> FacebitsError:
    """The error that the server raised, or else what became of the connection."""
    trailers: Any = failure.trailing_metadata()
    if kind := dict(trailers or ()).get(_TRAILER):
        return _KINDS.get(kind, FacebitsError)(failure.details())
    if failure.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return errors.LimitError(
            f"The call to {address} is too large: {failure.details()}. Give the client and the "
            "server the same FACEBITS_MAX_MESSAGE_BYTES, large enough for one photo or filter."
        )
    return errors.UnavailableError(
        f"No answer from a facebits server at {address}. Check the address, and that "
        f"`facebits serve` is running there. ({failure.code().name}: {failure.details()})"
    )
