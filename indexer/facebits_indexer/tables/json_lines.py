"""JSON Lines: an object a line, whose keys may differ from line to line."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from facebits_core.errors import InputError, LimitError
from facebits_indexer.tables.chunks import Chunk, Column
from facebits_indexer.tables.lines import Block, blocks, estimate_rows
from facebits_indexer.tables.table import Table

_MAX_CELLS = 30_000_000  # of one block, whose rows each get a cell for every key

_DECODER = msgspec.json.Decoder(dict[str, Any])
_BAD_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

# Each row's line, the rows, and their faults.
_Decoded: TypeAlias = tuple[Sequence[int], list[dict[str, Any]], dict[int, str]]


class JsonTable(Table):
    """Its `columns` are those of its first lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        start = next(blocks(path), None)
        if start is None or not (chunk := self._parse(start)):
            raise InputError(f"{path} is empty.")
        if len(chunk.faults) == len(chunk) or (0 in chunk.faults and start.text.startswith(b"[")):
            raise InputError(f"{self.where(chunk.places[0])}: {chunk.faults[0]}")
        super().__init__(path, list(chunk.columns))
        self.length = estimate_rows(path, start)

    def _pieces(self) -> Iterator[Callable[[], Chunk]]:
        return (partial(self._parse, block) for block in blocks(self.path))

    def _parse(self, block: Block) -> Chunk:
        places, rows, faults = _decode_all(block) or _decode_each(block)
        names = dict.fromkeys(chain.from_iterable(rows))
        if len(names) * len(rows) > _MAX_CELLS:
            raise LimitError(
                f"{self.where(block.first)}: the lines from here on have {len(names):,} different "
                "keys. Put keys that vary so much in an object called metadata."
            )
        columns: dict[str, Column] = {name: [row.get(name) for row in rows] for name in names}
        return Chunk(places, columns, faults)


def _decode_all(block: Block) -> _Decoded | None:
    """None if any line is bad or blank."""
    try:
        rows = _DECODER.decode_lines(block.text)
    except _BAD_JSON:
        return None
    lines = range(block.first, block.first + block.lines)
    return (lines, rows, {}) if len(rows) == len(lines) else None


def _decode_each(block: Block) -> _Decoded:
    places, rows, faults = [], [], {}
    for place, line in enumerate(block.text.splitlines(), block.first):
        if not line.strip():
            continue
        places.append(place)
        try:
            rows.append(_DECODER.decode(line))
        except _BAD_JSON as error:
            faults[len(rows)] = f"each line must be one JSON object in UTF-8 ({error})."
            rows.append({})
    return places, rows, faults
