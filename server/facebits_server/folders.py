"""A folder of galleries on disk: their names, and erasing them."""

import os
import re
import secrets
import shutil
from pathlib import Path

from facebits_core import progress
from facebits_core.errors import InputError, StorageError
from facebits_core.files import sync
from facebits_indexer.store.folder import Folder

_NAME = re.compile(r"(?!\.)[^/\\\x00-\x1f\x7f\ud800-\udfff]+")
_MAX_NAME_BYTES = 200  # file systems allow 255
_ERASING = ".erasing-"


def prepare_root(root: Path) -> None:
    if Folder(root).holds_gallery():
        raise InputError(f"{root} is a gallery. Name the folder that holds it.")
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"{root} cannot be a folder of galleries: {error.strerror}.") from None


def is_gallery_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and len(name.encode()) <= _MAX_NAME_BYTES


def gallery_path(folder: Path, name: str) -> Path:
    if not is_gallery_name(name):
        raise InputError(
            f"{name[:_MAX_NAME_BYTES]!r} cannot name a gallery. A name has 1 to "
            f"{_MAX_NAME_BYTES} bytes, no slash or control character, and no leading dot."
        )
    return folder / name


def gallery_names(folder: Path) -> list[str]:
    try:
        paths = [path for path in folder.iterdir() if is_gallery_name(path.name)]
    except OSError as error:
        raise StorageError(f"{folder} cannot be listed: {error.strerror}.") from None
    return sorted(path.name for path in paths if Folder(path).holds_gallery())


def erase_gallery(path: Path) -> None:
    """It goes at once, when its writers are done. Of a symbolic link, only the link goes."""
    with Folder(path).locked():
        progress.check()  # the wait may have outlasted the caller's interest
        path.rename(path.with_name(_ERASING + secrets.token_hex(8)))
        sync(path.parent)
    finish_erasing(path.parent)


def finish_erasing(folder: Path) -> None:
    """Also what a killed `erase_gallery` left. Others may be doing the same."""
    for path in folder.glob(_ERASING + "*"):
        if path.is_symlink():
            path.unlink(missing_ok=True)
        shutil.rmtree(path, ignore_errors=True)
        if os.path.lexists(path):
            shutil.rmtree(path, ignore_errors=False)  # for the reason
