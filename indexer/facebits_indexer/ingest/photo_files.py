"""Finding the photos under a folder."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from facebits_core.errors import InputError, NotFoundError
from facebits_indexer.ingest.batches import Remark

_SUFFIXES = frozenset(
    [
        *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
        *(".heic", ".heif", ".hif", ".avif", ".webp"),
        *(".png", ".tif", ".tiff", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm"),
    ]
)
# What Synology and Windows leave among photos. Names that start with a dot are passed over too.
_LITTER = frozenset(["@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"])


class PhotoFile(NamedTuple):
    file: Path  # as the user would name it
    source: str  # the folder that was given, absolute
    path: str  # relative to `source`, with forward slashes


def find_photos(source: Path) -> tuple[list[PhotoFile], list[Remark]]:
    """A folder's photos in order of name, its own before its subfolders'; or the one file given."""
    try:
        is_folder = stat.S_ISDIR(source.stat().st_mode)
    except FileNotFoundError:
        raise NotFoundError(f"{source}: there is no such file or folder.") from None
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror}.") from None
    if not is_folder:
        return [PhotoFile(source, as_text(source.parent.resolve()), as_text(source.name))], []

    root = as_text(source.resolve())
    photos: list[PhotoFile] = []
    remarks: list[Remark] = []
    others: Counter[str] = Counter()
    for file in _walk(source, remarks):
        if file.suffix.lower() in _SUFFIXES:
            photos.append(PhotoFile(file, root, as_text(file.relative_to(source).as_posix())))
        else:
            others[file.suffix.lower() or "no extension"] += 1
    if others:
        kinds = ", ".join(f"{suffix}: {files:,}" for suffix, files in others.most_common(8))
        reason = f"files not named as photos were left out ({kinds})."
        remarks.append(Remark(str(source), reason, skipped=False))
    return photos, remarks


def as_text(path: str | os.PathLike[str]) -> str:
    """Ids are Unicode, so a name's bytes that are not UTF-8 are spelled out, as in `caf\\xe9`."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _walk(top: Path, remarks: list[Remark]) -> Iterator[Path]:
    """Follow links to folders, but enter no folder twice, so that loops end."""

    def unreadable(error: OSError) -> None:
        remarks.append(Remark(error.filename, f"cannot be read: {error.strerror}."))

    def wanted(names: list[str]) -> list[str]:
        return sorted(name for name in names if name[0] != "." and name.lower() not in _LITTER)

    root = top.resolve()
    entered = {root}
    for folder, subfolders, files in os.walk(top, onerror=unreadable, followlinks=True):
        yield from (Path(folder, name) for name in wanted(files))
        names, subfolders[:] = wanted(subfolders), []
        for name in names:
            path = Path(folder, name)
            real = path.resolve()
            # A link to elsewhere in the source must not take the place of the folder itself.
            linked_inside = path.is_symlink() and real.is_relative_to(root)
            if real in entered or linked_inside or real in root.parents:
                reason = "a link to a folder that is read anyway, or that holds the source."
                remarks.append(Remark(str(path), reason, skipped=False))
            else:
                entered.add(real)
                subfolders.append(name)
