"""A gallery on a server, made to stand in for one in a folder."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, cast

from facebits.commands.servers import connect
from facebits_client.gallery import RemoteGallery
from facebits_core.errors import DeniedError, InputError, NotFoundError

if TYPE_CHECKING:
    from facebits_client.client import Client
    from facebits_core.keys import Key, KeyLabel
    from facebits_embedder.embedder import Embedder
    from facebits_indexer.gallery import Gallery


class ServedPlace:
    """Photos are embedded here, so `models` and `threads` are of no use to the server."""

    def __init__(self, address: str, name: str) -> None:
        self._address, self.name = address, name

    @cached_property
    def client(self) -> Client:
        return connect(self._address)

    def exists(self) -> bool:
        try:
            self.client.gallery(self.name)
        except NotFoundError:
            return False
        return True

    def open(
        self, key: Key | None = None, *, models: Path | None = None, threads: int | None = None
    ) -> Gallery:
        return _dressed(self.client.gallery(self.name, key))

    def create(
        self,
        embedder: Embedder | None = None,
        key: Key | KeyLabel | None = None,
        *,
        bits: int | None = None,
        threads: int | None = None,
    ) -> Gallery:
        return _dressed(self.client.create_gallery(self.name, embedder, key, bits=bits))

    def discard(self) -> None:
        with suppress(DeniedError):
            self.client.delete_gallery(self.name)

    def __fspath__(self) -> str:
        raise InputError(f"{self} is on a server, and this needs a folder on this machine.")

    def __str__(self) -> str:
        return f"{self._address}/{self.name}"


def _dressed(gallery: RemoteGallery) -> Gallery:
    return cast("Gallery", ServedGallery(gallery))


class ServedGallery(RemoteGallery):
    """Adds to `Gallery`'s methods its embedder, which is fetched when first needed."""

    def __init__(self, remote: RemoteGallery) -> None:
        vars(self).update(vars(remote))

    @cached_property
    def embedder(self) -> Embedder:
        from facebits_embedder.embedder import Embedder

        return Embedder.from_bytes(self.embedder_bytes())
