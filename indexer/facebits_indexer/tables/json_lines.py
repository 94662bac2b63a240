"""JSON Lines: an object a line, whose keys may differ from line to line."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from facebits_core.errors import InputError
from facebits_indexer.tables.chunks import Chunk, Column
from facebits_indexer.tables.lines import Block, blocks, estimate_rows
from facebits_indexer.tables.table import Table

_MAX_COLUMNS = 20_000  # in one block

_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonTable(Table):
    """Its `columns` are those of its first lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        start = next(blocks(path), None)
        if start is None or not (chunk := self._parse(start)):
            raise InputError(f"{path} is empty.")
        if len(chunk.faults) == len(chunk) or start.text.lstrip().startswith(b"["):
            raise InputError(f"{self.where(chunk.places[0])}: {chunk.faults[0]}")
        super().__init__(path, list(chunk.columns))
        self.length = estimate_rows(path, start)

    def _pieces(self) -> Iterator[Callable[[], Chunk]]:
        return (partial(self._parse, block) for block in blocks(self.path))

    def _parse(self, block: Block) -> Chunk:
        places, rows, faults = [], [], {}
        for place, line in enumerate(block.text.splitlines(), block.first):
            try:
                rows.append(_decode(line))
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                if not line.strip():
                    continue
                faults[len(rows)] = f"each line must be one JSON object in UTF-8 ({error})."
                rows.append({})
            places.append(place)
        names = dict.fromkeys(chain.from_iterable(rows))
        if len(names) > _MAX_COLUMNS:
            raise InputError(f"{self.path} has over {_MAX_COLUMNS:,} different keys.")
        columns: dict[str, Column] = {name: [row.get(name) for row in rows] for name in names}
        return Chunk(places, columns, faults)
