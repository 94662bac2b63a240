"""What a handler is given, and how it says who may call it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeVar

import grpc

from facebits_core.errors import DeniedError
from facebits_core.keys import Key, KeyLabel
from facebits_embedder.embedder import Embedder
from facebits_indexer.gallery import Gallery
from facebits_proto import pb
from facebits_proto.arguments import read_key
from facebits_server.registry import SCOPES, Scope
from facebits_server.tenants import Caller

Handler = TypeVar("Handler", bound=Callable[..., Any])


class Needs(NamedTuple):
    scope: Scope
    frees: bool


def needs(scope: Scope, *, frees: bool = False) -> Callable[[Handler], Handler]:
    """Every handler has this. One that only `frees` space is let through when the disk is full."""

    def declare(handler: Handler) -> Handler:
        vars(handler)["needs"] = Needs(scope, frees)
        return handler

    return declare


class Call:
    """The only way from a handler to galleries, which are always those of the caller's tenant."""

    __slots__ = (
        "changes",
        "context",
        "faces",
        "galleries",
        "made",
        "method",
        "scope",
        "tenant",
        "token",
    )

    def __init__(
        self, method: str, scope: Scope, caller: Caller, context: grpc.ServicerContext
    ) -> None:
        self.method, self.scope, self.context = method, scope, context
        self.tenant, self.token = caller
        # These four are for the audit record.
        self.faces, self.changes = 0, False
        self.made = False  # a write, whether or not its answer arrives
        self.galleries: tuple[str, ...] = ()

    def require(self, scope: Scope) -> None:
        if SCOPES.index(self.token.scope) < SCOPES.index(scope):
            raise DeniedError(
                f"This call to {self.method} needs a token of the scope {scope}, and was made "
                f"with one of the scope {self.token.scope}."
            )
        self.changes |= scope != "read"

    def open(self, reference: pb.GalleryRef) -> AbstractContextManager[Gallery]:
        galleries = self.tenant.galleries
        opening = galleries.reading if self.scope == "read" else galleries.writing
        return opening(self.note(reference.name), read_key(reference.key))

    def names(self) -> list[str]:
        return self.tenant.galleries.names()

    def create(
        self, name: str, embedder: Embedder | None, key: Key | KeyLabel | None, bits: int | None
    ) -> None:
        self.tenant.galleries.create(self.note(name), embedder, key, bits)

    def delete(self, name: str) -> None:
        self.tenant.galleries.delete(self.note(name))

    def note(self, gallery: str) -> str:
        """Tell the audit record that the call is about this gallery."""
        if gallery not in self.galleries:
            self.galleries += (gallery,)
        return gallery
