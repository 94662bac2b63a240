"""Telling other processes that this server is using a tenant's folder."""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from facebits_core.errors import StorageError


class Lease:
    """A shared lock, held while any block is inside, so that an idle tenant costs no descriptor.

    Removing a tenant takes the exclusive lock. Hence nothing of it is in use when it is erased,
    and no late call can reach the folder of a new tenant of the same name.
    """

    def __init__(self, folder: Path, confirm: Callable[[], None]) -> None:
        """`confirm` raises unless the folder is still the tenant's."""
        self._folder, self._confirm = folder, confirm
        self._users, self._held, self._lock = 0, ExitStack(), threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._confirm()
                with ExitStack() as held:
                    held.enter_context(folder_lock(self._folder, fcntl.LOCK_SH))
                    self._confirm()  # it may have been removed while we waited
                    self._held = held.pop_all()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._held.close()


@contextmanager
def folder_lock(folder: Path, kind: int = fcntl.LOCK_EX) -> Iterator[None]:
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise StorageError(f"{folder} cannot be opened as a folder: {error.strerror}.") from None
    try:
        fcntl.flock(descriptor, kind)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing is not enough if the process forked
        os.close(descriptor)
