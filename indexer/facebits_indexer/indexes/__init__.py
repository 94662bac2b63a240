"""Approximate indexes: building, saving and loading them, and rebuilding one that is unusable."""

import secrets
from contextlib import suppress
from typing import Any, NamedTuple

from facebits_core.errors import InputError, StateError, StorageError, UnavailableError
from facebits_core.progress import report
from facebits_core.results import IndexInfo
from facebits_indexer.indexes.files import read_index, write_index
from facebits_indexer.indexes.hnsw import Graph
from facebits_indexer.indexes.interface import Index
from facebits_indexer.indexes.ivf import InvertedFile
from facebits_indexer.indexes.ready import Ready
from facebits_indexer.indexes.tuning import tune
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import Store
from facebits_indexer.store.folder import Folder

KINDS: dict[str, type[Index]] = {"ivf": InvertedFile, "hnsw": Graph}


class Entry(NamedTuple):
    """What the store records of an index."""

    file: str
    checksum: str
    rows: int  # of the snapshot that it was built from
    faces: int
    target_recall: float
    measured_recall: float
    effort: int

    def info(self, kind: str) -> IndexInfo:
        return IndexInfo(kind, self.faces, self.target_recall, self.measured_recall, self.effort)


def entries(snapshot: Snapshot) -> dict[str, Entry]:
    return {kind: Entry(**fields) for kind, fields in sorted(snapshot.moment.indexes.items())}


def check_kind(kind: str) -> None:
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"The kind of index must be {' or '.join(KINDS)}, not {kind!r}.")


def build(snapshot: Snapshot, kind: str, recall: float, threads: int) -> Entry | None:
    """Build, tune and record an index; one that holds just these faces already is only tuned.

    None if the gallery was rewritten meanwhile.
    """
    if not snapshot.faces:
        raise StateError(f'Gallery "{snapshot.name}" is empty. Add faces before building an index.')
    entry = entries(snapshot).get(kind)
    unchanged = entry is not None and (entry.rows, entry.faces) == (snapshot.rows, snapshot.faces)
    ready = _read(snapshot, kind, entry) if entry and unchanged else None
    content = None
    if ready is None:
        content = KINDS[kind].build(snapshot, threads)
        ready = Ready(KINDS[kind].load(*content, snapshot.rows), snapshot.store, snapshot.rows)
    report("Tuning the index")
    effort, measured = tune(ready, snapshot, recall, threads)

    folder, store = Folder(snapshot.store.folder.parent), snapshot.store
    with folder.locked():
        if folder.generation() != store.folder:
            return None
        try:
            if content is not None:
                name = f"{kind}-{secrets.token_hex(8)}.faiss"
                checksum = write_index(store.folder / name, *content)
                folder.hand_over(store.folder / name)
            elif entry is not None:
                name, checksum = entry.file, entry.checksum
            entry = Entry(name, checksum, snapshot.rows, snapshot.faces, recall, measured, effort)
            _record(store, kind, entry)
        finally:
            _delete_unrecorded(store)
    return entry


def renew(snapshot: Snapshot, threads: int) -> None:
    """Rebuild the indexes that a rewrite left without files, so that no search has to."""
    for kind in snapshot.moment.indexes if snapshot.faces else ():
        # The rewrite has happened, and must not seem to have failed for want of FAISS or of room.
        with suppress(UnavailableError, StorageError):
            load(snapshot, kind, threads)


def drop(store: Store, kind: str) -> None:
    """Hold the gallery's lock."""
    _record(store, kind, None)
    _delete_unrecorded(store)


def require(snapshot: Snapshot, kind: str) -> None:
    if kind not in snapshot.moment.indexes:
        raise StateError(
            f'Gallery "{snapshot.name}" has no {kind} index. Build one with build_index("{kind}") '
            "or `facebits build-index`."
        )


def load(snapshot: Snapshot, kind: str, threads: int) -> tuple[Ready, int] | None:
    """The index and its effort. None if it had to be rebuilt, which later snapshots will see."""
    entry = Entry(**snapshot.moment.indexes[kind])

    def read() -> Ready | None:
        ready = _read(snapshot, kind, entry)
        if ready is None:
            now = Snapshot(snapshot.generation, snapshot.engine)
            current = Folder(now.store.folder.parent).generation() == now.store.folder
            if current and now.faces and entries(now).get(kind) == entry:  # else a writer took it
                build(now, kind, entry.target_recall, threads)
        return ready

    ready: Ready | None = snapshot.moment.loaded[entry.file].get(None, read)
    return None if ready is None else (ready, entry.effort)


def _read(snapshot: Snapshot, kind: str, entry: Entry) -> Ready | None:
    with Folder(snapshot.store.folder.parent).explained():
        content = read_index(snapshot.store.folder / entry.file, entry.checksum)
    return content and Ready(KINDS[kind].load(*content, entry.rows), snapshot.store, entry.rows)


def _record(store: Store, kind: str, entry: Entry | None) -> None:
    with store.writing() as txn:
        recorded: dict[str, Any] = store.fact(txn, "indexes")
        recorded.pop(kind, None)
        store.put_fact(txn, "indexes", recorded | ({kind: entry._asdict()} if entry else {}))


def _delete_unrecorded(store: Store) -> None:
    with store.reading() as txn:
        recorded = {fields["file"] for fields in store.fact(txn, "indexes").values()}
    for path in store.folder.glob("*.faiss"):
        if path.name not in recorded:
            path.unlink()
