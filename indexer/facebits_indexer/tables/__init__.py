"""Tables in CSV, JSON Lines and Parquet files, read a chunk at a time.

Importing this package is quick; pyarrow is loaded when a table is opened.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from facebits_core.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from facebits_indexer.tables.table import Table

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
DELIMITERS = "\t;,"  # a spreadsheet's depends on its language
STAMP = "facebits"  # the column that marks a file as our export


class Header(NamedTuple):
    """How to tell a CSV file's header from a title above it."""

    accepts: Callable[[list[str]], bool]  # a row's cells, in lower case
    wanted: str  # the columns, for messages
    unheaded: Callable[[list[str]], list[str] | None] | None = None  # names for a row of data

    @classmethod
    def of(cls, headings: Collection[str]) -> Self:
        return cls(lambda row: not set(headings).isdisjoint(row), " or ".join(headings))


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def open_table(path: Path, headings: Collection[str] | Header) -> "Table":
    """A file of another suffix is read as CSV, whose header is its first row with a heading."""
    from facebits_indexer.tables.table import explained

    suffix = path.suffix.lower()
    with explained(path):
        if suffix == ".parquet":
            from facebits_indexer.tables.parquet import ParquetTable

            return ParquetTable(path)
        if suffix in (".jsonl", ".ndjson"):
            from facebits_indexer.tables.json_lines import JsonTable

            return JsonTable(path)
        from facebits_indexer.tables.delimited import CsvTable

        return CsvTable(path, headings if isinstance(headings, Header) else Header.of(headings))


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Explain why the system would not read a file."""
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError(f"{path}: there is no such file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
