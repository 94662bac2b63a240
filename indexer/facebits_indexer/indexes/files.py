"""An index's file: what FAISS writes, then NumPy arrays. Its checksum is kept in the store.

FAISS loads a damaged file without a word, and crashes if a file changes under it. So a file is
checked first, is read whole, and is never written again.
"""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64

from facebits_core.arrays import Rows
from facebits_core.files import private
from facebits_indexer.indexes.library import load_faiss


def write_index(path: Path, built: Any, arrays: list[Rows]) -> str:
    """Return the file's checksum."""
    faiss = load_faiss()
    with open(path, "x+b", opener=private) as file:
        faiss.write_index_binary(built, faiss.PyCallbackIOWriter(file.write))
        for array in arrays:
            np.save(file, array)
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        return _checksum(file)


def read_index(path: Path, checksum: str) -> tuple[Any, list[Rows]] | None:
    """None if the file is missing or is not the one that was written."""
    faiss = load_faiss()
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return None
    with file:
        if _checksum(file) != checksum:
            return None
        file.seek(0)
        built, arrays = faiss.read_index_binary(faiss.PyCallbackIOReader(file.read)), []
        while file.peek(1):
            arrays.append(np.load(file))
        return built, arrays


def is_damaged(path: Path, checksum: str) -> bool:
    """A missing file is not: a purge leaves none, and it is built when it is needed."""
    try:
        with path.open("rb") as file:
            return _checksum(file) != checksum
    except FileNotFoundError:
        return False


def _checksum(file: Any) -> str:
    return hashlib.file_digest(file, xxh3_64).hexdigest()
