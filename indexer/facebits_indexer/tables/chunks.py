"""Some rows of a table, column by column."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from facebits_core.arrays import Bytes, Rows

# JSON's values stay Python's, since Arrow would force one type on them.
Column: TypeAlias = "pa.Array[Any] | list[Any]"

METADATA = "metadata"
_EXACT_FLOAT = 2**53


@dataclass(frozen=True, eq=False)
class Chunk:
    places: Sequence[int]  # each row's line, or its number in a file that has no lines
    columns: dict[str, Column]  # by their names as typed
    faults: dict[int, str] = field(default_factory=dict)  # by row; reading a column adds to them

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {typed.lower(): cells for typed, cells in self.columns.items()}

    def __len__(self) -> int:
        return len(self.places)

    def column(self, name: str) -> Column:
        return self._by_name.get(name) or [None] * len(self)

    def holds_only(self, name: str, text: str | None) -> bool:
        """Whether all of `texts` are this one, found without making them."""
        column = self._by_name.get(name, [None])
        distinct = column if isinstance(column, list) else column.unique().to_pylist()
        return distinct.count(text) + (distinct.count("") if text is None else 0) == len(distinct)

    def texts(self, name: str) -> list[str | None]:
        """A whole number is its digits."""
        cells = python_cells(self.column(name))
        if not set(map(type, cells)) <= {str, type(None)}:
            cells = [self._text(row, name, cell) for row, cell in enumerate(cells)]
        return [cell or None for cell in cells] if "" in cells else cells

    def metadata(self, used: Collection[str]) -> list[dict[str, Any] | None] | None:
        """The cells of the columns not `used`, as JSON's types. None if there are no such cells."""
        faces: list[dict[str, Any] | None] = [None] * len(self)
        for typed, column in self.columns.items():
            if typed.lower() in used or getattr(column, "null_count", 0) == len(self):
                continue
            nested, cells = typed.lower() == METADATA, python_cells(column)
            if not isinstance(column, list) and column.type != pa.string():
                cells = msgspec.to_builtins(cells)  # bytes, decimals and dates become text
            for row, cell in enumerate(cells):
                if cell is None or cell == "" or (type(cell) is float and math.isnan(cell)):
                    continue
                if not nested or (fields := _as_object(cell)) is None:
                    fields = {typed: cell}
                faces[row] = fields if (earlier := faces[row]) is None else earlier | fields
        return faces if any(faces) else None

    def _text(self, row: int, name: str, cell: object) -> str | None:
        if cell is None or isinstance(cell, str):
            return cell
        if type(cell) is int:
            return str(cell)
        if type(cell) is float:  # as pandas makes of whole numbers with a gap among them
            if math.isnan(cell):
                return None
            if cell.is_integer() and abs(cell) < _EXACT_FLOAT:
                return str(int(cell))
        if type(cell) is bytes:
            with suppress(UnicodeDecodeError):
                return cell.decode()
        self.faults.setdefault(row, f"its {name} is neither text nor a whole number.")
        return None


def python_cells(column: Column) -> list[Any]:
    return column if isinstance(column, list) else column.to_pylist()


def end_to_end(cells: "pa.Array[Any]") -> tuple[Bytes, Rows]:
    """Arrow's texts or bytes, not copied, and the length of each."""
    data = np.frombuffer(cells.buffers()[-1], np.uint8)
    if pa.types.is_fixed_size_binary(cells.type):
        cuts = (cells.offset + np.arange(len(cells) + 1)) * cells.type.byte_width
    else:
        cuts = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)
    return data[cuts[0] : cuts[-1]], np.diff(cuts).astype(np.int64)


def _as_object(cell: object) -> dict[str, Any] | None:
    if isinstance(cell, str):
        with suppress(msgspec.DecodeError, RecursionError):
            cell = msgspec.json.decode(cell)
    return cell if isinstance(cell, dict) else None
