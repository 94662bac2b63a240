"""LMDB's file as seen from outside LMDB: whether it is whole, and as new as it should be.

If the newer of its two meta pages is lost, LMDB goes back a transaction without a word, and a
removed face is there again. So a file beside it names the last transaction that was acknowledged.
That is written after the commit and never synced, so it can be behind but never ahead.
"""

import os
from contextlib import suppress
from pathlib import Path

from facebits_core.files import private
from facebits_indexer.store import pages
from facebits_indexer.store.records import DamageError, seal, unseal

DATA_FILE = "data.mdb"
MAX_READERS = 1024
_ACKNOWLEDGED = "acknowledged"
_READER_BYTES = 64
_LAST_RECORDS = 4096  # of a table; earlier ones are seldom if ever rewritten


class DataFile:
    def __init__(self, folder: Path, new: bool) -> None:
        self._files: list[int] = []
        try:
            self._data = self._open(folder / DATA_FILE, os.O_CREAT if new else 0)
            self._acknowledged = self._open(folder / _ACKNOWLEDGED, os.O_CREAT)
            _allocate_readers(folder / "lock.mdb")
        except OSError:
            self.close()
            raise

    def size(self) -> int:
        return os.lseek(self._data, 0, os.SEEK_END)

    def acknowledged(self) -> int:
        """Quick and unchecked. `head` is sure."""
        return int.from_bytes(os.pread(self._acknowledged, 8, 0), "little")

    def head(self) -> pages.Head:
        acknowledged = 0
        with suppress(DamageError):  # it is new, or a writer is at it
            acknowledged = int.from_bytes(unseal(os.pread(self._acknowledged, 16, 0)), "little")
        head = pages.read_head(self._data)
        if head.transaction < acknowledged:
            raise DamageError("it has lost its latest writes")
        return head

    def check_pages(self, thorough: bool) -> None:
        """Hold a read transaction."""
        head = self.head()
        pages.check_trees(self._data, head, head.pages if thorough else _LAST_RECORDS)

    def require_in_place(self) -> None:
        """What is written to a deleted file would be acknowledged, and then lost."""
        if not os.fstat(self._data).st_nlink:
            raise DamageError(f"{DATA_FILE} was deleted or replaced while it was open")

    def acknowledge(self, transaction: int) -> None:
        with suppress(OSError):  # the write itself is safe, and must not be reported as failed
            os.pwrite(self._acknowledged, seal(transaction.to_bytes(8, "little")), 0)

    def give_back(self, used: int) -> bool:
        """Free what a failed write left past the bytes used, and say if it had filled the disk."""
        room = os.fstatvfs(self._data)
        if self.size() > used:
            os.ftruncate(self._data, used)
        return room.f_bavail * room.f_frsize < 1 << 20

    def close(self) -> None:
        while self._files:
            os.close(self._files.pop())

    def _open(self, path: Path, flags: int) -> int:
        self._files.append(private(path, os.O_RDWR | flags))
        return self._files[-1]


def _allocate_readers(path: Path) -> None:
    """LMDB leaves holes in this file and maps it, and on a full disk a hole kills the process."""
    if hasattr(os, "posix_fallocate"):
        with open(path, "ab", opener=private) as file:
            os.posix_fallocate(file.fileno(), 0, (MAX_READERS + 2) * _READER_BYTES)
