"""Advice to the kernel about an array's pages."""

import ctypes
import mmap
from typing import Any

from numpy.typing import NDArray

_LIBC = ctypes.CDLL(None)
_HUGE_PAGE = 1 << 21


def unmap(piece: NDArray[Any]) -> None:
    """Stop counting a piece of LMDB's map as this process's memory. It stays in the file cache."""
    _advise(piece, mmap.PAGESIZE, mmap.MADV_DONTNEED)


def fill_in_bulk(piece: NDArray[Any]) -> None:
    """Ask for huge pages. They are quicker to fill and to search, but clearing one takes longer
    than a single add may."""
    if hasattr(mmap, "MADV_HUGEPAGE"):
        _advise(piece, _HUGE_PAGE, mmap.MADV_HUGEPAGE)


def _advise(piece: NDArray[Any], page: int, advice: int) -> None:
    start = piece.ctypes.data // page * page
    end = -(-(piece.ctypes.data + piece.nbytes) // page) * page
    _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)
