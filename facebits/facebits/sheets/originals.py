"""The photos behind faces. An origin is only a claim, since a gallery may be somebody else's."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from facebits_core.errors import PhotoError
from facebits_core.photo_files import checked_size
from facebits_core.results import Face, Origin
from facebits_indexer.ledger.files import Freshness
from facebits_indexer.ledger.naming import full_path

if TYPE_CHECKING:
    from facebits_indexer.gallery import Gallery


Faults: TypeAlias = dict[tuple[str, str], str]  # what is wrong with a photo, by source and path


class Originals:
    def __init__(self, galleries: list[Gallery]) -> None:
        self._ledgers = [Freshness(gallery.ledger.read()) for gallery in galleries]

    def file_of(self, face_id: str, origin: Origin) -> Path:
        """An ordinary file that is as it was indexed. It may yet be no photo."""
        file, face = Path(full_path(*origin[:2])), Face(face_id, None, {}, origin)
        if not origin.source or not file.is_absolute():
            raise PhotoError("its folder is not known.")
        checked_size(file)
        if any(ledger.unchanged(face) is False for ledger in self._ledgers):
            raise PhotoError("it has changed since it was indexed. Index it again.")
        return file
