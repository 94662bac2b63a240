"""A backup's file: a store's records in one checksummed stream, free of LMDB's layout.

docs/architecture.md describes it.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

from xxhash import xxh3_64

from facebits_core.backup_files import MAGIC, is_backup
from facebits_core.errors import InputError, NotFoundError, StorageError
from facebits_indexer.store.folder import FORMAT_VERSION
from facebits_indexer.store.records import Meter

Record: TypeAlias = tuple[str, bytes, bytes | memoryview]  # a table's name, a key and a value

_HEAD = struct.Struct(f"<{len(MAGIC)}sQQ")  # then the format, and the count of faces
_SIZES = struct.Struct("<HHI")  # of a record's three parts; all are 0 after the last record


def write(file: BinaryIO, faces: int, records: Iterable[Record], about: int) -> None:
    """`about` is roughly the bytes to come."""
    checksum, progress = xxh3_64(), Meter("Writing the backup", about)

    def put(*parts: bytes | memoryview) -> None:
        for part in parts:
            checksum.update(part)
            file.write(part)
            progress.advance(len(part))

    put(_HEAD.pack(MAGIC, FORMAT_VERSION, faces))
    for table, key, value in records:
        put(_SIZES.pack(len(table), len(key), len(value)) + table.encode() + key, value)
    put(_SIZES.pack(0, 0, 0))
    file.write(checksum.digest())


class Reader:
    """Trust what it reads only once the last record has been taken without an error."""

    def __init__(self, path: Path, stage: str) -> None:
        self._path, self._checksum = path, xxh3_64()
        try:
            if not is_backup(path):
                path.stat()  # for its error, if it has one
                raise InputError(f"{path} is not a facebits backup, or its start is damaged.")
            self._file = path.open("rb")
        except (FileNotFoundError, NotADirectoryError):
            raise NotFoundError(f"{path}: there is no such backup.") from None
        except OSError as error:
            raise self._unreadable(error) from None
        self._left = os.fstat(self._file.fileno()).st_size
        self._progress = Meter(stage, self._left)

    def faces(self) -> int:
        """Call this first."""
        _, version, faces = _HEAD.unpack(self._read(_HEAD.size))
        if version > FORMAT_VERSION:
            raise StorageError(
                f"{self._path} has format {version}, which is newer than the format "
                f"{FORMAT_VERSION} of this facebits. Upgrade facebits."
            )
        return int(faces)

    def records(self) -> Iterator[Record]:
        while any(sizes := _SIZES.unpack(self._read(_SIZES.size))):
            table, key, value = map(self._read, sizes)
            yield table.decode("latin-1"), key, value
        if self._checksum.digest() != self._read(self._checksum.digest_size) or self._left:
            raise self.damage("it fails its checksum")

    def damage(self, what: str) -> StorageError:
        return StorageError(f"{self._path} is damaged: {what}. Use another backup.")

    def close(self) -> None:
        self._file.close()

    def _read(self, size: int) -> bytes:
        try:
            data = self._file.read(size) if size <= self._left else b""
        except OSError as error:
            raise self._unreadable(error) from None
        if len(data) < size:
            raise self.damage("it ends too early")
        self._left -= size
        self._checksum.update(data)
        self._progress.advance(size)
        return data

    def _unreadable(self, error: OSError) -> StorageError:
        return StorageError(f"{self._path} cannot be read: {error.strerror}.")
