"""The front of the indexer: it checks arguments, takes a snapshot and hands the work on."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, Self

from numpy.typing import ArrayLike

from facebits_core import inputs, limits
from facebits_core.arrays import Codes
from facebits_core.duplicate_kinds import CONFIDENCE, as_kinds
from facebits_core.errors import InputError
from facebits_core.filters import Filter
from facebits_core.forms import Embedded, claims, given, given_photo
from facebits_core.grouping import MIN_FACES, as_cluster_id, as_cluster_ids, as_grouping
from facebits_core.keys import Key, KeyChange, KeyLabel, Protected, as_key, key_and_label
from facebits_core.ledger import Ledger
from facebits_core.progress import Listener, watching
from facebits_core.results import (
    Added,
    Clusters,
    Duplicate,
    Face,
    GalleryInfo,
    GroupPhoto,
    Identification,
    IndexInfo,
    Matches,
    Neighbours,
    Origin,
    Verification,
)
from facebits_embedder.embedder import Embedder
from facebits_indexer import (
    backups,
    checking,
    indexes,
    operations,
    texts,
    verification,
    writing,
)
from facebits_indexer import subjects as people
from facebits_indexer.clusters import editing, running
from facebits_indexer.engines import Engine, using
from facebits_indexer.engines.choice import engine_for
from facebits_indexer.handle import Handle
from facebits_indexer.ledger.stored import StoredLedger
from facebits_indexer.scan.planes import marked
from facebits_indexer.searching import Searcher
from facebits_indexer.selection import select
from facebits_indexer.store.folder import Folder

StrPath = str | os.PathLike[str]


def is_gallery(path: StrPath) -> bool:
    return Folder(Path(path)).holds_gallery()


class Gallery:
    """Faces in a folder on disk. Threads may share a handle, and processes a gallery.

    Faces go in as exactly one of `images=` (each photo's main face), `embeddings=`, `codes=` and
    `protected=`. Probes may also be `stored=` faces, by id; each is left out of its own answer.
    """

    def __init__(
        self,
        path: StrPath,
        key: Key | None,
        models: StrPath | None,
        threads: int | None,
        engine: Engine,
    ) -> None:
        """Use `create` or `open`."""
        path = inputs.as_path(path, "path")
        self._handle = Handle(path, as_key(key), _as_models(models), _as_threads(threads), engine)
        self.path = self._handle.folder.path

    @classmethod
    def create(
        cls,
        path: StrPath,
        embedder: Embedder | None = None,
        key: Key | KeyLabel | None = None,
        *,
        bits: int | None = None,
        models: StrPath | None = None,
        threads: int | None = None,
        device: str | None = None,
        ray: str | None = None,
    ) -> Self:
        """Make an empty gallery.

        Unless an embedder is named, it has the default one, of `bits`, and takes no embeddings.
        Given a key's `label` in place of the key, this handle takes only protected codes.
        """
        if not isinstance(embedder, Embedder | None):
            raise InputError(f"embedder must be an Embedder, not {type(embedder).__name__}.")
        (key, label), threads = key_and_label(key), _as_threads(threads)
        path, models = inputs.as_path(path, "path"), _as_models(models)
        engine = engine_for(device, ray)
        operations.create(path, embedder, bits, label)
        return cls(path, key, models, threads, engine)

    @classmethod
    def open(
        cls,
        path: StrPath,
        key: Key | None = None,
        *,
        models: StrPath | None = None,
        threads: int | None = None,
        device: str | None = None,
        ray: str | None = None,
    ) -> Self:
        """Open a gallery. Without its key, a keyed one can still be listed, cut and clustered."""
        return cls(path, key, models, threads, engine_for(device, ray))

    @property
    def embedder(self) -> Embedder:
        return self._handle.generation().embedder

    @property
    def ledger(self) -> Ledger:
        """What `facebits.index` remembers of the photos that it has read."""
        return StoredLedger(self._handle)

    @property
    def revision(self) -> str:
        """Changes with every write, by any process."""
        store = self._handle.generation().store
        return f"{store.folder.name}-{store.last_transaction()}"

    def add(
        self,
        ids: inputs.Names,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        subjects: inputs.Subjects | None = None,
        metadata: inputs.Metadata | None = None,
        origins: Iterable[Origin | None] | None = None,
        replace: bool = True,
    ) -> Added:
        """Store the faces, all or none, before returning.

        A known id's face is replaced whole, or without `replace`, an `ExistsError` is raised.
        """
        labels = writing.check_labels(ids, subjects, metadata, origins)
        faces = given(images, embeddings, codes, protected)
        return operations.add(self._handle, labels, faces, replace)

    def enrol(
        self,
        ids: inputs.Names,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        subjects: inputs.Subjects | None = None,
        metadata: inputs.Metadata | None = None,
        origins: Iterable[Origin | None] | None = None,
        fpir: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
    ) -> Added:
        """`add`, unless a face would be identified as another subject, stored or in this batch.

        Then nothing is stored, and a `DuplicateError` lists the conflicts.
        """
        demand = inputs.as_demand(fpir, threshold, radius)
        labels = writing.check_labels(ids, subjects, metadata, origins)
        faces = given(images, embeddings, codes, protected)
        return operations.enrol(self._handle, labels, faces, demand)

    def remove(self, ids: inputs.Names) -> int:
        """Take faces out of every answer, and count those that were there. `purge` erases them."""
        packed = texts.pack(inputs.as_names(ids, "ids"))
        with self._handle.writing() as snapshot:
            return writing.remove(snapshot, snapshot.find(packed))

    def search(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        stored: inputs.Names | None = None,
        k: int = 10,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Neighbours:
        """Each probe's k nearest faces by Hamming distance."""
        k = inputs.as_k(k)
        faces = given(images, embeddings, codes, protected, stored)
        snapshot, probes = operations.probes(self._handle, faces, rescore=False)
        searcher = Searcher(snapshot, among, self._handle.threads)
        return searcher.nearest(probes.codes, k, method, probes.rows)

    def range_search(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        stored: inputs.Names | None = None,
        radius: int,
        method: str = "exact",
        among: Filter | None = None,
    ) -> Matches:
        """Each probe's faces at a Hamming distance of `radius` or less."""
        radius = inputs.as_whole(radius, "radius", 0)
        faces = given(images, embeddings, codes, protected, stored)
        snapshot, probes = operations.probes(self._handle, faces, rescore=False)
        searcher = Searcher(snapshot, among, self._handle.threads)
        return searcher.within(probes.codes, radius, method, probes.rows)

    def identify(
        self,
        *,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        stored: inputs.Names | None = None,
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
        k, demand = inputs.as_k(k), inputs.as_demand(fpir, threshold, radius)
        faces = given(images, embeddings, codes, protected, stored)
        return operations.identify(self._handle, faces, demand, k, method, among)

    def identify_group(
        self,
        image: inputs.Photo,
        *,
        fpir: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
        k: int = 5,
        method: str = "auto",
        among: Filter | None = None,
        annotate: bool = False,
    ) -> GroupPhoto:
        """`identify` every face of one photo, and if asked, draw the answer into it."""
        k, demand = inputs.as_k(k), inputs.as_demand(fpir, threshold, radius)
        [photo] = given_photo(image).rows
        return operations.identify_group(self._handle, photo, demand, k, method, among, annotate)

    def verify(
        self,
        subjects: inputs.Names | None = None,
        *,
        ids: inputs.Names | None = None,
        images: inputs.Photos | None = None,
        embeddings: ArrayLike | Embedded | None = None,
        codes: ArrayLike | None = None,
        protected: Protected | None = None,
        fmr: float = 0.001,
        threshold: float | None = None,
        radius: int | None = None,
    ) -> Verification:
        """Whether each probe shows its subject, or its stored face. One claim may serve for all.

        `fmr` is the share of other people who may pass. The rest is as in `identify`.
        """
        demand = inputs.as_demand(fmr, threshold, radius, "fmr")
        faces = given(images, embeddings, codes, protected)
        claimed = claims(subjects, ids, len(faces.rows))
        snapshot, probes = operations.probes(self._handle, faces, demand.rescores)
        return verification.verify(snapshot, probes, claimed, demand, self._handle.threads)

    def cluster(
        self,
        *,
        method: str = "auto",
        looseness: float = 0.0,
        radius: int | None = None,
        min_faces: int = MIN_FACES,
        new_only: bool = False,
        ignore_subjects: bool = False,
        progress: Listener | None = None,
    ) -> Clusters:
        """Group the faces by person, and store the clusters. Subjects, merges and splits hold.

        `looseness` runs from -1 to 1. "dbscan" also takes a Hamming `radius` and `min_faces`.
        `new_only` places just the faces that are in no cluster yet. `ignore_subjects` goes by the
        faces alone, and stores nothing.
        """
        how = as_grouping(method, looseness, radius, min_faces, new_only, ignore_subjects)
        with watching(progress), using(self._handle.engine):
            return running.run(self._handle, how)

    def clusters(self) -> Clusters:
        """The stored clusters. Faces added since the last run are left out."""
        return running.stored(self._handle)

    def name_cluster(self, cluster: int, subject: str | None) -> int:
        """Give its faces, and those that join later, that subject or none, and count them.

        If another cluster has the name already, this one goes into it.
        """
        cluster, [subject] = as_cluster_id(cluster, "cluster"), inputs.as_subjects([subject], 1)
        with self._handle.writing() as snapshot:
            return editing.name(snapshot, cluster, subject)

    def merge_clusters(self, clusters: int | Iterable[int], *, into: int) -> int:
        """Count the faces that move. They stay together, under the name of `into` if it has one."""
        listed, into = as_cluster_ids(clusters, "clusters"), as_cluster_id(into, "into")
        with self._handle.writing() as snapshot:
            return editing.merge(snapshot, listed, into)

    def split_cluster(self, ids: inputs.Names) -> int:
        """Move the faces for good into a new cluster, with no subject, and return its id."""
        listed = inputs.as_names(ids, "ids")
        with self._handle.writing() as snapshot:
            return editing.split(snapshot, listed)

    def duplicates(
        self,
        other: "Gallery | None" = None,
        *,
        kinds: str | Iterable[str] | None = None,
        confidence: float = CONFIDENCE,
        progress: Listener | None = None,
    ) -> list[Duplicate]:
        """Photos and people that are there twice and subjects that are two people, surest first.

        With `other`, the photos and people that are in both galleries. Nothing is changed.
        """
        from facebits_indexer.duplicates.listing import find  # loads SciPy

        if not isinstance(other, Gallery | None):
            raise InputError(f"other must be an open Gallery, not {type(other).__name__}.")
        kinds, least = as_kinds(kinds, other is not None), inputs.as_share(confidence, "confidence")
        with watching(progress), using(self._handle.engine):
            return find(self._handle, None if other is None else other._handle, kinds, least)

    def subjects(self) -> dict[str, int]:
        """How many faces each has, sorted by name. A face with no subject is its own, by its id."""
        return people.count_faces(self._handle.snapshot())

    def rename_subject(self, subject: str, new_name: str) -> int:
        """Count the faces renamed. No other subject may have the name. `purge` erases the old."""
        inputs.check_name(subject, "subject")
        inputs.check_name(new_name, "new_name")
        with self._handle.writing() as snapshot:
            return people.rename(snapshot, subject, new_name)

    def merge_subjects(self, subjects: inputs.Names, *, into: str) -> int:
        """Count the faces that move. All these subjects must exist."""
        inputs.check_name(into, "into")
        listed = inputs.as_names(subjects, "subjects")
        with self._handle.writing() as snapshot:
            return people.merge(snapshot, listed, into)

    def remove_subjects(self, subjects: inputs.Names) -> int:
        """`remove` all their faces."""
        listed = inputs.as_names(subjects, "subjects")
        with self._handle.writing() as snapshot:
            return people.remove(snapshot, listed)

    def ids(self, *, among: Filter | None = None) -> list[str]:
        """In the order stored."""
        snapshot = self._handle.snapshot()
        selection = select(snapshot, among)
        rows = snapshot.live_rows()
        return snapshot.ids_at(rows if selection is None else rows[marked(selection.mask, rows)])

    def faces(self, ids: inputs.Names) -> list[Face]:
        snapshot = self._handle.snapshot()
        return snapshot.faces_at(snapshot.rows_of(inputs.as_names(ids, "ids")))

    def codes(self, ids: inputs.Names) -> Codes:
        snapshot = self._handle.snapshot()
        stored = snapshot.codes_at(snapshot.rows_of(inputs.as_names(ids, "ids")))
        return self._handle.keyring.unprotect(snapshot.generation, stored)

    def protected_codes(self, ids: inputs.Names) -> Codes:
        """The codes as stored, which is under the key where there is one."""
        snapshot = self._handle.snapshot()
        return snapshot.codes_at(snapshot.rows_of(inputs.as_names(ids, "ids")))

    def build_index(
        self, kind: str, *, recall: float = 0.99, progress: Listener | None = None
    ) -> IndexInfo:
        """Build "ivf" or "hnsw", tuned to keep that share of the matches of an exact `identify`.

        Later adds and removals count at once. Build again when the gallery has grown a lot.
        """
        indexes.check_kind(kind)
        recall = inputs.as_share(recall, "recall")
        with watching(progress):
            return operations.build_index(self._handle, kind, recall)

    def drop_index(self, kind: str) -> None:
        indexes.check_kind(kind)
        with self._handle.writing() as snapshot:
            indexes.drop(snapshot.store, kind)

    def purge(self) -> None:
        """Rewrite the gallery, so that no file holds anything of a removed or replaced face."""
        operations.purge(self._handle)

    def rotate_key(self, key: Key | KeyChange | None) -> None:
        """Rewrite the gallery under another key, or none. This handle takes the new key.

        A `KeyChange` does it for a handle that is given neither key.
        """
        operations.rotate_key(self._handle, key if isinstance(key, KeyChange) else as_key(key))

    def backup(self, to: StrPath | BinaryIO, *, progress: Listener | None = None) -> int:
        """Write the gallery as it is now to one file, without its removed faces; count the rest.

        It needs no key, and writers carry on meanwhile. Only an earlier backup is overwritten.
        """
        with watching(progress):
            return backups.back_up(self._handle.snapshot(), inputs.as_destination(to))

    @staticmethod
    def restore(
        backup: StrPath, path: StrPath, *, replace: bool = False, progress: Listener | None = None
    ) -> int:
        """Make a gallery from a backup, and count its faces.

        With `replace`, it takes the place of one that is there, even if that is open or damaged.
        """
        backup, path = inputs.as_path(backup, "backup"), inputs.as_path(path, "path")
        with watching(progress):
            return backups.restore(backup, path, replace)

    def check(self, *, progress: Listener | None = None) -> int:
        """Read every file, and count the faces. A `StorageError` names any damage."""
        with watching(progress):
            return checking.check(self._handle.folder, self._handle.snapshot())

    @staticmethod
    def check_backup(backup: StrPath, *, progress: Listener | None = None) -> int:
        """`check` for a backup's file."""
        with watching(progress):
            return backups.check(inputs.as_path(backup, "backup"))

    def info(self) -> GalleryInfo:
        return operations.describe(self._handle)

    def close(self) -> None:
        """Let go of the files and the memory. Calls under way finish first."""
        self._handle.close()

    def __len__(self) -> int:
        return self._handle.snapshot().faces

    def __contains__(self, id: str) -> bool:
        return bool(self._handle.snapshot().find(texts.pack(inputs.as_names([id], "ids")))[0] >= 0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Gallery {str(self.path)!r}>"


def _as_models(models: StrPath | None) -> Path | None:
    return None if models is None else inputs.as_path(models, "models")


def _as_threads(threads: int | None) -> int:
    return limits.THREADS if threads is None else inputs.as_whole(threads, "threads", 1)
