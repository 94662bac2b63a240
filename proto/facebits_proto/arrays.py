"""The packed array encoding: a shape, and the elements' little-endian bytes."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from facebits_core.errors import InputError
from facebits_proto import pb
from facebits_proto.parts import Sizes, cut_into_stream

Element = TypeVar("Element", np.uint8, np.uint64, np.float32)
Blocks = TypeVar("Blocks", pb.GetCodesResponse, pb.ReadLedgerResponse)


def pack(array: NDArray[Any], into: pb.Array) -> None:
    into.shape[:] = array.shape
    into.data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def unpack(packed: pb.Array, element: type[Element], axes: int, what: str) -> NDArray[Element]:
    """A read-only array. `what` names it in errors."""
    shape, data, dtype = packed.shape[:], packed.data, np.dtype(element)
    if len(shape) != axes:
        raise InputError(f"The shape of {what} must have {axes} axes, not {len(shape)}.")
    # Only a table with no rows may be empty, or a few bytes could stand for billions of faces.
    if 0 in shape and (shape[0] or axes > 2):
        raise InputError(f"The shape of {what}, {shape}, leaves no room for content.")
    if (size := math.prod(shape) * dtype.itemsize) != len(data):
        raise InputError(
            f"The data of {what} is {len(data):,} bytes, but {dtype}{shape} takes {size:,}."
        )
    return np.frombuffer(data, dtype.newbyteorder("<")).reshape(shape)


def row_sizes(array: NDArray[Any]) -> Sizes:
    return np.full(len(array), array[:1].nbytes)


def blocks_of(table: NDArray[Any], kind: type[Blocks]) -> Iterator[Blocks]:
    """A table as a stream."""
    for run in cut_into_stream(row_sizes(table)):
        part = kind()
        pack(table[run], part.blocks.add())
        yield part


def stack(blocks: Iterable[pb.Array], element: type[Element], what: str) -> NDArray[Element]:
    return np.concatenate([unpack(block, element, 2, what) for block in blocks])
