"""Writing files that are private, whole, and on disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from facebits_core.errors import StorageError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file whole or not at all, for its owner's eyes only. It survives a power cut.

    It is opened at once, so that an unwritable place fails before the work rather than after.
    """
    partial = path.with_name(f".facebits-{os.urandom(4).hex()}.partial")
    try:
        if path.is_dir():
            raise StorageError(f"{path} is a folder. Name a file to write.")
        with open(partial, "xb", opener=private) as file:
            yield file
        sync(partial)  # by name, as the writer may have closed the file
        partial.replace(path)
        with suppress(PermissionError):  # a folder that we may write to but not list
            sync(path.parent)
    except OSError as error:
        raise StorageError(f"{path}: cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def private(path: str | Path, flags: int) -> int:
    """An `opener` that makes files for their owner alone."""
    return os.open(path, flags, 0o600)


def sync(path: Path) -> None:
    """Put a file's content, or a folder's list of names, on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
