"""How long work says how far it is, and learns that it is to stop.

Both go to whoever watches the calling thread, so the functions in between pass nothing along.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeAlias

from facebits_core.errors import InputError


class Progress(NamedTuple):
    """`done` of the `total` steps of one stage. A total of 0 is not known."""

    stage: str
    done: int
    total: int


Listener: TypeAlias = Callable[[Progress], object]
Check: TypeAlias = Callable[[], object]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_check: ContextVar[Check | None] = ContextVar("check", default=None)


@contextmanager
def watching(listener: Listener | None = None, *, check: Check | None = None) -> Iterator[None]:
    """Either callback stops the work by raising. `check` is called often, and from any thread.

    One that is left out stays as an outer block set it.
    """
    if listener is not None and not callable(listener):
        raise InputError(f"progress must be a function, not {type(listener).__name__}.")
    listening, checking = _listener.set(listener or _listener.get()), _check.set(check or checker())
    try:
        yield
    finally:
        _listener.reset(listening)
        _check.reset(checking)


def unstoppable() -> AbstractContextManager[None]:
    """For work that later callers need too, which short deadlines would never let finish."""
    return watching(check=lambda: None)


def checker() -> Check | None:
    """The watcher's check, to hand to other threads."""
    return _check.get()


def check() -> None:
    """Let the watcher stop the work here."""
    if watcher := checker():
        watcher()


def report(stage: str, done: int = 0, total: int = 0) -> None:
    """Call it only where stopping loses nothing."""
    check()
    if listener := _listener.get():
        listener(Progress(stage, done, total))
