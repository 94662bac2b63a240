"""Telling a backup from other files, so that writing one never destroys anything else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from facebits_core.errors import ExistsError
from facebits_core.files import replacing

MAGIC = b"facebits backup\n"


def is_backup(path: Path) -> bool:
    """By its first bytes alone."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


@contextmanager
def replacing_backup(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as file:
        if path.exists() and not is_backup(path):
            raise ExistsError(f"{path} exists and is not a backup. Choose another path.")
        yield file
