"""The packed array encoding: a shape, and the elements' little-endian bytes."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from facebits_core.errors import InputError
from facebits_proto import gallery_pb2 as pb

Element = TypeVar("Element", np.uint8, np.float32)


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
