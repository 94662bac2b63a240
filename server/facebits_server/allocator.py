"""Making glibc give freed memory back. It keeps some for each of many threads, which adds up."""

import ctypes

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_little() -> None:
    """For the whole process. By default these rise to 64 and 32 MiB, where `trim` cannot reach."""
    if _IS_GLIBC:
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 4 << 20)
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 4 << 20)  # above the messages of a stream


def trim() -> None:
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)
