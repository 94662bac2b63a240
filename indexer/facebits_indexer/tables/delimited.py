"""CSV, with commas, semicolons or tabs. Every cell is text.

pyarrow parses a block in which each line is a whole row. Any other goes to Python's `csv`, which is
slower, but says on which line a fault is and does not let an open quote swallow the rows after it.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from facebits_core.errors import InputError
from facebits_indexer.tables import DELIMITERS, STAMP, Header
from facebits_indexer.tables.chunks import Chunk, Column
from facebits_indexer.tables.lines import Block, blocks, estimate_rows
from facebits_indexer.tables.table import INDEX, Table

_NOT_UTF8 = 'not UTF-8 text. Save the file as "CSV UTF-8".'
_MAX_TITLE_LINES = 100
_UNDECODED = re.compile("[\udc80-\udcff]")


class CsvTable(Table):
    def __init__(self, path: Path, header: Header) -> None:
        start = next(blocks(path, b'"'), None)
        if start is None:
            raise InputError(f"{path} is empty.")
        self._title_lines, self._delimiter, names = _find_header(start, header)
        if _UNDECODED.search("".join(names or _lines(start)[:1])):
            raise InputError(f"{path} is {_NOT_UTF8}")
        if not names:
            raise InputError(
                f"{path}: a row must name the columns, with commas, semicolons or tabs between "
                f"them: {header.wanted}."
            )
        self._names = [_name(name, position) for position, name in enumerate(names)]
        super().__init__(path, [name for name in self._names if name is not None])
        self.length = estimate_rows(path, start) - self._title_lines

    def _pieces(self) -> Iterator[Callable[[], Chunk]]:
        for block in blocks(self.path, b'"'):
            if block.first == 1:
                rest = block.text.splitlines(keepends=True)[self._title_lines :]
                block = Block(1 + self._title_lines, len(rest), b"".join(rest))
            yield partial(self._parse, block)

    def _parse(self, block: Block) -> Chunk:
        chunk = self._parse_plain(block) or self._parse_any(block)
        if self.has(STAMP):  # see facebits_core/spreadsheets.py
            for name, cells in chunk.columns.items():
                if pc.any(escaped := pc.starts_with(cells, "'")).as_py():
                    chunk.columns[name] = pc.if_else(
                        escaped, pc.utf8_slice_codeunits(cells, 1), cells
                    )
        return chunk

    def _parse_plain(self, block: Block) -> Chunk | None:
        text, width = block.text, len(self._names)
        last_line = text[text.rfind(b"\n", 0, -1) + 1 :]
        if last_line.count(b'"') % 2:
            return None
        numbers = list(map(str, range(width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(text),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(text) + 1, column_names=numbers
                ),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbers, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != block.lines:
            return None
        spaces = {b" ", b"\t"} - {self._delimiter.encode()}
        spaced = not self.has(STAMP) and (any(map(text.__contains__, spaces)) or not text.isascii())
        cells = [column.chunk(0) for column in table.columns]
        if spaced:
            cells = list(map(pc.utf8_trim_whitespace, cells))
            if any(pc.any(pc.starts_with(column, '"')).as_py() for column in cells):
                return None  # a space before the opening quote
        named = dict(zip(self._names, cells, strict=True))
        unnamed = [each for name, each in zip(self._names, cells, strict=True) if name is None]
        if any(map(_longest, unnamed)) or not any(map(_shortest, cells)):
            return None  # there may be cells without a column, or blank rows
        columns: dict[str, Column] = {n: each for n, each in named.items() if n is not None}
        return Chunk(range(block.first, block.first + block.lines), columns)

    def _parse_any(self, block: Block) -> Chunk:
        places: list[int] = []
        rows: list[list[str]] = []
        faults, width = {}, len(self._names)
        unnamed = [position for position, name in enumerate(self._names) if name is None]
        for line, cells, fault in _records(_lines(block), self._delimiter):
            if not self.has(STAMP):
                cells = list(map(str.strip, cells))
            if not (fault or any(cells)):
                continue
            cells += [""] * (width - len(cells))
            if any(chain(cells[width:], (cells[position] for position in unnamed))):
                fault = (
                    "it has more cells than there are named columns. A cell that holds "
                    f"{self._delimiter!r} needs quotes round it."
                )
            elif _UNDECODED.search("".join(cells)):
                fault = f"it is {_NOT_UTF8}"
            if fault:
                faults[len(rows)], cells = fault, [""] * width
            places.append(block.first + line)
            rows.append(cells[:width])
        columns: dict[str, Column] = {
            name: pa.array([row[position] for row in rows], pa.string())
            for position, name in enumerate(self._names)
            if name is not None
        }
        return Chunk(places, columns, faults)


def _find_header(start: Block, header: Header) -> tuple[int, str, list[str]]:
    """How many lines lie above the data, the delimiter, and the columns' names if any."""
    lines = _lines(start)
    for number, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in sorted(DELIMITERS, key=line.count, reverse=True):
            cells = [cell.strip() for cell in next(_records([line], delimiter))[1]]
            if header.unheaded and (names := header.unheaded(cells)):
                return number, delimiter, names
            if header.accepts([cell.lower() for cell in cells]):
                return number + 1, delimiter, cells
    return 0, ",", []


def _name(heading: str, position: int) -> str | None:
    """None for a column to leave out. pandas says "Unnamed: 0" for an index that it read back."""
    if heading and not re.fullmatch(r"Unnamed: \d+(\.\d+)*", heading):
        return heading
    return INDEX if position == 0 else heading or None


def _lines(block: Block) -> list[str]:
    return list(io.StringIO(block.text.decode(errors="surrogateescape"), newline=""))


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str], str | None]]:
    """Each record's first line, its cells and its fault. After a fault, the next line is read."""
    line = 0
    while line < len(lines):
        first, rest = line, islice(lines, line, None)
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield line, cells, None
                line = first + reader.line_num
        except csv.Error as error:
            yield line, [], f"it is not valid CSV, as when a quote is left open: {error}."
            line += 1


def _longest(cells: "pa.Array[Any]") -> int:
    return int(pc.max(pc.binary_length(cells)).as_py())


def _shortest(cells: "pa.Array[Any]") -> int:
    return int(pc.min(pc.binary_length(cells)).as_py())
