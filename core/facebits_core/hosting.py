"""How work asks a server that shares a machine among many calls for memory and for the cores.

As with progress, it goes to whoever hosts the calling thread. With no host, all is granted.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Literal, Protocol, TypeAlias

Heavy: TypeAlias = Literal["photos", "batch"]


class Host(Protocol):
    def claim(self, size: int) -> None: ...

    def turn(self, work: Heavy, faces: int) -> AbstractContextManager[None]: ...


_host: ContextVar[Host | None] = ContextVar("host", default=None)


@contextmanager
def hosted_by(host: Host) -> Iterator[None]:
    before = _host.set(host)
    try:
        yield
    finally:
        _host.reset(before)


def claim(size: int) -> None:
    """Before taking about that many bytes until the call ends. It may raise `BusyError`."""
    if host := _host.get():
        host.claim(size)


def turn(work: Heavy, faces: int) -> AbstractContextManager[None]:
    """For work that keeps the cores busy. Entering it may wait, or raise `BusyError`."""
    host = _host.get()
    return nullcontext() if host is None else host.turn(work, faces)
