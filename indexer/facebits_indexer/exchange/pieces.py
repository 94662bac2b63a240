"""What the reader of each format gives, before any row is checked."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from facebits_core.inputs import as_origins
from facebits_core.results import Origin
from facebits_indexer.exchange.stamps import Stamp

_BYTES_A_PIECE = 16 << 20
_MAX_ROWS_A_PIECE = 1 << 16


class Contents(NamedTuple):
    """What a file says of all its rows."""

    rows: int  # estimated for a long text file
    columns: int
    holds_codes: bool
    numbered: bool  # it has no ids
    model: str | None = None
    stamp: Stamp | None = None
    has_origins: bool = False  # it is what `embed` wrote of some photos
    notes: tuple[str, ...] = ()
    unit: str = "row"  # what a piece's places count


@dataclass(slots=True, eq=False)
class Labels:
    """Of some rows. A list is None where the file has nothing of the kind."""

    ids: Sequence[str] | None = None
    subjects: list[str | None] | None = None
    metadata: list[dict[str, Any] | None] | None = None
    origins: list[Origin | None] | None = None
    faults: dict[int, str] = field(default_factory=dict)  # by row


class Piece(NamedTuple):
    places: Sequence[int]
    values: NDArray[Any]  # floats, or packed bits
    labels: Labels


class Reader(Protocol):
    contents: Contents

    def pieces(self) -> Iterator[Callable[[], Piece]]:
        """For each piece, the call that finishes reading it, which any thread may make."""


def spans(rows: int, row_bytes: int) -> Iterator[range]:
    step = max(1, min(_MAX_ROWS_A_PIECE, _BYTES_A_PIECE // row_bytes))
    return (range(start, min(start + step, rows)) for start in range(0, rows, step))


def parse_origins(cells: list[Any], faults: dict[int, str]) -> list[Origin | None]:
    """An export has each as JSON text, whose escapes carry a file name in no valid encoding."""
    origins: list[Origin | None] = [None] * len(cells)
    for row, cell in enumerate(cells):
        try:
            [origins[row]] = as_origins([json.loads(cell) if cell else None], 1)
        except (TypeError, ValueError, RecursionError):
            faults.setdefault(row, "its origin is not as `facebits export` writes it.")
    return origins
