"""Append-only columns in LMDB, many rows to a record.

A record a face would make bulk writes and loading ten times slower. A record's key is its end row,
and it never crosses a multiple of the column's window. Small appends merge as a binary counter
carries, so a window has few records and each row is rewritten only a few times.
"""

from collections.abc import Iterator
from typing import Any

import lmdb
import numpy as np
from numpy.typing import DTypeLike, NDArray

from facebits_core.arrays import Bytes, Rows
from facebits_embedder.compiled import kernel
from facebits_indexer import texts
from facebits_indexer.store.records import DamageError, seal, trusted, unseal

WINDOW = 4096  # rows
_KEY_BYTES = 8  # big-endian, so that keys sort as numbers


class _Column:
    """A record holds its count of rows, then a body."""

    def __init__(self, table: Any, window: int) -> None:
        self._table, self._window = table, window

    def _append(self, txn: lmdb.Transaction, first: int, data: Bytes, cuts: Rows | range) -> None:
        """Row `first + i` is data[cuts[i] : cuts[i + 1]]."""
        start, stop = first, first + len(cuts) - 1
        while start < stop:
            end = min(stop, start - start % self._window + self._window)
            self._put(txn, start, end, data[cuts[start - first] : cuts[end - first]])
            start = end

    def _put(self, txn: lmdb.Transaction, start: int, end: int, data: Bytes) -> None:
        while start % self._window and (record := txn.get(_key(start), db=self._table)) is not None:
            count, body = _split(unseal(record, start))
            if count > end - start and end % self._window:
                break
            data = np.concatenate([self._data(count, body), data])
            txn.delete(_key(start), db=self._table)
            start -= count
        count_bytes = (end - start).to_bytes(8, "little")
        txn.put(_key(end), seal(count_bytes, *self._body(data), seed=end), db=self._table)

    def _record(self, cursor: lmdb.Cursor, row: int, check: bool) -> tuple[int, int, memoryview]:
        """The first row, end row and body of the record that holds `row`."""
        if not cursor.set_range(_key(row + 1)):
            raise DamageError("a record is missing")
        key, record = cursor.item()
        end = int.from_bytes(key)
        count, body = _split(unseal(record, end) if check else trusted(record))
        if end - count > row:
            raise DamageError("a record is missing")
        return end - count, end, body

    def _records(
        self, txn: lmdb.Transaction, start: int, stop: int
    ) -> Iterator[tuple[slice, int, memoryview]]:
        """For each record that holds some of these rows: which of its rows, its count and body."""
        cursor = txn.cursor(self._table)
        while start < stop:
            first, end, body = self._record(cursor, start, True)
            yield slice(start - first, min(end, stop) - first), end - first, body
            start = end

    def _data(self, count: int, body: memoryview) -> Bytes:
        return np.frombuffer(body, np.uint8)

    def _body(self, data: Bytes) -> list[memoryview]:
        return [data.data]


class ArrayColumn(_Column):
    """Rows of one size."""

    def __init__(self, table: Any, dtype: DTypeLike, row_shape: tuple[int, ...] = ()) -> None:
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

    def take(self, txn: lmdb.Transaction, rows: Rows, check: bool = True) -> NDArray[Any]:
        """Any rows in any order. Skip the `check` for rows that were read whole before."""
        taken = np.empty((len(rows), *self._row_shape), self._dtype)
        order = rows.argsort()
        rising = rows[order]
        cursor = txn.cursor(self._table)
        done = 0
        while done < len(rows):
            first, end, body = self._record(cursor, int(rising[done]), check)
            here = slice(done, int(rising.searchsorted(end)))
            taken[order[here]] = self._rows(body).take(rising[here] - first, axis=0)
            done = here.stop
        return taken

    def _rows(self, body: memoryview) -> NDArray[Any]:
        return np.frombuffer(body, self._dtype).reshape(-1, *self._row_shape)


class TextColumn(_Column):
    """A string a row. A body is the strings' boundaries as uint32, then the packed strings."""

    def append(self, txn: lmdb.Transaction, first: int, strings: texts.Texts) -> None:
        self._append(txn, first, strings, texts.boundaries(strings))

    def pieces(self, txn: lmdb.Transaction, start: int, stop: int) -> Iterator[texts.Texts]:
        """Views of LMDB's map, good until the transaction ends."""
        for wanted, count, body in self._records(txn, start, stop):
            cuts = np.frombuffer(body, "<u4", count + 1)
            yield self._data(count, body)[cuts[wanted.start] : cuts[wanted.stop]]

    def take(self, txn: lmdb.Transaction, rows: Rows) -> list[str]:
        return texts.unpack(self.take_packed(txn, rows))

    def take_packed(self, txn: lmdb.Transaction, rows: Rows) -> texts.Texts:
        order = rows.argsort()
        cursor = txn.cursor(self._table)
        pieces, done = [], 0
        while done < len(rows):
            first, end, body = self._record(cursor, rows.item(order.item(done)), True)
            piece, done = _take_texts(body, first, end, rows, order, done)
            pieces.append(piece)
        return _unsort(np.concatenate(pieces), order) if pieces else texts.pack([])

    def _data(self, count: int, body: memoryview) -> Bytes:
        return np.frombuffer(body, np.uint8, offset=4 * (count + 1))

    def _body(self, data: Bytes) -> list[memoryview]:
        return [texts.boundaries(data).astype("<u4").data, data.data]


def _key(row: int) -> bytes:
    return row.to_bytes(_KEY_BYTES)


def _split(content: memoryview) -> tuple[int, memoryview]:
    return int.from_bytes(content[:8], "little"), content[8:]


@kernel
def _take_texts(
    body: memoryview, first: int, end: int, rows: Rows, order: Rows, done: int
) -> tuple[texts.Texts, int]:
    """The strings of rows[order[done:]] that this record holds, and how far that got."""
    raw = np.frombuffer(body, np.uint8)
    cuts, strings = raw[: 4 * (end - first + 1)].view(np.uint32), raw[4 * (end - first + 1) :]
    stop, size = done, 0
    while stop < len(rows) and rows[order[stop]] < end:
        row = rows[order[stop]] - first
        size += cuts[row + 1] - np.int64(cuts[row])
        stop += 1
    taken = np.empty(size, np.uint8)
    size = 0
    for position in order[done:stop]:
        row = rows[position] - first
        for byte in strings[cuts[row] : cuts[row + 1]]:
            taken[size] = byte
            size += 1
    return taken, stop


@kernel
def _unsort(strings: texts.Texts, order: Rows) -> texts.Texts:
    """Move the i-th string to place order[i]."""
    starts = np.empty(len(order), np.int64)
    at = 0
    for place in order:
        starts[place] = at
        while strings[at]:
            at += 1
        at += 1
    moved = np.zeros_like(strings)
    at = 0
    for start in starts:
        while strings[start]:
            moved[at] = strings[start]
            at, start = at + 1, start + 1
        at += 1
    return moved
