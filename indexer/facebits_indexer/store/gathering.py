"""Copies scattered rows out of LMDB's map by address, in one compiled call.

Asking LMDB for each record, and checking it again, would take longer than many a scan. A row's
*home* is the address of its record's body, that record's count of rows, and its place in them.
"""

from typing import Any

import numba
import numpy as np

from facebits_core.arrays import Bytes, Rows
from facebits_embedder.compiled import intrinsic, kernel
from facebits_indexer.texts import Texts


def address_of(body: memoryview) -> int:
    return np.frombuffer(body, np.uint8).ctypes.data


@kernel
def known_homes(addresses: Rows, window: int, rows: Rows) -> tuple[Rows, Rows]:
    """The homes, as if all records were full, and the positions of those not known yet."""
    homes = np.empty((len(rows), 3), np.int64)
    for position, row in enumerate(rows):
        record, place = divmod(row, window)
        homes[position, 0] = addresses[record] if 0 <= record < len(addresses) else 0
        homes[position, 1], homes[position, 2] = window, place
    return homes, np.flatnonzero(homes[:, 0] == 0)


@kernel
def settle(
    homes: Rows, rows: Rows, rising: Rows, done: int, address: int, first: int, end: int
) -> int:
    """Fill in the homes at rising[done:] that are in this record; return how far that got."""
    while done < len(rising) and rows[rising[done]] < end:
        home = homes[rising[done]]
        home[0], home[1], home[2] = address, end - first, rows[rising[done]] - first
        done += 1
    return done


@kernel
def gather_rows(homes: Rows, size: int) -> Bytes:
    taken = np.empty(len(homes) * size, np.uint8)
    for position in range(len(homes)):
        _copy(homes[position, 0] + homes[position, 2] * size, size, taken, position * size)
    return taken


@kernel
def gather_texts(homes: Rows) -> Texts:
    """This uses up the homes."""
    total = 0
    for home in homes:
        cuts = numba.carray(_pointer(home[0] + 4 * home[2]), 2, np.uint32)
        home[0], home[1] = home[0] + 4 * (home[1] + 1) + cuts[0], cuts[1] - np.int64(cuts[0])
        total += home[1]
    taken, at = np.empty(total, np.uint8), 0
    for home in homes:
        _copy(home[0], home[1], taken, at)
        at += home[1]
    return taken


@kernel
def _copy(address: int, size: int, out: Bytes, at: int) -> None:
    source = numba.carray(_pointer(address), size, np.uint8)
    for byte in range(size):
        out[np.uint64(at + byte)] = source[byte]


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.types.int64), generate
