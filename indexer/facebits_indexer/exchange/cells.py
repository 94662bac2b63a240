"""Embeddings and codes out of a table's cells, in the forms that programs write them."""

import base64
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from facebits_core.arrays import Bytes, Codes, Embeddings, Rows
from facebits_embedder.compiled import kernel, read_only
from facebits_indexer.tables.chunks import Column, end_to_end, python_cells

NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
_BRACKETS = "[](){} \t\r\n"


class Ragged(NamedTuple):
    """Rows of any length, end to end."""

    flat: NDArray[Any]
    lengths: Rows
    faults: dict[int, str]  # by row, to follow "its embedding" or "its code"

    def usual_length(self) -> int:
        """0 if no row is any good."""
        good = np.delete(self.lengths, list(self.faults))
        return int(np.bincount(good[good > 0], minlength=1).argmax())

    def table(self, width: int, unit: str) -> tuple[NDArray[Any], dict[int, str]]:
        fitting = self.lengths == width
        if fitting.all():
            return self.flat.reshape(-1, width), self.faults
        table = np.zeros((len(fitting), width), self.flat.dtype)
        table[fitting] = self.flat[fitting.repeat(self.lengths)].reshape(-1, width)
        misfits = {
            row: f"has {length:,} {unit}, not {width:,}" if length else "is missing"
            for row in np.flatnonzero(~fitting).tolist()
            for length in [self.lengths[row]]
        }
        return table, misfits | self.faults


def numbers_across(columns: Sequence[Column]) -> Ragged:
    """A column for each number."""
    parsed = list(map(_numbers, columns))
    faults = {row: fault for _, found in reversed(parsed) for row, fault in found.items()}
    table = np.stack([numbers for numbers, _ in parsed]).T
    return Ragged(table.ravel(), np.full(len(table), len(columns)), faults)


def numbers_within(column: Column) -> Ragged:
    """A list in each cell, or its text: "[0.1, 0.2]", "0.1 0.2" or "0,1;0,2"."""
    lists = _as_arrow(column, pa.list_(pa.float32()))
    if not hasattr(lists.type, "value_type"):
        lists = _split(lists if lists.type == pa.string() else _as_texts(lists.to_pylist()))
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    flat, found = _numbers(lists.flatten())
    rows = lengths.cumsum().searchsorted(list(found), "right").tolist()
    return Ragged(flat, lengths, dict(reversed(list(zip(rows, found.values(), strict=True)))))


def as_packed(numbers: Embeddings, are_bits: bool) -> tuple[Codes, dict[int, str]]:
    top = 1 if are_bits else 255
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(np.uint8)
    bad = np.flatnonzero(((whole != numbers) | (whole > top)).any(axis=1)).tolist()
    faults = dict.fromkeys(bad, f"must hold whole numbers from 0 to {top}")
    return np.packbits(whole, axis=1) if are_bits else whole, faults


class Spelling(NamedTuple):
    """A way to write a whole code in one cell."""

    name: str
    pattern: str
    decode: Callable[[Any], bytes]

    def read(self, column: Column) -> Ragged:
        if not isinstance(column, list) and len(column) and not column.null_count:
            if self is _BYTES:
                return Ragged(*end_to_end(column), {})
            if self is _HEXADECIMAL:
                digits, lengths = end_to_end(column)
                flat, valid = _from_hexadecimal(read_only(digits))
                if valid and not (lengths % 2).any():
                    return Ragged(flat, lengths // 2, {})
        cells, faults = python_cells(column), {}
        try:
            codes = list(map(self.decode, cells))
        except (TypeError, ValueError):
            codes = [b""] * len(cells)
            for row, cell in enumerate(cells):
                try:
                    codes[row] = self.decode(cell) if cell else b""
                except (TypeError, ValueError):
                    faults[row] = f"is not {self.name}"
        lengths = np.fromiter(map(len, codes), np.int64, len(codes))
        return Ragged(np.frombuffer(b"".join(codes), np.uint8), lengths, faults)


@kernel
def _from_hexadecimal(digits: Bytes) -> tuple[Bytes, bool]:
    """And whether all are digits. `bytes.fromhex` is slower, and holds the GIL."""
    halves, bad = np.empty(len(digits), np.uint8), False
    for at in range(len(digits)):
        number, letter = np.uint8(digits[at] - 48), np.uint8((digits[at] | 32) - 97)
        halves[at] = number if number < 10 else letter + 10
        bad |= bool((number >= 10) & (letter >= 6))
    packed = np.empty(len(digits) // 2, np.uint8)
    for at in range(len(packed)):
        packed[at] = halves[2 * at] << 4 | halves[2 * at + 1]
    return packed, not bad


def _from_bits(text: str) -> bytes:
    if len(text) % 8 or str.strip(text, "01"):
        raise ValueError
    return int(text, 2).to_bytes(len(text) // 8)


_BYTES = Spelling("bytes", "", lambda cell: bytes(memoryview(cell)))
_HEXADECIMAL = Spelling("hexadecimal", "(?:[0-9a-fA-F]{2})+", bytes.fromhex)
_SPELLINGS = (  # a text that fits several is the first of them
    Spelling("whole bytes of 0 and 1", "(?:[01]{8}){8,}", _from_bits),
    _HEXADECIMAL,
    Spelling("hexadecimal", r"[0\\]x(?:[0-9a-fA-F]{2})+", lambda text: bytes.fromhex(text[2:])),
    Spelling("base64", "[0-9a-zA-Z+/]+=*", lambda text: base64.b64decode(text, validate=True)),
)


def spelling_of(column: Column, exported: bool) -> Spelling | None:
    """That of most of the first cells. None stands for lists of numbers."""

    def guess(cell: object) -> Spelling | None:
        if isinstance(cell, str):
            fitting = (each for each in _SPELLINGS if re.fullmatch(each.pattern, cell))
            return _HEXADECIMAL if exported else next(fitting, None)
        return _BYTES if isinstance(cell, bytes) else None

    votes = Counter(guess(cell) for cell in python_cells(column[:100]) if cell)
    return votes.most_common(1)[0][0] if votes else None


def _numbers(column: Column) -> tuple[Embeddings, dict[int, str]]:
    """NaN takes the place of what is no number."""
    cells = _as_arrow(column, pa.float32())
    if not cells.null_count:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return cells.cast(pa.float32()).to_numpy(), {}
    if pa.types.is_floating(cells.type):
        return cells.cast(pa.float32()).to_numpy(zero_copy_only=False), {}
    texts = cells if cells.type == pa.string() else _as_texts(cells.to_pylist())
    texts = pc.utf8_trim(pc.replace_substring(texts.fill_null(""), "\N{MINUS SIGN}", "-"), " '\"")
    good = pc.match_substring_regex(texts, f"^{NUMBER}$")
    numbers = pc.if_else(good, pc.replace_substring(texts, ",", "."), "nan")
    bad = pc.indices_nonzero(pc.invert(good))
    faults = {
        row: f"holds {text[:40]!r}, which is no number" if text else "has an empty cell"
        for row, text in zip(bad.to_pylist(), texts.take(bad).to_pylist(), strict=True)
    }
    return numbers.cast(pa.float64()).cast(pa.float32()).to_numpy(), faults


def _split(texts: "pa.Array[Any]") -> "pa.Array[Any]":
    if not pc.all(pointed := pc.match_substring(texts, ".")).as_py():
        decimal = pc.and_not(pc.match_substring_regex(texts, r"\d[;\s]+[-+\d]"), pointed)
        texts = pc.if_else(decimal, pc.replace_substring(texts, ",", "."), texts)
    spaced = pc.replace_substring(pc.replace_substring(texts, ",", " "), ";", " ")
    bare = pc.ascii_trim(spaced, _BRACKETS)
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(bare, ""), None, bare))


def _as_arrow(column: Column, kind: "pa.DataType") -> "pa.Array[Any]":
    """Python's values as that kind, or as their text if any is of another."""
    if not isinstance(column, list):
        return column
    if not any(isinstance(cell, str) for cell in column):  # Arrow takes a text for a list
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(column, kind)
    return _as_texts(column)


def _as_texts(cells: list[Any]) -> "pa.Array[Any]":
    return pa.array(["" if cell is None else str(cell) for cell in cells], pa.string())
