"""What makes a write safe to repeat: a record, by its `request_id`, of how it was answered.

A receipt is opened, on disk, before the write, and given the answer after it. One that is still
open when its write is repeated was left by a server that died. The write is then made only if the
gallery is as it was, which proves that the first try changed nothing.

A receipt holds hashes, counts and times: no name, and nothing that a purge would have to erase.
"""

import fcntl
import hashlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from facebits_core import limits, progress
from facebits_core.errors import FacebitsError, InputError, StorageError
from facebits_core.files import private
from facebits_proto.statuses import InDoubtError
from facebits_server.admission import GoneError

_MAX_ID_BYTES = 128
_SWEPT_AT_ONCE = 64  # expired receipts, with each new one
_SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS receipts (
    key BLOB NOT NULL UNIQUE, content BLOB NOT NULL, made REAL NOT NULL, before TEXT, answer BLOB
);
"""


class Write(NamedTuple):
    key: bytes  # of who asks, and the request's id
    content: bytes  # of what is asked

    @classmethod
    def of(cls, tenant: str, request_id: str, method: str, request: bytes) -> Self:
        """`request` holds the id, so its hash cannot be matched with guessed names."""
        if len(request_id.encode()) > _MAX_ID_BYTES:
            raise InputError(f"A request_id has at most {_MAX_ID_BYTES} bytes.")
        content = hashlib.sha256(f"{method} ".encode())
        content.update(request)
        key = hashlib.sha256(f"{tenant} {request_id}".encode())
        return cls(key.digest()[:16], content.digest()[:16])


class Receipts:
    """Servers that share a root share its receipts."""

    def __init__(self, root: Path) -> None:
        self._file = root / ".receipts.sqlite"
        self._lock = threading.Lock()
        self._opened: tuple[sqlite3.Connection, int] | None = None  # with a file to lock bytes of
        self._under_way: set[int] = set()

    def answer_to(self, write: Write) -> bytes | None:
        return self._find(write)[1]

    def once(self, write: Write, state: Callable[[], str], make: Callable[[], bytes]) -> bytes:
        """The answer of `make`, now or the first time. `state` changes whenever a write is made."""
        with self._alone(write):
            before, answer = self._find(write)
            if answer is not None:
                return answer
            if before is None:
                self._begin(write, state())
            elif before != state():
                raise InDoubtError(
                    "The server failed during an earlier try of this write, and the gallery has "
                    "changed since. The write was made whole or not at all: look, and if need be "
                    "make it again as a new one."
                )
            try:
                answer = make()
            except (FacebitsError, GoneError) as error:
                if not isinstance(error, StorageError):  # refused or cancelled: nothing changed
                    self._run("DELETE FROM receipts WHERE key = ?", write.key)
                raise
            with suppress(StorageError):  # the write is made; only a repeat would be in doubt
                closing = "UPDATE receipts SET answer = ?, before = NULL WHERE key = ?"
                self._run(closing, answer, write.key)
            return answer

    def close(self) -> None:
        with self._lock:
            if self._opened is not None:
                self._opened[0].close()
                os.close(self._opened[1])
            self._opened = None

    def _find(self, write: Write) -> tuple[str | None, bytes | None]:
        """The state before an open receipt's write, or else the answer."""
        query = "SELECT content, before, answer FROM receipts WHERE key = ?"
        for content, before, answer in self._run(query, write.key):
            if content != write.content:
                raise InputError("That request_id was used for another write. Give each its own.")
            return before, answer
        return None, None

    def _begin(self, write: Write, state: str) -> None:
        now = time.time()
        with self._using() as (database, _):
            # Only this must outlast a power cut: a lost answer leaves a doubt, and no wrong count.
            database.execute("PRAGMA synchronous = FULL")
            with database:
                database.execute("BEGIN IMMEDIATE")
                database.execute(
                    "DELETE FROM receipts WHERE made < ? AND rowid IN "
                    "(SELECT rowid FROM receipts ORDER BY rowid LIMIT ?)",
                    (now - limits.RECEIPT_SECONDS, _SWEPT_AT_ONCE),
                )
                database.execute(
                    "INSERT INTO receipts VALUES (?, ?, ?, ?, NULL)", (*write, now, state)
                )
            database.execute("PRAGMA synchronous = NORMAL")

    def _run(self, statement: str, *values: bytes) -> list[tuple[bytes, str | None, bytes | None]]:
        with self._using() as (database, _):
            return database.execute(statement, values).fetchall()

    @contextmanager
    def _alone(self, write: Write) -> Iterator[None]:
        """Wait for any other try of this write, in this process or another."""
        byte = int.from_bytes(write.key[:7])
        while not self._claim(byte):
            progress.check()
            time.sleep(0.01)
        try:
            yield
        finally:
            with self._using() as (_, locks):
                self._under_way.remove(byte)
                fcntl.lockf(locks, fcntl.LOCK_UN, 1, byte)

    def _claim(self, byte: int) -> bool:
        with self._using() as (_, locks):
            if byte in self._under_way:  # such locks do not tell a process's threads apart
                return False
            try:
                fcntl.lockf(locks, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
            except (BlockingIOError, PermissionError):
                return False
            self._under_way.add(byte)
            return True

    @contextmanager
    def _using(self) -> Iterator[tuple[sqlite3.Connection, int]]:
        """Opened by the first write, so that a root that is only read need not be writable."""
        try:
            with self._lock:
                self._opened = self._opened or self._open()
                yield self._opened
        except (sqlite3.Error, OSError) as error:
            raise StorageError(f"{self._file} cannot be read or written: {error}.") from None

    def _open(self) -> tuple[sqlite3.Connection, int]:
        if not self._file.exists():
            self._file.touch(0o600)
        database = sqlite3.connect(self._file, isolation_level=None, check_same_thread=False)
        database.executescript(_SCHEMA)
        return database, private(self._file.with_suffix(".lock"), os.O_RDWR | os.O_CREAT)
