"""FAISS's binary indexes.

Bytes are copied as they are, in both directions. FAISS numbers the bits of a byte from the lowest
and NumPy from the highest, but no Hamming distance depends on that.
"""

import re
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from facebits_core.arrays import Codes, Rows
from facebits_core.errors import InputError
from facebits_indexer.exchange.pieces import Contents, Labels, Piece, spans
from facebits_indexer.indexes.library import load_faiss
from facebits_indexer.tables import readable

SUFFIXES = (".faiss", ".index")
_FLAT, _MAPPED = b"IBxF", b"IBM2"
_HEADER = struct.Struct("<4siiq?i")  # kind, bits, bytes a code, codes, is trained, metric
_LENGTH = struct.Struct("<Q")  # of a vector that follows
_LABEL = re.compile("0|[1-9][0-9]{0,17}")
_METRIC_L2 = 1  # what FAISS records for the Hamming distance


class FaissReader:
    """A flat index streams. FAISS loads any other kind, whole."""

    def __init__(self, path: Path) -> None:
        self._path, self._codes, self._labels = path, None, None
        with readable(path), path.open("rb") as file:
            start, size = file.read(_HEADER.size).ljust(_HEADER.size), path.stat().st_size
            kind, bits, columns, rows, _, _ = _HEADER.unpack(start)
            if not kind.startswith(b"IB"):
                raise InputError(
                    f"{path} is no binary FAISS index. If it is one of floats, save "
                    "index.reconstruct_n() with np.save, and index that."
                )
            if kind != _FLAT:
                self._codes, self._labels = _load(path, file)
                rows, columns = self._codes.shape
            elif (
                not 0 < bits == 8 * columns or size != _HEADER.size + _LENGTH.size + rows * columns
            ):
                raise InputError(f"{path} is damaged, or cut short.")
        if not rows:
            raise InputError(f"{path} holds no codes.")
        self.contents = Contents(rows, columns, True, numbered=self._labels is None)

    def pieces(self) -> Iterator[Callable[[], Piece]]:
        rows, columns = self.contents.rows, self.contents.columns
        with readable(self._path), self._path.open("rb") as file:
            file.seek(_HEADER.size + _LENGTH.size)
            for span in spans(rows, columns):
                if self._codes is None:
                    codes = np.fromfile(file, np.uint8, len(span) * columns).reshape(-1, columns)
                else:
                    codes = self._codes[span.start : span.stop]
                yield partial(self._piece, span, codes)

    def _piece(self, span: range, codes: Codes) -> Piece:
        if self._labels is None:
            return Piece(span, codes, Labels())
        labels = self._labels[span.start : span.stop].tolist()
        return Piece(span, codes, Labels(list(map(str, labels))))


def as_labels(ids: list[str]) -> Rows | None:
    """None unless each id is a number that FAISS would give back spelled the same."""
    return np.array(ids, np.int64) if all(map(_LABEL.fullmatch, ids)) else None


def write_start(file: BinaryIO, rows: int, columns: int, mapped: bool) -> None:
    """Of an IndexBinaryFlat, in an IndexBinaryIDMap2 if `mapped`. The codes are to follow.

    FAISS itself would write only an index that is all in memory.
    """
    for kind in [_MAPPED] * mapped + [_FLAT]:
        file.write(_HEADER.pack(kind, 8 * columns, columns, rows, True, _METRIC_L2))
    file.write(_LENGTH.pack(rows * columns))


def write_labels(file: BinaryIO, labels: Rows) -> None:
    """After the codes of a `mapped` index."""
    file.write(_LENGTH.pack(len(labels)))
    file.write(labels.astype("<i8", copy=False).data)


def _load(path: Path, file: BinaryIO) -> tuple[Codes, Rows | None]:
    """The codes, and their labels unless these are only their positions."""
    faiss = load_faiss()
    file.seek(0)
    try:
        outer = index = faiss.read_index_binary(faiss.PyCallbackIOReader(file.read))
    except (RuntimeError, MemoryError):
        raise InputError(f"{path} is damaged, or of a kind that FAISS cannot read.") from None
    labels = None
    if isinstance(outer, faiss.IndexBinaryIDMap):
        labels, index = faiss.vector_to_array(outer.id_map), faiss.downcast_IndexBinary(outer.index)
    if isinstance(index, faiss.IndexBinaryHNSW | faiss.IndexBinaryMultiHash):
        index = faiss.downcast_IndexBinary(index.storage)
    if isinstance(index, faiss.IndexBinaryFlat):
        return index.reconstruct_n(0, index.ntotal), labels
    if not isinstance(index, faiss.IndexBinaryIVF):
        raise InputError(
            f"{path} is an {type(index).__name__}, which does not give its codes back. Flat, IVF, "
            "HNSW and MultiHash indexes do."
        )
    codes, own = _unlist(faiss, index)
    if np.array_equal(own, np.arange(len(own))):
        return codes, labels
    if labels is not None:
        raise InputError(
            f"{path} is an IVF index under an id map, with codes removed. FAISS then gives codes "
            "the wrong ids. Build it again with the IVF's own add_with_ids."
        )
    return codes, own


def _unlist(faiss: Any, ivf: Any) -> tuple[Codes, Rows]:
    """An IVF index's codes and labels, in the order of the labels."""
    lists = ivf.invlists
    sizes = {number: size for number in range(ivf.nlist) if (size := lists.list_size(number))}
    listed = [faiss.rev_swig_ptr(lists.get_ids(number), size) for number, size in sizes.items()]
    labels = np.concatenate([np.zeros(0, np.int64), *listed])
    order = labels.argsort(kind="stable")
    codes, places, start = np.empty((len(order), ivf.code_size), np.uint8), order.argsort(), 0
    for number, size in sizes.items():
        found = faiss.rev_swig_ptr(lists.get_codes(number), size * ivf.code_size)
        codes[places[start : start + size]] = found.reshape(size, -1)
        start += size
    return codes, labels[order]
