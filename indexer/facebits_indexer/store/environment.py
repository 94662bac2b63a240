"""One generation's LMDB environment: a log of faces that only grows."""

import errno
import json
import os
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, TypeAlias

import lmdb
import numpy as np
from numpy.typing import NDArray

from facebits_core import ledger, limits
from facebits_core.arrays import Codes, Rows
from facebits_core.errors import LimitError, StorageError
from facebits_core.keys import KeyLabel
from facebits_indexer import texts
from facebits_indexer.store.columns import WINDOW, ArrayColumn, TextColumn
from facebits_indexer.store.data_file import MAX_READERS, DataFile
from facebits_indexer.store.records import DamageError, Table
from facebits_indexer.store.windows import Windows

NO_SUBJECT = -1
_MAX_ROWS = 2**31 - 1
_NOTES_WINDOW = 256  # rows; metadata can be long, and a record is checked whole to read one row
_TABLES = (
    "facts",
    "codes",
    "ids",
    "subjects",
    "subject_names",
    "metadata",
    "origins",
    "removed",
    "clusters",
    "ledger",
)


Also: TypeAlias = Callable[[lmdb.Transaction], None] | None  # more to write in the same transaction


class Settings(NamedTuple):
    """Fixed for a generation's life."""

    bits: int
    takes_embeddings: bool
    key_fingerprint: str | None = None
    key_salt: str | None = None

    def under(self, key: KeyLabel | None) -> "Settings":
        return Settings(self.bits, self.takes_embeddings, *(astuple(key) if key else ()))


class Counts(NamedTuple):
    """The lengths of the columns. As they only grow, these name one moment of the log."""

    rows: int = 0
    removed: int = 0
    subject_names: int = 0


class Batch(NamedTuple):
    """Faces to append, as they are stored."""

    ids: texts.Texts
    codes: Codes
    subjects: NDArray[np.int32]  # rows of `subject_names`, or NO_SUBJECT
    new_subject_names: list[str]
    metadata: texts.Texts  # JSON, or "" for none
    origins: texts.Texts  # the same


class Store:
    """Use the columns inside `with store.reading() as txn` or `with store.writing() as txn`."""

    def __init__(self, folder: Path, new: tuple[Settings, bytes] | None = None) -> None:
        """Open the environment, or make it from `new`: its settings and its embedder.

        A new one does not sync its commits: `Folder.next_generation` syncs it once, at the end.
        """
        self.folder = folder
        self.inherited = False  # by a fork, after which it must not be used
        self.calls: list[None] = []  # an entry for each thread that is inside LMDB
        self._short: tuple[int, int] | None = None  # a transaction and a size, short but whole
        with Explained(self), ExitStack() as opened:
            self.file = DataFile(folder, new is not None)
            opened.callback(self.file.close)
            if new is None:
                self.file.head()
            self._env = lmdb.open(
                os.fsencode(folder),
                map_size=limits.MAX_GALLERY_BYTES,
                mode=0o700,
                create=False,
                sync=new is None,
                max_dbs=len(_TABLES),
                max_readers=MAX_READERS,
                max_spare_txns=0,  # a forked child would end its parent's spare one
                lib_version=0,
            )
            opened.callback(self._env.close)
            self.page_size: int = self._env.stat()["psize"]
            if new is None:
                self.check_pages()
            self.tables = {
                name: Table(name, self._env.open_db(name.encode(), create=new is not None))
                for name in _TABLES
            }
            self._set_up(self.tables, new)
            self.check_lengths()
            self._opened = opened.pop_all()

    def _set_up(self, tables: dict[str, Table], new: tuple[Settings, bytes] | None) -> None:
        self._facts = tables["facts"]
        if new is not None:
            with self.writing() as txn:
                self.put_fact(txn, "settings", new[0]._asdict())
                self.put_fact(txn, "counts", Counts()._asdict())
                self.put_fact(txn, "indexes", {})
                self.put_fact(txn, "survey", None)
                self.put_fact(txn, "clusters", None)
                self.put_fact(txn, "ledger", 0)
                self._facts.put(txn, b"embedder", new[1])
        with self.reading() as txn:
            self.settings = Settings(**self.fact(txn, "settings"))
        self.codes = ArrayColumn(tables["codes"], np.uint8, (self.settings.bits // 8,))
        self.ids = TextColumn(tables["ids"], WINDOW)
        self.subjects = ArrayColumn(tables["subjects"], "<i4")
        self.subject_names = TextColumn(tables["subject_names"], WINDOW)
        self.metadata = TextColumn(tables["metadata"], _NOTES_WINDOW)
        self.origins = TextColumn(tables["origins"], _NOTES_WINDOW)
        self.removed = ArrayColumn(tables["removed"], "<i8")
        self.clusters = Windows(tables["clusters"], 3)
        self.ledger = ArrayColumn(tables["ledger"], "<u8", (ledger.COLUMNS,))

    def reading(self) -> "_Transaction":
        return _Transaction(self, self._env, False)

    def writing(self) -> "_Transaction":
        """On disk when the block ends, or not at all. Hold the gallery's lock."""
        return _Transaction(self, self._env, True)

    def last_transaction(self) -> int:
        """This also refuses a file that has gone back, or whose lost end would kill a reader."""
        self.calls.append(None)
        try:
            if (size := self.file.size()) < 2 * self.page_size:
                self.check_pages()
            acknowledged, info = self.file.acknowledged(), self._env.info()
            last: int = info["last_txnid"]
            if last < acknowledged:
                self._check_head()
            needed = (info["last_pgno"] + 1) * self.page_size
            if size < needed and self.file.size() < needed and (last, size) != self._short:
                self.check_pages()
                self._short = last, size
            return last
        finally:
            self.calls.pop()

    def check_pages(self, thorough: bool = False) -> None:
        self._check_head()  # a transaction begins by reading it
        with self.reading():
            self.file.check_pages(thorough)

    def _check_head(self) -> None:
        with Explained(self):
            self.file.head()

    def check_lengths(self) -> None:
        """This is how a page shows that is sound but outdated, as in a copy of a file in use."""
        by_row = self.codes, self.ids, self.subjects, self.metadata, self.origins
        with self.reading() as txn:
            counts = Counts(**self.fact(txn, "counts"))
            lengths = dict.fromkeys(by_row, counts.rows)
            lengths |= {self.removed: counts.removed, self.subject_names: counts.subject_names}
            lengths[self.ledger] = self.fact(txn, "ledger")
            if any(column.length(txn) != length for column, length in lengths.items()):
                raise DamageError("its tables are not of one moment")

    def records(self) -> Generator[tuple[str, bytes, memoryview], None, None]:
        """Each table's name, keys and checked values. A value is good until the next is taken."""
        with self.reading() as txn:
            for name, table in self.tables.items():
                for key, value in txn.cursor(table.handle):
                    table.unseal(key, value)
                    yield name, bytes(key), memoryview(value)

    def recover(self) -> None:
        """Show readers what a writer had committed when it was killed. Hold the gallery's lock.

        LMDB would do that only in the next write, which has by then been planned without it.
        """
        last = self.last_transaction()
        with self.reading() as txn:
            self.file.require_in_place()
            hidden = txn.id() < last
        if hidden:
            with self.writing():
                pass
        self.check_lengths()

    def fact(self, txn: lmdb.Transaction, name: str) -> Any:
        return json.loads(bytes(self._facts.get(txn, name.encode())))

    def put_fact(self, txn: lmdb.Transaction, name: str, value: object) -> None:
        self._facts.put(txn, name.encode(), json.dumps(value).encode())

    def embedder_bytes(self) -> bytes:
        self.last_transaction()  # unlike the columns, this is read without a snapshot
        with self.reading() as txn:
            return bytes(self._facts.get(txn, b"embedder"))

    def append(
        self,
        batch: Batch | None,
        removed: Rows,
        also: Also = None,
    ) -> None:
        """Add the faces, mark the rows as removed and do `also`, all or nothing."""
        with self.writing() as txn:
            if also is not None:
                also(txn)
            rows, removals, names = Counts(**self.fact(txn, "counts"))
            self.removed.append(txn, removals, removed)
            if batch is not None:
                if rows + len(batch.codes) > _MAX_ROWS:
                    raise LimitError(f"A gallery holds at most {_MAX_ROWS:,} faces.")
                self.codes.append(txn, rows, batch.codes)
                self.ids.append(txn, rows, batch.ids)
                self.subjects.append(txn, rows, batch.subjects)
                self.subject_names.append(txn, names, texts.pack(batch.new_subject_names))
                self.metadata.append(txn, rows, batch.metadata)
                self.origins.append(txn, rows, batch.origins)
                rows, names = rows + len(batch.codes), names + len(batch.new_subject_names)
            self.put_fact(txn, "counts", Counts(rows, removals + len(removed), names)._asdict())

    def close(self) -> None:
        self._opened.close()


class Explained:
    """Turns what LMDB and the checksums raise into errors for the user."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __enter__(self) -> object:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if error is None:
            return
        gallery = self._store.folder.parent
        if isinstance(error, lmdb.MapFullError):
            raise LimitError(
                f"{gallery} has reached the limit of {limits.MAX_GALLERY_BYTES:,} bytes "
                "(FACEBITS_MAX_GALLERY_BYTES). Purge it, or raise the limit."
            ) from error
        if isinstance(error, _DAMAGE):
            raise StorageError(f"{gallery} is damaged: {error}. Restore a backup.") from error
        if isinstance(error, OSError):
            raise StorageError(f"{gallery} cannot be read or written: {error.strerror}.") from error
        if isinstance(error, lmdb.Error):
            raise StorageError(f"{gallery} cannot be read or written: {error}.") from error


_DAMAGE = (
    DamageError,
    lmdb.CorruptedError,
    lmdb.InvalidError,
    lmdb.NotFoundError,
    lmdb.PageNotFoundError,
)


class _Transaction(Explained):
    def __init__(self, store: Store, env: lmdb.Environment, write: bool) -> None:
        self._store, self._env, self._write = store, env, write

    def __enter__(self) -> lmdb.Transaction:
        self._store.calls.append(None)
        try:
            if self._write:
                self._env.reader_check()  # a killed reader would make the file grow for ever
            self._txn = self._env.begin(write=self._write, buffers=True)
        except lmdb.Error as error:
            self._store.calls.pop()
            super().__exit__(None, error, None)
        return self._txn

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        try:
            if error is None and self._write:
                self._txn.commit()
                self._store.file.acknowledge(self._env.info()["last_txnid"])
        except lmdb.Error as failure:
            error = failure
        finally:
            self._txn.abort()
            self._store.calls.pop()
        if self._write and isinstance(error, lmdb.Error) and not isinstance(error, _DAMAGE):
            used = (self._env.info()["last_pgno"] + 1) * self._env.stat()["psize"]
            if self._store.file.give_back(used):  # LMDB calls a short write an input/output error
                error = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        super().__exit__(None, error, None)
