"""A .npy or FAISS file has no room for names, so a table beside it may hold them, row for row."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from facebits_core.errors import InputError
from facebits_indexer import tables
from facebits_indexer.exchange.pieces import Piece, Reader


def companions_of(path: Path) -> list[Path]:
    """The names that such a table may have, such as faces.npy.csv."""
    return [path.with_name(path.name + suffix) for suffix in tables.SUFFIXES]


def accompanied(reader: Reader, path: Path) -> Reader:
    found = [each for each in companions_of(path) if each.exists()]
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} both name the rows of {path}. Keep one.")
    return _Accompanied(reader, path, found[0]) if found else reader


class _Accompanied:
    def __init__(self, reader: Reader, path: Path, companion: Path) -> None:
        from facebits_indexer.exchange.table_files import IDS, SUBJECTS, LabelColumns, first_chunk

        self._reader, self._table = reader, tables.open_table(companion, (*IDS, *SUBJECTS))
        own, rows = reader.contents, sum(len(parse()) for parse in self._table.pieces())
        if rows != own.rows:
            raise InputError(
                f"{path} has {own.rows:,} faces, but {companion}, which names them, has {rows:,}."
            )
        self._labels = LabelColumns(self._table, first_chunk(self._table))
        contents = self._labels.describe(own.rows, own.columns, own.holds_codes)
        self.contents = contents._replace(numbered=contents.numbered and own.numbered)

    def pieces(self) -> Iterator[Callable[[], Piece]]:
        """Cut where the table's chunks end."""
        unnamed, first = (finish() for finish in self._reader.pieces()), 0
        values, ids = np.empty((0, self.contents.columns), np.uint8), list[str]()
        for parse in self._table.pieces():
            count = len(chunk := parse())
            while len(values) < count:
                more = next(unnamed)
                values = np.concatenate([values, more.values])
                ids += more.labels.ids or ()
            labels = self._labels.read(chunk)
            labels.ids = labels.ids or ids[:count] or None
            yield partial(Piece, range(first, first + count), values[:count], labels)
            values, ids, first = values[count:], ids[count:], first + count
