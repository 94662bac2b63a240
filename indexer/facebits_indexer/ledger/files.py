"""Telling whether a file is still the one that an entry was made of.

`chosen` says that the user chose the id of its face. A copy elsewhere is then another photo.
"""

import hashlib
import os
import struct

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from facebits_core.errors import InputError
from facebits_core.ledger import Entries
from facebits_core.photo_files import checked_size, reading_photo
from facebits_core.results import Face
from facebits_indexer.ledger.entries import FAILED, KEY, Entry, places
from facebits_indexer.ledger.naming import digest, full_path, photo_key

_STATUS = struct.Struct("<Qqdd")


def stamp_of(key: int, status: os.stat_result | None) -> int:
    """The ctime also shows an edit that put the mtime back."""
    if status is None:
        return 0
    return xxh3_64_intdigest(_STATUS.pack(key, status.st_size, status.st_mtime, status.st_ctime))


def chosen_key(key: int, file: str) -> int:
    """What a stamp is made of under a chosen id, whose key says nothing of the file."""
    return key ^ digest(file)


def content_of(file: str, chosen: bool) -> int:
    """0 if it cannot be read."""
    try:
        checked_size(file)
        with reading_photo(), open(file, "rb", buffering=0) as opened:  # noqa: PTH123
            content = hashlib.file_digest(opened, xxh3_64).hexdigest()
    except InputError:
        return 0
    return digest(f"{content} {file}" if chosen else content)


class Freshness:
    """Of the photos of a gallery's faces, given its ledger."""

    def __init__(self, ledger: Entries) -> None:
        self._ledger, self._keys = ledger, ledger[:, KEY].copy()

    def entry_of(self, face: Face) -> Entry | None:
        if face.origin is None:
            return None
        key = photo_key(face.origin.source, face.origin.path, face.id)
        [row] = places(np.array([key], np.uint64), self._keys)
        return None if row < 0 else Entry(*self._ledger[row].tolist())

    def unchanged(self, face: Face) -> bool | None:
        """Whether its photo has the bytes that it was read from. None: that is not recorded."""
        entry = self.entry_of(face)
        if face.origin is None or entry is None or not entry.content or entry.has(FAILED):
            return None
        file = full_path(face.origin.source, face.origin.path)
        chosen = entry.key != digest(file)
        try:
            status = os.stat(file)  # noqa: PTH116 - twice as fast
        except (OSError, ValueError):
            return False
        if entry.stamp == stamp_of(chosen_key(entry.key, file) if chosen else entry.key, status):
            return True
        return entry.content == content_of(file, chosen)
