"""The photos of a folder, for a command that reads them all."""

from pathlib import Path
from typing import NamedTuple

from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.walking import Walk, shortened
from facebits_indexer.ledger.naming import as_text


class PhotoFile(NamedTuple):
    file: Path  # as the user would name it
    source: str  # the folder that was given, absolute
    inside: str  # its path in `source`, with forward slashes
    path: str  # the same as valid Unicode, which ids are made of


def find_photos(source: Path) -> tuple[list[PhotoFile], list[Remark]]:
    """A folder's photos in order of name, its own before its subfolders'; or the one file given."""
    walk = Walk(source)
    folder, root = walk.folder, str(walk.root)
    photos = [PhotoFile(folder / path, root, path, as_text(path)) for path, _ in walk.photos()]
    return photos, [*walk.remarks, *shortened(walk.left_out, source)]


def folder_subject(path: str) -> str | None:
    folder, slash, _ = path.partition("/")
    return as_text(folder) if slash else None
