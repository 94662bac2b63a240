"""Checksums on LMDB's values. LMDB has none, and a flipped bit would be a wrong name."""

from typing import Any

import lmdb
from xxhash import xxh3_64, xxh3_64_digest, xxh3_64_intdigest

from facebits_core.progress import report

_CHECKSUM_BYTES = 8
_BYTES_A_REPORT = 1 << 24


class DamageError(Exception):
    """The store's content is not what was written. `Store` adds which gallery, for the user."""


def seal(*parts: bytes | memoryview, seed: int = 0) -> bytes:
    checksum = xxh3_64(seed=seed)
    for part in parts:
        checksum.update(part)
    return b"".join([*parts, checksum.digest()])


def unseal(record: bytes | memoryview | None, seed: int = 0) -> memoryview:
    if record is None:
        raise DamageError("a record is missing")
    view = memoryview(record)
    if xxh3_64_digest(view[:-_CHECKSUM_BYTES], seed) != view[-_CHECKSUM_BYTES:]:
        raise DamageError("a record fails its checksum")
    return view[:-_CHECKSUM_BYTES]


class Table:
    """An LMDB table. A value's checksum covers its place too, so none can pass for another."""

    def __init__(self, name: str, handle: Any) -> None:
        self._name, self.handle = name.encode(), handle

    def get(self, txn: lmdb.Transaction, key: bytes) -> memoryview:
        return self.unseal(key, txn.get(key, db=self.handle))

    def put(self, txn: lmdb.Transaction, key: bytes, *parts: bytes | memoryview) -> None:
        txn.put(key, seal(*parts, seed=xxh3_64_intdigest(self._name + key)), db=self.handle)

    def unseal(self, key: bytes | memoryview, record: bytes | memoryview | None) -> memoryview:
        return unseal(record, xxh3_64_intdigest(self._name + key))


class Meter:
    """Reports the progress of a pass over records, by their bytes."""

    def __init__(self, stage: str, total: int) -> None:
        self._stage, self._total, self._done, self._due = stage, total, 0, 0

    def advance(self, size: int) -> None:
        self._done += size
        if self._done >= self._due:
            self._due = self._done + _BYTES_A_REPORT
            report(self._stage, min(self._done, self._total), self._total)
