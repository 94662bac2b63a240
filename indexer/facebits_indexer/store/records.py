"""Checksums on LMDB's values. LMDB has none, and a flipped bit would be a wrong name."""

from xxhash import xxh3_64, xxh3_64_digest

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


class Meter:
    """Reports the progress of a pass over records, by their bytes."""

    def __init__(self, stage: str, total: int) -> None:
        self._stage, self._total, self._done, self._due = stage, total, 0, 0

    def advance(self, size: int) -> None:
        self._done += size
        if self._done >= self._due:
            self._due = self._done + _BYTES_A_REPORT
            report(self._stage, min(self._done, self._total), self._total)
