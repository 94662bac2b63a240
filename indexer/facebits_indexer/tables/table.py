"""What the formats have in common. Columns are named in lower case, whatever the file's is."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from facebits_core.errors import InputError
from facebits_indexer.tables import readable
from facebits_indexer.tables.chunks import Chunk

INDEX = ""  # the name of a column that has none, such as pandas' index and R's row names


class Row(NamedTuple):
    where: str  # for messages
    cells: tuple[str | None, ...]
    metadata: dict[str, Any] | None  # the other columns
    fault: str | None  # why the row cannot be used


class Table(ABC):
    """A fault of the whole file is raised; a fault of one row goes with that row."""

    unit = "line"  # what a chunk's places count
    length: int  # rows, estimated for a long text file

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path = path
        self.columns = [name.lower() for name in names]
        for name, times in Counter(self.columns).most_common(1):
            if times > 1:
                raise InputError(f"{path} has {times} columns named {name!r}. Rename one.")

    @abstractmethod
    def _pieces(self) -> Iterator[Callable[[], Chunk]]: ...

    def pieces(self) -> Iterator[Callable[[], Chunk]]:
        """For each chunk, the call that parses it, which any thread may make."""
        with explained(self.path):
            yield from map(explained(self.path), self._pieces())

    def has(self, column: str) -> bool:
        return column in self.columns

    def where(self, place: int) -> str:
        return f"{self.path}, {self.unit} {place}"

    def rows(self, *columns: str) -> Iterator[Row]:
        """Those columns as text. A cell that is empty, or whose column is missing, is None."""
        for parse in self.pieces():
            chunk = parse()
            cells = zip(*map(chunk.texts, columns), strict=True)
            metadata = chunk.metadata({*columns, INDEX}) or [None] * len(chunk)
            for row, (place, texts) in enumerate(zip(chunk.places, cells, strict=True)):
                yield Row(self.where(place), texts, metadata[row], chunk.faults.get(row))


@contextmanager
def explained(path: Path) -> Iterator[None]:
    with readable(path):
        try:
            yield
        except (pa.ArrowException, UnicodeDecodeError, OSError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            reason = str(error).partition("\n")[0].rstrip(".")
            raise InputError(f"{path} is damaged, or of another format: {reason}.") from None
