"""Checks on a photo's file, before it is decoded or sent. Errors do not say which photo it was."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facebits_core import limits
from facebits_core.errors import LimitError, PhotoError, UnreadPhotoError


def checked_size(photo: str | os.PathLike[str] | bytes) -> int:
    if isinstance(photo, bytes):
        size = len(photo)
    elif "\0" in os.fspath(photo):
        raise PhotoError("a path cannot hold a NUL character.")
    else:
        with reading_photo():
            status = Path(photo).stat()
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise PhotoError("not an ordinary file.")
        size = status.st_size
    if size > limits.MAX_PHOTO_BYTES:
        raise LimitError(
            f"{size:,} bytes; the limit is {limits.MAX_PHOTO_BYTES:,} (FACEBITS_MAX_PHOTO_BYTES)."
        )
    return size


@contextmanager
def reading_photo() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnreadPhotoError(f"cannot be read: {error.strerror}.") from None
