"""The front of the indexer: it checks arguments, takes a snapshot and hands the work on."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from numpy.typing import ArrayLike

from facebits_core import inputs, limits
from facebits_core.arrays import Codes
from facebits_core.errors import InputError, StateError, StorageError
from facebits_core.filters import Filter
from facebits_core.keys import Key
from facebits_core.results import (
    Added,
    Clusters,
    Face,
    GalleryInfo,
    Identification,
    IndexInfo,
    Matches,
    Neighbours,
    Origin,
)
from facebits_embedder.embedder import Embedder
from facebits_indexer import coding, identification, indexes, texts, writing
from facebits_indexer.clustering import cluster_codes
from facebits_indexer.generation import Generation, open_generation
from facebits_indexer.searching import Searcher
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import Settings, Store
from facebits_indexer.store.folder import FORMAT_VERSION, Folder, Stamp

StrPath = str | os.PathLike[str]


def is_gallery(path: StrPath) -> bool:
    return Folder(Path(path)).holds_gallery()


class Gallery:
    """Faces in a folder on disk. Threads may share a handle, and processes a gallery.

    Faces go in as exactly one of `images=` (each photo's main face), `embeddings=` and `codes=`.
    """

    def __init__(
        self, path: StrPath, key: Key | None, models: StrPath | None, threads: int | None
    ) -> None:
        """Use `create` or `open`."""
        self._folder = Folder(Path(path))
        self.path = self._folder.path
        self._key = _as_key(key)
        self._models = None if models is None else Path(models)
        self._threads = _as_threads(threads)
        self._current: tuple[Stamp, Generation] | None = self._open_current()
        coding.check_key(self._current[1], key, needed=False)

    @classmethod
    def create(
        cls,
        path: StrPath,
        embedder: Embedder | None = None,
        key: Key | None = None,
        *,
        bits: int | None = None,
        models: StrPath | None = None,
        threads: int | None = None,
    ) -> Self:
        """Make an empty gallery.

        Unless an embedder is named, it has the default one, of `bits`, and takes no embeddings.
        """
        if not isinstance(embedder, Embedder | None):
            raise InputError(f"embedder must be an Embedder, not {type(embedder).__name__}.")
        chosen = embedder or (Embedder.default() if bits is None else Embedder.default(bits))
        if bits not in (None, chosen.bits):
            raise InputError(f"The embedder makes {chosen.bits:,} bits. Leave out bits=.")
        settings = Settings(chosen.bits, embedder is not None, coding.fingerprint(_as_key(key)))
        threads = _as_threads(threads)
        folder = Folder(Path(path))
        with folder.claimed(), folder.next_generation() as generation:
            Store(generation, (settings, chosen.to_bytes())).close()
        return cls(path, key, models, threads)

    @classmethod
    def open(
        cls,
        path: StrPath,
        key: Key | None = None,
        *,
        models: StrPath | None = None,
        threads: int | None = None,
    ) -> Self:
        """Open a gallery. Without its key, a keyed one can still be listed, cut and clustered."""
        return cls(path, key, models, threads)

    @property
    def embedder(self) -> Embedder:
        return self._generation().embedder

    def add(
        self,
        ids: inputs.Names,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        subjects: inputs.Subjects | None = None,
        metadata: inputs.Metadata | None = None,
        origins: Iterable[Origin | None] | None = None,
    ) -> Added:
        """Store the faces, all or none, before returning. A known id's face is replaced whole."""
        labels = writing.check_labels(ids, subjects, metadata, origins)
        plain = self._plain(self._generation(), images, embeddings, codes).codes
        inputs.require_count(plain, "faces", len(labels.ids))
        with self._folder.locked():
            snapshot = self._snapshot()
            return writing.add(
                snapshot, labels, coding.protect(snapshot.generation, self._key, plain)
            )

    def remove(self, ids: inputs.Names) -> int:
        """Take faces out of every answer, and count those that were there. `purge` erases them."""
        listed = inputs.as_names(ids, "ids")
        with self._folder.locked():
            return writing.remove(self._snapshot(), listed)

    def search(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        k: int = 10,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Neighbours:
        """Each probe's k nearest faces by Hamming distance."""
        k = inputs.as_k(k)
        searcher, probes, _ = self._prepare(images, embeddings, codes, among)
        return searcher.nearest(probes, k, method)

    def range_search(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        radius: int,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Matches:
        """Each probe's faces at a Hamming distance of `radius` or less."""
        radius = inputs.as_whole(radius, "radius", 0)
        searcher, probes, _ = self._prepare(images, embeddings, codes, among)
        return searcher.within(probes, radius, method)

    def identify(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | None = None,
        codes: ArrayLike | None = None,
        fpir: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
        k: int = 5,
        method: str = "auto",
        among: Filter | None = None,
    ) -> Identification:
        """Name each probe's subject or nobody, and list its k best subjects.

        `fpir` is the share of strangers who may be matched to somebody. Its place is taken by a
        `threshold`, the least score that passes, or a `radius`, the largest Hamming distance.
        """
        k, demand = inputs.as_k(k), identification.as_demand(fpir, threshold, radius)
        searcher, probes, plain = self._prepare(images, embeddings, codes, among)
        floats = coding.floats_of(searcher.snapshot.generation, self._key, plain)
        return identification.identify(searcher, probes, floats, demand, k, method)

    def cluster(self) -> Clusters:
        """Group the faces by person, from their codes alone."""
        snapshot = self._snapshot()
        rows = snapshot.live_rows()
        calibration = snapshot.generation.embedder.calibration.hamming
        labels = cluster_codes(snapshot.codes_at(rows), calibration, self._threads)
        return Clusters(snapshot.ids_at(rows), labels)

    def ids(self) -> list[str]:
        """Every face's id, in the order stored."""
        snapshot = self._snapshot()
        return snapshot.ids_at(snapshot.live_rows())

    def faces(self, ids: inputs.Names) -> list[Face]:
        snapshot = self._snapshot()
        return snapshot.faces_at(snapshot.rows_of(inputs.as_names(ids, "ids")))

    def codes(self, ids: inputs.Names) -> Codes:
        snapshot = self._snapshot()
        stored = snapshot.codes_at(snapshot.rows_of(inputs.as_names(ids, "ids")))
        return coding.unprotect(snapshot.generation, self._key, stored)

    def protected_codes(self, ids: inputs.Names) -> Codes:
        """The codes as stored, which is under the key where there is one."""
        snapshot = self._snapshot()
        return snapshot.codes_at(snapshot.rows_of(inputs.as_names(ids, "ids")))

    def build_index(self, kind: str, *, recall: float = 0.99) -> IndexInfo:
        """Build "ivf" or "hnsw", tuned to keep that share of the matches of an exact `identify`.

        Later adds and removals count at once. Build again when the gallery has grown a lot.
        """
        indexes.check_kind(kind)
        recall = inputs.as_share(recall, "recall")
        while not (entry := indexes.build(self._snapshot(), kind, recall, self._threads)):
            pass  # a purge or a rotation got in between
        return entry.info(kind)

    def drop_index(self, kind: str) -> None:
        indexes.check_kind(kind)
        with self._folder.locked():
            indexes.drop(self._generation().store, kind)

    def purge(self) -> None:
        """Rewrite the gallery, so that no file holds anything of a removed or replaced face."""
        with self._folder.locked():
            writing.purge(self._folder, self._snapshot())
        indexes.renew(self._snapshot(), self._threads)

    def rotate_key(self, key: Key | None) -> None:
        """Rewrite the gallery under another key, or none. This handle takes the new key."""
        key = _as_key(key)
        with self._folder.locked():
            writing.rotate(self._folder, self._snapshot(), self._key, key)
            self._key = key
        indexes.renew(self._snapshot(), self._threads)

    def info(self) -> GalleryInfo:
        snapshot = self._snapshot()
        embedder, settings = snapshot.generation.embedder, snapshot.store.settings
        return GalleryInfo(
            faces=snapshot.faces,
            subjects=snapshot.count_subjects(),
            removed=snapshot.moment.counts.removed,
            bits=settings.bits,
            dimensions=embedder.dimensions,
            model=embedder.model,
            takes_embeddings=settings.takes_embeddings,
            key_fingerprint=settings.key_fingerprint,
            format_version=FORMAT_VERSION,
            disk_bytes=self._folder.disk_bytes(),
            indexes=tuple(entry.info(kind) for kind, entry in indexes.entries(snapshot).items()),
        )

    def close(self) -> None:
        """Let go of the files and the memory. Calls under way finish first."""
        self._current = None

    def __len__(self) -> int:
        return self._snapshot().faces

    def __contains__(self, id: str) -> bool:
        return bool(self._snapshot().find(texts.pack(inputs.as_names([id], "ids")))[0] >= 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Gallery {str(self.path)!r}>"

    def _prepare(
        self,
        images: inputs.Photos | None,
        embeddings: ArrayLike | None,
        codes: ArrayLike | None,
        among: Filter | None,
    ) -> tuple[Searcher, Codes, coding.Plain]:
        snapshot = self._snapshot()
        plain = self._plain(snapshot.generation, images, embeddings, codes)
        probes = coding.protect(snapshot.generation, self._key, plain.codes)
        return Searcher(snapshot, among, self._threads), probes, plain

    def _plain(
        self,
        generation: Generation,
        images: inputs.Photos | None,
        embeddings: ArrayLike | None,
        codes: ArrayLike | None,
    ) -> coding.Plain:
        return coding.plain_faces(
            generation, images, embeddings, codes, self._models, self._threads
        )

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._generation())

    def _generation(self) -> Generation:
        current = self._current
        if current is None:
            raise StateError(f'Gallery "{self.path.name}" is closed. Open it again.')
        if self._folder.stamp() != current[0]:
            current = self._current = self._open_current()
        if self._key is not None:
            coding.check_key(current[1], self._key)
        return current[1]

    def _open_current(self) -> tuple[Stamp, Generation]:
        while True:
            stamp = self._folder.stamp()
            try:
                return stamp, open_generation(self._folder.generation())
            except StorageError:
                if self._folder.stamp() == stamp:  # otherwise a writer swapped it meanwhile
                    raise


def _as_key(key: Key | None) -> Key | None:
    if not isinstance(key, Key | None):
        raise InputError(f"key must be a Key, not {type(key).__name__}. See Key.load.")
    return key


def _as_threads(threads: int | None) -> int:
    return limits.THREADS if threads is None else inputs.as_whole(threads, "threads", 1)
