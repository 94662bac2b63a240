"""The photos behind faces. An origin is only a claim, since a gallery may be somebody else's."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypeAlias

from facebits_core.errors import PhotoError
from facebits_core.photo_files import checked_size
from facebits_core.results import Face, Origin
from facebits_indexer.gallery import Gallery
from facebits_indexer.ledger.files import Freshness
from facebits_indexer.ledger.naming import full_path

Faults: TypeAlias = dict[tuple[str, str], str]  # what is wrong with a photo, by source and path


class Originals:
    def __init__(self, galleries: list[Gallery], trusted: Path | None) -> None:
        """Any client of a server may name any file. Outside `trusted`, it has to know its bytes."""
        self._served = not all(isinstance(gallery, Gallery) for gallery in galleries)
        self._trusted = trusted and Path(os.path.realpath(trusted))
        self._ledgers = [Freshness(gallery.ledger.read()) for gallery in galleries]

    def file_of(self, face_id: str, origin: Origin) -> Path:
        """An ordinary file that is as it was indexed. It may yet be no photo."""
        file, face = Path(full_path(*origin[:2])), Face(face_id, None, {}, origin)
        if not origin.source or not file.is_absolute():
            raise PhotoError("its folder is not known.")
        checked_size(file)
        unchanged = {ledger.unchanged(face) for ledger in self._ledgers}
        if False in unchanged:
            raise PhotoError("it has changed since it was indexed. Index it again.")
        if self._served and True not in unchanged and self._trusted not in file.resolve().parents:
            raise PhotoError(
                "the server has no record that the face came from this very file. If it did, give "
                "--photos-in FOLDER."
            )
        return file
