"""Cutting a text file into blocks of whole lines, which can be parsed apart from each other."""

import codecs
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
        text = file.read(min(BLOCK_BYTES, _FIRST_BLOCK_BYTES)).removeprefix(codecs.BOM_UTF8)
        first, end = 1, b"\r" if b"\r" in text[:-1] and b"\n" not in text else b"\n"
        while text:
            if file.peek(1):
                cut = _cut(text, end, quote)
            else:
                text += b"" if text.endswith(end) else end
                cut = len(text)
            if cut:
                block = text[:cut]
                lines = _count(block, end)
                yield Block(first, lines, block)
                first += lines
            elif len(text) > _MAX_LINE_BYTES:
                raise InputError(
                    f"{path}, line {first}: it is over {_MAX_LINE_BYTES:,} bytes long."
                )
            text = text[cut:] + file.read(BLOCK_BYTES)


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
