"""Where a gallery is, or is to be. The command line also has a `Place` that is on a server."""

from __future__ import annotations

import copy
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # naming a gallery must not wait for Numba
    from facebits_core.keys import Key, KeyLabel
    from facebits_embedder.embedder import Embedder
    from facebits_indexer.gallery import Gallery


class Place(Protocol):
    def exists(self) -> bool: ...

    def open(
        self, key: Key | None = None, *, models: Path | None = None, threads: int | None = None
    ) -> Gallery: ...

    def create(
        self,
        embedder: Embedder | None = None,
        key: Key | KeyLabel | None = None,
        *,
        bits: int | None = None,
        threads: int | None = None,
    ) -> Gallery: ...

    def discard(self) -> None:
        """Undo `create`."""

    def __fspath__(self) -> str: ...


class LocalPlace:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder_existed = False

    def exists(self) -> bool:
        from facebits_indexer.gallery import is_gallery

        return is_gallery(self._path)

    def open(
        self, key: Key | None = None, *, models: Path | None = None, threads: int | None = None
    ) -> Gallery:
        from facebits_indexer.gallery import Gallery

        return Gallery.open(self._path, key, models=models, threads=threads)

    def create(
        self,
        embedder: Embedder | None = None,
        key: Key | KeyLabel | None = None,
        *,
        bits: int | None = None,
        threads: int | None = None,
    ) -> Gallery:
        from facebits_indexer.gallery import Gallery

        self._folder_existed = self._path.exists()
        return Gallery.create(self._path, embedder, key, bits=bits, threads=threads)

    def discard(self) -> None:
        for entry in self._path.iterdir():  # a gallery is created only where nothing was
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        if not self._folder_existed:
            self._path.rmdir()

    def __fspath__(self) -> str:
        return str(self._path)

    __str__ = __fspath__


def with_embedder(gallery: Gallery) -> Gallery:
    """A client's gallery offers only its embedder's bytes, as the client holds no face logic."""
    from facebits_embedder.embedder import Embedder

    remote: Any = gallery
    if hasattr(remote, "embedder_bytes") and not hasattr(remote, "embedder"):
        gallery = copy.copy(gallery)
        vars(gallery)["embedder"] = Embedder.from_bytes(remote.embedder_bytes())
    return gallery
