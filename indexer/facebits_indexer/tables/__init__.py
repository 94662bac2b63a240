"""Tables in CSV, JSON Lines and Parquet files, read a chunk at a time.

Importing this package is quick; pyarrow is loaded when a table is opened.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from facebits_core.errors import InputError, NotFoundError

if TYPE_CHECKING:
    from facebits_indexer.tables.table import Table

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
STAMP = "facebits"  # the column that marks a file as our export


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def open_table(
    path: Path,
    headings: Collection[str] | Callable[[list[str]], bool],
    unheaded: Callable[[list[str]], list[str] | None] | None = None,
) -> "Table":
    """A file of another suffix is read as CSV, and only CSV needs the other arguments.

    Its header is the first row that holds one of the `headings`, or that they accept if they are a
    function. `unheaded` may recognise a row of data before that, by giving names for its columns.
    """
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

        return CsvTable(path, headings, unheaded)


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Explain why the system would not read a file."""
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError(f"{path}: there is no such file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
