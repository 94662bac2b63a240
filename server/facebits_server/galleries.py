"""One tenant's galleries, by name. Nothing else turns a name into a path."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from facebits_core.errors import NotFoundError, StateError, StorageError, TokenError
from facebits_core.keys import Key, KeyLabel
from facebits_embedder.embedder import Embedder
from facebits_indexer.allowance import allowing
from facebits_indexer.gallery import Gallery, is_gallery
from facebits_server.folders import erase_gallery, gallery_names, gallery_path
from facebits_server.key_files import KeyFiles
from facebits_server.lease import Lease
from facebits_server.quotas import Ledger, Usage
from facebits_server.shelf import Loaded, Shelf

REMOVED = "The token is no longer valid."


class Common(NamedTuple):
    """What all tenants share."""

    shelf: Shelf
    models: Path | None
    threads: int | None


class Galleries:
    def __init__(
        self, folder: Path, lease: Lease, ledger: Ledger, keys: KeyFiles, common: Common
    ) -> None:
        self.folder, self.lease, self.ledger, self.keys = folder, lease, ledger, keys
        self.closed = False
        self._shelf, self._models, self._threads = common

    def names(self) -> list[str]:
        with self.lease:
            return gallery_names(self.folder)

    def create(
        self, name: str, embedder: Embedder | None, key: Key | KeyLabel | None, bits: int | None
    ) -> None:
        path = gallery_path(self.folder, name)
        if key is None and self.keys.paths:
            key = self.keys.key([*self.keys.paths][-1])
            if key is None:
                raise StateError("The server cannot read the tenant's key file. Its log says why.")
        needed = Usage()
        if not is_gallery(path):  # or the refusal is for that, whatever the quota
            stored = embedder or (Embedder.default() if bits is None else Embedder.default(bits))
            needed = Usage(galleries=1, disk_bytes=len(stored.to_bytes()))
        with self.lease, self.ledger.growing(name, needed):
            Gallery.create(path, embedder, key, bits=bits).close()
        self.ledger.recount(name)

    def delete(self, name: str) -> None:
        with self.lease, self._explaining_absence(name):
            path = self._existing(name)
            try:
                erase_gallery(path)
            finally:
                self._shelf.drop(self.lease, name)
                self.ledger.recount(name)

    @contextmanager
    def reading(self, name: str, key: Key | None) -> Iterator[Gallery]:
        """Calls that send no key share a handle. A key that is sent lives only as long as this."""
        with self.lease, self._explaining_absence(name):
            loaded = self._load(name)
            if key is not None:
                with self._open(loaded, key) as gallery:
                    yield gallery
                return
            if loaded.shared is None:
                loaded.shared = self._open(loaded, None)
            yield loaded.shared

    @contextmanager
    def writing(self, name: str, key: Key | None) -> Iterator[Gallery]:
        """A handle of the call's own, since a rotation changes its key. Quotas apply."""

        def claim(faces: int, disk_bytes: int) -> AbstractContextManager[None]:
            return self.ledger.growing(name, Usage(faces=faces, disk_bytes=disk_bytes))

        with self.lease, self._explaining_absence(name):
            loaded = self._load(name)
            try:
                with self._open(loaded, key) as gallery, allowing(claim):
                    yield gallery
            finally:
                self.ledger.recount(name)
                if not loaded.is_current():
                    self._shelf.drop(self.lease, name)

    def own_key(self, name: str) -> Key | None:
        """The one from the tenant's key file, if the gallery is under it."""
        with self.lease:
            return self.keys.key(
                self._load(name).handle.generation().store.settings.key_fingerprint
            )

    def close(self) -> None:
        self.closed = True
        self._shelf.drop_all(self.lease)

    def _load(self, name: str) -> Loaded:
        loaded = self._shelf.get(self.lease, name) or self._shelf.put(
            name, Loaded(self._existing(name), self.lease)
        )
        if self.closed:  # checked last, so that nothing stays on the shelf
            self._shelf.drop(self.lease, name)
            raise TokenError(REMOVED)
        return loaded

    def _open(self, loaded: Loaded, key: Key | None) -> Gallery:
        path = loaded.handle.folder.path
        gallery = Gallery.open(path, key, models=self._models, threads=self._threads)
        if key is None:  # asked each time, so that a call outlives a rotation of the tenant's key
            gallery._handle.keyring.look_up = self.keys.latest
        return gallery

    def _existing(self, name: str) -> Path:
        path = gallery_path(self.folder, name)
        if not is_gallery(path):
            raise NotFoundError(f'There is no gallery "{name}".') from None
        return path

    @contextmanager
    def _explaining_absence(self, name: str) -> Iterator[None]:
        """A gallery that is deleted during a call fails it in many ways."""
        try:
            yield
        except (NotFoundError, StorageError):
            self._existing(name)
            raise
