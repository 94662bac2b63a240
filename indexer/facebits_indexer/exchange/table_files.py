"""Faces in a table: a row each, with an embedding or a code, and any id, subject and metadata."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from facebits_core.errors import InputError
from facebits_indexer.exchange.pieces import Contents, Labels, Piece, parse_origins
from facebits_indexer.exchange.stamps import Stamp
from facebits_indexer.exchange.vectors import Vectors, candidates, name_unheaded
from facebits_indexer.ids import Packed
from facebits_indexer.tables import STAMP, Header, open_table
from facebits_indexer.tables.chunks import Chunk, Column, end_to_end, python_cells
from facebits_indexer.tables.table import INDEX, Table

IDS, SUBJECTS = ("id", "ids"), ("subject", "subjects")
_MODEL = "face_model"  # "model" is as likely a camera's
_TOTAL = r"(?i)^((grand |sub)?totals?|average):?$"
_FACES = Header(
    lambda row: bool(candidates(row)),
    "embedding or code, numbered ones such as e0, e1 and e2, or path for photos",
    name_unheaded,
)


class TableReader:
    def __init__(self, path: Path) -> None:
        self._table = table = open_table(path, _FACES)
        first = first_chunk(table)
        self._vectors = _find_vectors(table, first)
        self._labels = LabelColumns(table, first, self._vectors.names)
        self.contents = self._labels.describe(
            table.length, self._vectors.columns, self._vectors.holds_codes
        )._replace(unit=table.unit)

    def pieces(self) -> Iterator[Callable[[], Piece]]:
        return (partial(self._piece, parse) for parse in self._table.pieces())

    def _piece(self, parse: Callable[[], Chunk]) -> Piece:
        chunk = parse()
        values, faults = self._vectors.read(chunk)
        labels = self._labels.read(chunk)
        labels.faults = faults | labels.faults | self._totals(chunk)
        return Piece(chunk.places, values, labels)

    def _totals(self, chunk: Chunk) -> dict[int, str]:
        """A spreadsheet's sum under columns of numbers would pass for an embedding."""
        rows: list[int] = []
        if len(self._vectors.names) > 1:
            for column in map(chunk.column, {*IDS, *SUBJECTS, self._table.columns[0]}):
                if not isinstance(column, list) and column.type == pa.string():
                    rows += pc.indices_nonzero(pc.match_substring_regex(column, _TOTAL)).to_pylist()
        return dict.fromkeys(rows, "it is a total of other rows, by its label, and no face.")


class LabelColumns:
    """All but a table's embeddings or codes, which are in the columns `used`."""

    def __init__(self, table: Table, first: Chunk, used: Collection[str] = ()) -> None:
        self._id = next(filter(table.has, IDS), None)
        self._subject = next(filter(table.has, SUBJECTS), SUBJECTS[0])
        if self._id is None and table.has(INDEX) and not _are_row_numbers(first.column(INDEX)):
            self._id = INDEX
        self._alike = {
            name: next(filter(None, first.texts(name)), None) for name in (_MODEL, STAMP)
        }
        self._used = {*used, *self._alike, INDEX, self._subject, self._id or INDEX}
        if self._alike[STAMP]:
            self._used.add("origin")
        self._others = [name for name in table.columns if name not in self._used]
        self._labelled = table.has(self._subject)

    def describe(self, rows: int, columns: int, holds_codes: bool) -> Contents:
        missing = [*["id"] * (self._id is None), *["subject"] * (not self._labelled)]
        note = (
            f"no column is named {' or '.join(missing)}. "
            f"These are kept as metadata: {', '.join(self._others[:20])}."
        )
        stamp = self._alike[STAMP]
        return Contents(
            rows,
            columns,
            holds_codes,
            numbered=self._id is None,
            model=self._alike[_MODEL],
            stamp=Stamp.parse(stamp) if stamp else None,
            notes=(note,) if missing and self._others else (),
        )

    def read(self, chunk: Chunk) -> Labels:
        for name, usual in self._alike.items():
            if not chunk.holds_only(name, usual):
                for row, text in enumerate(chunk.texts(name)):
                    if text != usual:
                        fault = f"its column {name} has {text!r}, but the first row's {usual!r}."
                        chunk.faults.setdefault(row, fault)
        unlabelled = not self._labelled and chunk.holds_only(self._subject, None)
        has_origins = "origin" in self._used and not chunk.holds_only("origin", None)
        return Labels(
            None if self._id is None else _ids(chunk, self._id),
            None if unlabelled else chunk.texts(self._subject),
            chunk.metadata(self._used),
            parse_origins(python_cells(chunk.column("origin")), chunk.faults)
            if has_origins
            else None,
            chunk.faults,
        )


def lists_photos(path: Path) -> bool:
    """Whether a table has a column of paths, and no embeddings or codes."""
    table = open_table(
        path, _FACES._replace(accepts=lambda row: "path" in row or _FACES.accepts(row))
    )
    if not table.has("path"):
        return False
    try:
        _find_vectors(table, first_chunk(table))
    except InputError:
        return True
    return False


def first_chunk(table: Table) -> Chunk:
    for parse in table.pieces():
        if chunk := parse():
            return chunk
    raise InputError(f"{table.path} has no rows.")


def _ids(chunk: Chunk, name: str) -> Sequence[str]:
    column = chunk.column(name)
    if not isinstance(column, list) and pa.types.is_integer(column.type):
        column = column.cast(pa.string())
    if not isinstance(column, list) and column.type == pa.string():
        ended, _ = end_to_end(pc.binary_join_element_wise(column, "", "\0"))
        if not column.null_count and (packed := Packed.if_valid(ended, len(column))):
            return packed
    return [id_ or "" for id_ in chunk.texts(name)]


def _find_vectors(table: Table, first: Chunk) -> Vectors:
    refusals = []
    for names, holds_codes in candidates(table.columns):
        try:
            return Vectors(names, holds_codes, first)
        except InputError as error:
            refusals.append(f"{table.where(first.places[0])}: {first.faults.get(0, error)}")
    raise InputError(next(iter(refusals), f"{table.path} needs a column named {_FACES.wanted}."))


def _are_row_numbers(index: Column) -> bool:
    return all(re.fullmatch("0|[1-9][0-9]*", str(cell)) for cell in python_cells(index) if cell)
