"""Cutting a text file into blocks of whole lines, which can be parsed apart from each other."""

import codecs
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facebits_core.errors import InputError

BLOCK_BYTES = 8 << 20
_FIRST_BLOCK_BYTES = 1 << 18  # a look at a file's start costs little
_MAX_LINE_BYTES = 64 << 20
_MAX_LINES_A_CELL = 1000


class Block(NamedTuple):
    first: int  # its first line's number
    lines: int
    text: bytes  # ends with a line end


def blocks(path: Path, quote: bytes | None = None) -> Iterator[Block]:
    """A block does not end between two `quote`s."""
    with path.open("rb") as file:
        if file.peek(3).startswith(codecs.BOM_UTF8):
            file.seek(len(codecs.BOM_UTF8))
        first, size, end = 1, min(BLOCK_BYTES, _FIRST_BLOCK_BYTES), b"\n"
        while text := file.read(size):
            if first == 1:
                end = b"\r" if b"\r" in text[:-1] and b"\n" not in text else b"\n"
            if len(text) < size:
                text += b"" if text.endswith(end) else end
                cut = len(text)
            else:
                cut = _cut(text, end, quote)
                file.seek(cut - size, os.SEEK_CUR)
            if cut:
                lines = _count(block := text[:cut], end)
                yield Block(first, lines, block)
                first, size = first + lines, BLOCK_BYTES
            elif (size := 2 * size) > _MAX_LINE_BYTES:
                raise InputError(f"{path}, line {first}: it is over {size // 2:,} bytes long.")


def estimate_rows(path: Path, start: Block) -> int:
    return max(start.lines, round(start.lines * path.stat().st_size / len(start.text)))


def _cut(text: bytes, end: bytes, quote: bytes | None) -> int:
    last = cut = text.rfind(end) + 1
    if quote is None or quote not in text:
        return cut
    quotes = _count(text, quote) - text.count(quote, cut)
    for _ in range(_MAX_LINES_A_CELL):
        if quotes % 2 == 0:
            return cut
        earlier = text.rfind(end, 0, cut - 1) + 1
        quotes, cut = quotes - text.count(quote, earlier, cut), earlier
    return last  # a stray quote, as in 5'11"


def _count(text: bytes, byte: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == byte[0]))  # bytes.count is slower
