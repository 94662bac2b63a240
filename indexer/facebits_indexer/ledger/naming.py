"""How the faces of a photo are named, and the key by which they are found again."""

import os
import re
from os.path import normpath

from xxhash import xxh3_64_intdigest

_NUMBER = re.compile(r"(?:#([1-9][0-9]{0,8}))?")


def as_text(path: str | os.PathLike[str]) -> str:
    """Ids are Unicode, so a name's bytes that are not UTF-8 are spelled out, as in `caf\\xe9`."""
    name = os.fspath(path)
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def full_path(source: str, path: str) -> str:
    if path.startswith("/"):
        return path
    joined = f"{source.rstrip('/')}/{path}"
    return normpath(joined) if path.startswith("../") else joined


def stems(source: str, path: str) -> tuple[str, str]:
    """The id of a photo's first face, and the one that it gets if another photo has that."""
    return as_text(path), as_text(full_path(source, path))


def face_id(stem: str, number: int) -> str:
    return stem if number <= 1 else f"{stem}#{number}"


def split_id(id_: str, source: str, path: str) -> tuple[str, int] | None:
    """The stem and the number of a face that is named after its photo."""
    if id_ == path:
        return path, 1
    for stem in stems(source, path):
        if id_.startswith(stem) and (rest := _NUMBER.fullmatch(id_, len(stem))):
            return stem, int(rest[1] or 1)
    return None


def digest(text: str) -> int:
    """Never 0, which stands for none."""
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) or 1


def photo_key(source: str, path: str, id_: str | None = None) -> int:
    """A photo is known by its absolute path, so sources that overlap share it.

    A face whose id the user chose is known by that id, whichever photo it is taken from.
    """
    if id_ is None or split_id(id_, source, path):
        return digest(full_path(source, path))
    return digest(f"\0{id_}")
