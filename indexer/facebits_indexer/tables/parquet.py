"""Parquet, a few megabytes at a time however large its row groups are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from facebits_indexer.tables.chunks import Chunk, Column
from facebits_indexer.tables.lines import BLOCK_BYTES
from facebits_indexer.tables.table import INDEX, Table

_MAX_ROWS_A_CHUNK = 1 << 16
_PANDAS_INDEX = "__index_level_0__"


class ParquetTable(Table):
    unit = "row"

    def __init__(self, path: Path) -> None:
        with _opened(path) as file:
            schema, facts = file.schema_arrow, file.metadata
        self._names = [INDEX if name == _PANDAS_INDEX else name.strip() for name in schema.names]
        # pandas writes no column for an index that counts evenly, even one that has a name.
        self._ranges = {
            index["name"]: range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and isinstance(index["name"], str)
        }
        super().__init__(path, [*self._names, *self._ranges])
        self.length = facts.num_rows
        size = sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups))
        self._step = max(1, min(_MAX_ROWS_A_CHUNK, BLOCK_BYTES * self.length // max(size, 1)))

    def _pieces(self) -> Iterator[Callable[[], Chunk]]:
        first = 0
        with _opened(self.path) as file:
            for group in range(file.num_row_groups):  # a reader of several holds on to them all
                for batch in file.iter_batches(self._step, [group], use_threads=False):
                    yield partial(self._chunk, batch, first)
                    first += len(batch)

    def _chunk(self, batch: pa.RecordBatch, first: int) -> Chunk:
        end = first + len(batch)
        columns: dict[str, Column] = dict(zip(self._names, map(_plain, batch.columns), strict=True))
        columns |= {name: list(index[first:end]) for name, index in self._ranges.items()}
        return Chunk(range(first, end), columns)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:  # given a name, pyarrow would take s3://… to the network
        yield pq.ParquetFile(
            file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
        )


def _plain(column: "pa.Array[Any]") -> Column:
    column.validate(full=True)  # the reader takes any bytes for UTF-8
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    if isinstance(column, pa.FixedShapeTensorArray):
        return column.storage
    if pa.types.is_map(column.type):
        return [None if pairs is None else dict(pairs) for pairs in column.to_pylist()]
    if isinstance(column, pa.ExtensionArray):  # such as a UUID
        return [None if cell is None else str(cell) for cell in column.to_pylist()]
    if column.type in (pa.large_binary(), pa.binary_view()):
        return column.cast(pa.binary())
    is_text = column.type in (pa.large_string(), pa.string_view())
    return column.cast(pa.string()) if is_text or pa.types.is_temporal(column.type) else column
