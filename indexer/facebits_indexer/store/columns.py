"""Append-only columns in LMDB, many rows to a record.

A record a face would make bulk writes and loading ten times slower. A record's key is its end row,
and it never crosses a multiple of the column's window. Small appends merge as a binary counter
carries, so a window has few records and each row is rewritten only a few times.
"""

import math
from collections.abc import Iterator
from typing import Any

import lmdb
import numpy as np
from numpy.typing import DTypeLike, NDArray

from facebits_core import hosting
from facebits_core.arrays import Bytes, Rows
from facebits_indexer import texts
from facebits_indexer.store import gathering
from facebits_indexer.store.records import DamageError, Table

WINDOW = 4096  # rows
_OWN_PAGES = 1 << 14  # bytes; a value this long has pages of its own, whatever their size
_BLANKS: dict[int, bytes] = {}  # bodies of empty strings, by their count
_KEY_BYTES = 8  # big-endian, so that keys sort as numbers


class _Column:
    """A record holds its count of rows, then a body. Read only in read-only transactions."""

    def __init__(self, table: Table, window: int) -> None:
        self._table, self._window = table, window
        self._known = np.zeros((0, 3), np.int64)  # by window, for `gathering.known_homes`
        self._marks: dict[int, NDArray[np.uint16]] = {}
        self._read_once: set[int] = set()

    def length(self, txn: lmdb.Transaction) -> int:
        cursor = txn.cursor(self._table.handle)
        return int.from_bytes(cursor.key()) if cursor.last() else 0

    def _append(self, txn: lmdb.Transaction, first: int, data: Bytes, cuts: Rows | range) -> None:
        """Row `first + i` is data[cuts[i] : cuts[i + 1]]."""
        start, stop = first, first + len(cuts) - 1
        while start < stop:
            end = min(stop, start - start % self._window + self._window)
            self._put(txn, start, end, data[cuts[start - first] : cuts[end - first]])
            start = end

    def _put(self, txn: lmdb.Transaction, start: int, end: int, data: Bytes) -> None:
        while start % self._window:
            count, body = _split(self._table.get(txn, _key(start)))
            if count > end - start and end % self._window:
                break
            data = np.concatenate([self._data(count, body), data])
            txn.delete(_key(start), db=self._table.handle)
            start -= count
        count_bytes = (end - start).to_bytes(8, "little")
        self._table.put(txn, _key(end), count_bytes, *self._body(data, end - start))

    def _record(self, cursor: lmdb.Cursor, row: int) -> tuple[int, int, memoryview]:
        """The first row, end row and body of the record that holds `row`."""
        if not cursor.set_range(_key(row + 1)):
            raise DamageError("a record is missing")
        key, record = cursor.item()
        end = int.from_bytes(key)
        count, body = _split(self._table.unseal(key, record))
        if not end - count <= row < end:
            raise DamageError("a record is missing")
        return end - count, end, body

    def _take(self, txn: lmdb.Transaction, rows: Rows, size: int) -> Bytes:
        """Rows of `size` bytes, or of text if that is 0."""
        homes, unknown = gathering.known_homes(self._known, self._window, rows)
        if len(unknown):
            cursor, done = txn.cursor(self._table.handle), 0
            unknown = unknown[rows[unknown].argsort()]
            while done < len(unknown):
                first, end, body = self._record(cursor, rows.item(unknown.item(done)))
                span = gathering.address_of(body), len(body)
                done = gathering.settle(homes, rows, unknown, done, span, first, end)
                if end - first == self._window and len(body) >= _OWN_PAGES:
                    self._remember(first // self._window, span, size)
        taken, intact = gathering.gather(homes, size)
        if not intact:
            raise DamageError("a record has changed since it was checked")
        return taken

    def _remember(self, window: int, body: tuple[int, int], size: int) -> None:
        """A full record is never rewritten, LMDB never moves pages that a value has to itself, and
        the map is never resized: the address holds for good."""
        if window not in self._read_once:  # a single pass over the column would gain nothing
            self._read_once.add(window)
            return
        homes, places = np.empty((self._window, 5), np.int64), np.arange(self._window)
        gathering.settle(homes, places, places, 0, body, 0, self._window)
        gathering.gather(homes, size)
        marks = self._marks.setdefault(window, homes[:, gathering.MARK].astype(np.uint16))
        known = self._known
        if window >= len(known):
            known = self._known = np.pad(known, ((0, window + 1), (0, 0)))
        known[window] = *body, gathering.address_of(marks)

    def _records(
        self, txn: lmdb.Transaction, start: int, stop: int
    ) -> Iterator[tuple[slice, int, memoryview]]:
        """For each record that holds some of these rows: which of its rows, its count and body."""
        cursor = txn.cursor(self._table.handle)
        while start < stop:
            first, end, body = self._record(cursor, start)
            yield slice(start - first, min(end, stop) - first), end - first, body
            start = end

    def _data(self, count: int, body: memoryview) -> Bytes:
        return np.frombuffer(body, np.uint8)

    def _body(self, data: Bytes, count: int) -> list[memoryview]:
        return [data.data]


class ArrayColumn(_Column):
    """Rows of one size."""

    def __init__(self, table: Table, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
        super().__init__(table, WINDOW)
        self._dtype, self._row_shape = np.dtype(dtype), row_shape

    def append(self, txn: lmdb.Transaction, first: int, rows: NDArray[Any]) -> None:
        if len(rows):
            data = np.ascontiguousarray(rows, self._dtype).reshape(-1).view(np.uint8)
            self._append(txn, first, data, range(0, len(data) + 1, len(data) // len(rows)))

    def pieces(self, txn: lmdb.Transaction, start: int, stop: int) -> Iterator[NDArray[Any]]:
        """Views of LMDB's map, good until the transaction ends."""
        for wanted, _, body in self._records(txn, start, stop):
            yield self._rows(body)[wanted]

    def read(self, txn: lmdb.Transaction, start: int, stop: int) -> NDArray[Any]:
        nothing = np.empty((0, *self._row_shape), self._dtype)
        return np.concatenate([nothing, *self.pieces(txn, start, stop)])

    def take(self, txn: lmdb.Transaction, rows: Rows) -> NDArray[Any]:
        """Any rows in any order."""
        size = self._dtype.itemsize * math.prod(self._row_shape)
        return self._rows(self._take(txn, rows, size).data)

    def _rows(self, body: memoryview) -> NDArray[Any]:
        return np.frombuffer(body, self._dtype).reshape(-1, *self._row_shape)


class TextColumn(_Column):
    """A string a row. A body is the strings' boundaries as uint32, then the packed strings.

    Where all are empty, so is the body.
    """

    def append(self, txn: lmdb.Transaction, first: int, strings: texts.Texts) -> None:
        cuts = texts.boundaries(strings) if strings.any() else range(len(strings) + 1)
        self._append(txn, first, strings, cuts)

    def pieces(self, txn: lmdb.Transaction, start: int, stop: int) -> Iterator[texts.Texts]:
        """Views of LMDB's map, good until the transaction ends."""
        for wanted, count, body in self._records(txn, start, stop):
            cuts = np.frombuffer(body, "<u4", count + 1)
            yield self._data(count, body)[cuts[wanted.start] : cuts[wanted.stop]]

    def take(self, txn: lmdb.Transaction, rows: Rows) -> list[str]:
        packed = self.take_packed(txn, rows)
        hosting.claim(3 * len(packed))  # packed, decoded, and split
        return texts.unpack(packed)

    def take_packed(self, txn: lmdb.Transaction, rows: Rows) -> texts.Texts:
        return self._take(txn, rows, 0)

    def _data(self, count: int, body: memoryview) -> Bytes:
        return np.frombuffer(body, np.uint8, offset=4 * (count + 1))

    def _body(self, data: Bytes, count: int) -> list[memoryview]:
        if len(data) == count:  # all are empty, as metadata often is
            return []
        return [texts.boundaries(data).astype("<u4").data, data.data]


def _key(row: int) -> bytes:
    return row.to_bytes(_KEY_BYTES)


def _split(content: memoryview) -> tuple[int, memoryview]:
    count = int.from_bytes(content[:8], "little")
    return count, content[8:] or _blank_texts(count)


def _blank_texts(count: int) -> memoryview:
    """It is kept, since rows are gathered by address."""
    if count not in _BLANKS:
        _BLANKS.setdefault(count, np.arange(count + 1, dtype="<u4").tobytes() + bytes(count))
    return memoryview(_BLANKS[count])
