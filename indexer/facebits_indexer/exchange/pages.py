"""A gallery's faces in the order stored, a page at a time, each column read when asked for."""

import json
from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

from facebits_core import inputs, progress
from facebits_core.arrays import Codes, Rows
from facebits_core.errors import StateError
from facebits_core.keys import KeyLabel
from facebits_core.results import Face
from facebits_indexer.exchange.stamps import Stamp, fingerprint
from facebits_indexer.gallery import Gallery
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.columns import WINDOW

_ROWS_A_PAGE = 4 * WINDOW


class Page(Protocol):
    """Metadata and origins are JSON. None and "" both stand for nothing."""

    def ids(self) -> list[str]: ...
    def subjects(self) -> list[str | None]: ...
    def metadata(self) -> list[str]: ...
    def origins(self) -> list[str]: ...
    def codes(self) -> Codes: ...


class Pages:
    """They can be gone through several times. Of a gallery on this machine, they are one moment."""

    def __init__(self, gallery: Gallery, plain: bool) -> None:
        self._gallery, self._plain = gallery, plain
        info = gallery.info()
        self._snapshot = gallery._handle.snapshot() if isinstance(gallery, Gallery) else None
        self._ids = gallery.ids() if self._snapshot is None else []
        self.faces = len(self._ids) if self._snapshot is None else self._snapshot.faces
        self.embedder, self._key = gallery.embedder, info.key_fingerprint
        key = None if plain or self._key is None else KeyLabel(self._key, info.key_salt)
        self.stamp = Stamp(info.takes_embeddings, fingerprint(self.embedder), key)
        self.require_same_codes()

    def __iter__(self) -> Iterator[Page]:
        done = 0
        for page, faces in self._pages():
            progress.report("Exporting", done, self.faces)
            yield page
            done += faces

    def require_same_codes(self) -> None:
        """A server's pages are fetched one by one, and all must be as the stamp says."""
        gallery = self._gallery
        if gallery.info().key_fingerprint != self._key or not self.stamp.fits(gallery.embedder):
            raise StateError(f'Gallery "{gallery.path}" got another key or embedder. Export again.')

    def _pages(self) -> Iterator[tuple[Page, int]]:
        if self._snapshot is None:
            for start in range(0, self.faces, _ROWS_A_PAGE):
                ids = self._ids[start : start + _ROWS_A_PAGE]
                yield _Fetched(self._gallery, ids, self._plain), len(ids)
            return
        for rows in self._snapshot.live_rows_by(_ROWS_A_PAGE):
            if len(rows):
                yield _Stored(self._gallery, self._snapshot, rows, self._plain), len(rows)


class _Stored:
    def __init__(self, gallery: Gallery, snapshot: Snapshot, rows: Rows, plain: bool) -> None:
        self._gallery, self._snapshot, self._rows, self._plain = gallery, snapshot, rows, plain

    def ids(self) -> list[str]:
        return self._snapshot.ids_at(self._rows)

    def subjects(self) -> list[str | None]:
        return self._snapshot.subjects_at(self._rows)

    def metadata(self) -> list[str]:
        with self._snapshot.store.reading() as txn:
            return self._snapshot.store.metadata.take(txn, self._rows)

    def origins(self) -> list[str]:
        with self._snapshot.store.reading() as txn:
            return self._snapshot.store.origins.take(txn, self._rows)

    def codes(self) -> Codes:
        codes = self._snapshot.codes_once(self._rows)
        keyring = self._gallery._handle.keyring
        return keyring.unprotect(self._snapshot.generation, codes) if self._plain else codes


class _Fetched:
    def __init__(self, gallery: Gallery, ids: list[str], plain: bool) -> None:
        self._gallery, self._ids, self._plain = gallery, ids, plain

    @cached_property
    def _faces(self) -> list[Face]:
        return self._gallery.faces(self._ids)

    def ids(self) -> list[str]:
        return self._ids

    def subjects(self) -> list[str | None]:
        return [face.subject for face in self._faces]

    def metadata(self) -> list[str]:
        return inputs.as_metadata([face.metadata or None for face in self._faces], len(self._ids))

    def origins(self) -> list[str]:
        return [json.dumps(face.origin) if face.origin else "" for face in self._faces]

    def codes(self) -> Codes:
        return (self._gallery.codes if self._plain else self._gallery.protected_codes)(self._ids)
