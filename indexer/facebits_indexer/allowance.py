"""Letting a caller refuse a write by its true size, which is known only under the lock."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeAlias

# Given the new faces and the bytes, it raises, or makes the block that the write is done in.
Claim: TypeAlias = Callable[[int, int], AbstractContextManager[None]]

_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)


@contextmanager
def allowing(claim: Claim) -> Iterator[None]:
    """For the writes of this thread."""
    before = _claim.set(claim)
    try:
        yield
    finally:
        _claim.reset(before)


def claiming(faces: int, disk_bytes: int) -> AbstractContextManager[None]:
    claim = _claim.get()
    return nullcontext() if claim is None else claim(faces, disk_bytes)
