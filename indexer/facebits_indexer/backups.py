"""Backing a gallery up while it is in use, and restoring it."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from facebits_core import limits
from facebits_core.backup_files import replacing_backup
from facebits_core.errors import ExistsError, InputError, StorageError
from facebits_indexer import indexes
from facebits_indexer.handle import Handle
from facebits_indexer.rewriting import copy_live
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store import backup_file
from facebits_indexer.store.environment import Settings, Store
from facebits_indexer.store.folder import Folder

_BYTES_A_TRANSACTION = 1 << 25  # LMDB holds a transaction's pages in memory


def back_up(snapshot: Snapshot, to: Path | BinaryIO) -> int:
    """It takes no lock, and holds no transaction on the gallery for long."""
    if not isinstance(to, Path):
        return _write(snapshot, to, Path(tempfile.gettempdir()))
    if snapshot.store.folder.parent.resolve() in to.resolve().parents:
        raise InputError(f"{to} is inside the gallery, where no purge would reach. Name another.")
    with replacing_backup(to) as file:
        return _write(snapshot, file, to.parent)


def check(path: Path) -> int:
    with closing(backup_file.Reader(path, "Checking the backup")) as reader:
        faces = reader.faces()
        for _ in reader.records():
            pass
    return faces


def restore(backup: Path, path: Path, replace: bool) -> int:
    folder = Folder(path)
    if folder.holds_gallery() and not replace:
        raise ExistsError(
            f"{folder.path} is a gallery already. Choose another path, or ask to replace it."
        )
    check(backup)  # before anything is touched, and before writers have to wait
    with (
        closing(backup_file.Reader(backup, "Restoring")) as reader,
        folder.taken_over() if replace else folder.claimed(),
        folder.next_generation() as generation,
    ):
        faces = reader.faces()
        stand_ins = Settings(0, False), b""  # the records have the real ones
        with closing(Store(generation, stand_ins)) as store:
            _put_all(store, reader)
            store.check_lengths()
    indexes.renew(Handle(path, None, None, limits.THREADS).snapshot(), limits.THREADS)
    return faces


def _write(snapshot: Snapshot, file: BinaryIO, room: Path) -> int:
    with _scratch(snapshot, room) as copy:
        copy_live(snapshot, copy)
        with closing(copy.records()) as records:
            backup_file.write(file, snapshot.faces, records, copy.file.size())
    return snapshot.faces


@contextmanager
def _scratch(snapshot: Snapshot, room: Path) -> Iterator[Store]:
    """An empty store whose files are unlinked, so that even a kill gives their room back."""
    new = snapshot.store.settings, snapshot.store.embedder_bytes()
    try:
        folder = Path(tempfile.mkdtemp(prefix=".facebits-", dir=room))
    except OSError as error:
        raise StorageError(f"{room}: cannot be written: {error.strerror}.") from None
    try:
        store = Store(folder, new)
    finally:
        shutil.rmtree(folder)
    with closing(store):
        yield store


def _put_all(store: Store, reader: backup_file.Reader) -> None:
    records, size = reader.records(), _BYTES_A_TRANSACTION
    while size >= _BYTES_A_TRANSACTION:
        with store.writing() as txn:
            size = 0
            for table, key, value in records:
                if table not in store.tables:
                    raise reader.damage(f"it has an unknown table, {table!r}")
                txn.put(key, value, db=store.tables[table].handle)
                if (size := size + len(value)) >= _BYTES_A_TRANSACTION:
                    break
