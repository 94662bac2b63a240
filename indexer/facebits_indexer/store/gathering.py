"""Copies scattered rows out of LMDB's map by address, in one compiled call.

Asking LMDB for each record, and checking it again, would take longer than many a scan. But the disk
can spoil a record after it was checked, so each row that is copied is compared with a 16-bit mark
that was taken then.
"""

from typing import Any, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Bytes, Rows
from facebits_embedder.compiled import intrinsic, kernel

# For each row: its record's body's address and size, the record's count of rows, the row's place
# among them, and its mark, which is -1 if the record has only just been checked.
Homes: TypeAlias = Rows
BODY, SIZE, COUNT, PLACE, MARK = range(5)
_STEP = 0x9E36  # even, so that every weight is odd and no change to one byte keeps the mark


def address_of(data: memoryview | NDArray[Any]) -> int:
    return np.frombuffer(data, np.uint8).ctypes.data


@kernel
def known_homes(known: Rows, window: int, rows: Rows) -> tuple[Homes, Rows]:
    """The homes, and the positions of those that are not known yet.

    `known` has for each window its body's address (or 0) and size, and the address of its marks.
    """
    homes = np.zeros((len(rows), 5), np.int64)
    for position, row in enumerate(rows):
        record, place = divmod(row, window)
        if 0 <= record < len(known) and known[record, 0] and known[record, 1] and known[record, 2]:
            home = homes[position]
            home[BODY], home[SIZE] = known[record, 0], known[record, 1]
            home[COUNT], home[PLACE] = window, place
            home[MARK] = numba.carray(_pointer(known[record, 2]), window, np.uint16)[place]
    return homes, np.flatnonzero(homes[:, BODY] == 0)


@kernel
def settle(
    homes: Homes, rows: Rows, rising: Rows, done: int, body: tuple[int, int], first: int, end: int
) -> int:
    """Fill in the homes at rising[done:] that are in this record; return how far that got."""
    while done < len(rising) and rows[rising[done]] < end:
        home = homes[rising[done]]
        home[BODY], home[SIZE] = body
        home[COUNT], home[PLACE], home[MARK] = end - first, rows[rising[done]] - first, -1
        done += 1
    return done


@kernel
def gather(homes: Homes, size: int) -> tuple[Bytes, bool]:
    """Rows of `size` bytes, or of text if that is 0, and whether all match their marks.

    This uses up the homes, and leaves in them the marks that it found.
    """
    total = 0
    for home in homes:
        start, end = home[PLACE] * size, (home[PLACE] + 1) * size
        if not size:
            cuts = numba.carray(_pointer(home[BODY] + 4 * home[PLACE]), 2, np.uint32)
            start, end = 4 * (home[COUNT] + 1) + cuts[0], 4 * (home[COUNT] + 1) + cuts[1]
        if not start < end <= home[SIZE]:
            return np.empty(0, np.uint8), False
        home[BODY], home[SIZE] = home[BODY] + start, end - start
        total += end - start
    taken, at, intact = np.empty(total, np.uint8), 0, True
    for home in homes:
        source = numba.carray(_pointer(home[BODY]), home[SIZE], np.uint8)
        mark = np.uint16(len(source))
        for byte in range(len(source)):
            taken[np.uint64(at + byte)] = source[byte]
            mark = np.uint16(mark + source[byte] * np.uint16(byte * _STEP + 1))
        intact &= home[MARK] < 0 or home[MARK] == mark
        home[MARK], at = mark, at + len(source)
    return taken, intact


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.int64), generate
