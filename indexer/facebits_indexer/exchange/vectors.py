"""Which columns of a table hold its embeddings or codes, and in what form."""

import re
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facebits_core.errors import InputError
from facebits_indexer.exchange import cells
from facebits_indexer.tables import STAMP
from facebits_indexer.tables.chunks import Chunk

_EMBEDDINGS = tuple(
    f"{name}{plural}"
    for name in ("embedding", "face_encoding", "vector", "descriptor", "feature", "encoding")
    for plural in ("", "s")
)
_CODES = ("code", "codes")
_CODE_PREFIXES = ("code", "byte", "bit")
_MIN_NUMBERED = 16  # columns; fewer are more likely landmarks
_MIN_FRACTIONS = 4  # in a row that is no title
_MIN_WIDTH = 8  # numbers or bytes; a shorter "code" is more likely a postcode
_NUMBERED = re.compile(r"(|[^\W\d].*?)[ _.\[-]*([0-9]{1,6})\]?")
_FRACTION = re.compile(f"(?=.*[.,]){cells.NUMBER}")


class Vectors:
    """The form is settled by the first chunk. An `InputError` says why they hold none."""

    def __init__(self, names: list[str], holds_codes: bool, first: Chunk) -> None:
        self.names, self.holds_codes = names, holds_codes
        self._what = "its code" if holds_codes else "its embedding"
        alone = holds_codes and len(names) == 1
        exported = not first.holds_only(STAMP, None)  # then nothing need be guessed
        self._spelling = cells.spelling_of(first.column(names[0]), exported) if alone else None
        ragged = self._ragged(first)
        self._width = ragged.usual_length()
        if not self._width:
            raise InputError(f"{self._what} {ragged.faults.get(0, 'is missing')}.")
        table, faults = ragged.table(self._width, "")
        sample = np.delete(table, list(faults), axis=0)
        self._are_bits = holds_codes and not self._spelling and sample.max() == 1
        if (self._width < _MIN_WIDTH and not exported) or (self._are_bits and self._width % 8):
            raise InputError(f"{self._what} has only {self._width} values.")
        if not holds_codes and sample.any() and (sample == sample.round()).all():
            raise InputError(
                "its embedding has only whole numbers. If they are bytes or bits, name the column "
                "code, or the columns code0, code1 and so on."
            )
        self.columns = self._width // 8 if self._are_bits else self._width

    def read(self, chunk: Chunk) -> tuple[NDArray[Any], dict[int, str]]:
        unit = "bytes" if self._spelling else "numbers"
        table, faults = self._ragged(chunk).table(self._width, unit)
        if self.holds_codes and not self._spelling:
            table, unpackable = cells.as_packed(table, self._are_bits)
            faults = unpackable | faults
        return table, {row: f"{self._what} {fault}." for row, fault in faults.items()}

    def _ragged(self, chunk: Chunk) -> cells.Ragged:
        if len(self.names) > 1:
            return cells.numbers_across(list(map(chunk.column, self.names)))
        column = chunk.column(self.names[0])
        return self._spelling.read(column) if self._spelling else cells.numbers_within(column)


def candidates(columns: list[str]) -> list[tuple[list[str], bool]]:
    """The groups of columns whose names suit, the likeliest first, and whether they hold codes."""
    runs: dict[str, dict[int, str]] = defaultdict(dict)
    for name in columns:
        if match := _NUMBERED.fullmatch(name):
            runs[match[1]][int(match[2])] = name
    widths = [len(run) for run in runs.values()]
    found = [([name], False) for name in _EMBEDDINGS if name in columns]
    for prefix, run in runs.items():
        # Two runs of one length are the x and y of landmarks.
        if len(run) == max(widths) >= _MIN_NUMBERED and widths.count(len(run)) == 1:
            found.append(([run[n] for n in sorted(run)], prefix.rstrip("s") in _CODE_PREFIXES))
    return found + [([name], True) for name in _CODES if name in columns]


def name_unheaded(row: list[str]) -> list[str] | None:
    """For a row of fractions, as np.savetxt writes, or of an id and then fractions."""
    filled = row[: len(row) - (row[-1:] == [""])]
    fractions = [bool(_FRACTION.fullmatch(cell.lstrip("\N{MINUS SIGN}"))) for cell in filled]
    if len(filled) < _MIN_NUMBERED or sum(fractions) < _MIN_FRACTIONS:
        return None
    # The first cell may also be a whole or a spoilt number. Face models have a multiple of 8.
    has_id = not fractions[0] and len(filled) % 8 != 0
    names = ["id"] * has_id + [str(number) for number in range(len(filled) - has_id)]
    return names + [""] * (len(row) - len(filled))
