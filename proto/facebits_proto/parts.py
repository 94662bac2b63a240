"""Cutting a batch into messages of bounded size, and joining such messages again."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import IO, Any, TypeAlias, TypeVar, cast

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray

from facebits_core import limits

Sizes: TypeAlias = NDArray[np.int64]  # an upper bound on each row's bytes in a message
Part = TypeVar("Part", bound=Message)
Flat = TypeVar("Flat", bound=list[Any] | NDArray[Any])

FIELD_BYTES = 11  # a number with its tag, or the tag and length in front of anything else
_HEAD_BYTES = 1024  # what a message holds besides its rows, such as the gallery's name and key
_STREAMED_BYTES = 2 * 1024 * 1024  # small, so that both ends of a stream work at the same time


def text_sizes(texts: Sequence[str]) -> Sizes:
    characters = np.fromiter(map(len, texts), np.int64, len(texts))
    return FIELD_BYTES + 4 * characters  # UTF-8's worst case, which spares encoding them twice


def message_sizes(messages: Sequence[Message]) -> Sizes:
    return FIELD_BYTES + np.array([message.ByteSize() for message in messages], np.int64)


def cut_into_calls(sizes: Sizes, besides: int = 0) -> list[slice]:
    """Runs of rows that each fit one message, which holds `besides` bytes of other things."""
    return _cut(sizes, limits.MAX_MESSAGE_BYTES - _HEAD_BYTES - besides)


def cut_into_stream(*columns: Sizes) -> list[slice]:
    """Runs of rows for a stream. Columns may differ in length; the shorter ones run out early."""
    sizes = np.zeros(max(map(len, columns)), np.int64)
    for column in columns:
        sizes[: len(column)] += column
    return _cut(sizes, _streamed_bytes())


def pieces_of(file: IO[bytes]) -> Iterator[bytes]:
    """Its content, for a stream."""
    return iter(partial(file.read, _streamed_bytes()), b"")


def join(parts: Iterator[Part]) -> Part:
    whole = next(parts)
    for part in parts:
        whole.MergeFrom(part)
    return whole


def by_counts(flat: Flat, counts: Sequence[int]) -> list[Flat]:
    """Cut a column into one piece a probe."""
    spans = pairwise(accumulate(counts[:], initial=0))
    return cast(list[Flat], [flat[start:stop] for start, stop in spans])


def _streamed_bytes() -> int:
    return min(_STREAMED_BYTES, limits.MAX_MESSAGE_BYTES - _HEAD_BYTES)


def _cut(sizes: Sizes, budget: int) -> list[slice]:
    """A row past the budget goes alone, and no rows give one empty run."""
    ends = sizes.cumsum()
    runs: list[slice] = []
    start = 0
    while start < len(sizes):
        fitting = int(ends.searchsorted(ends[start] - sizes[start] + budget, "right"))
        runs.append(slice(start, max(fitting, start + 1)))
        start = runs[-1].stop
    return runs or [slice(0, 0)]
