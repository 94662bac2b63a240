"""A table that lists photos, with their subjects, ids and metadata."""

import os
from collections.abc import Iterator
from itertools import islice
from os.path import normpath
from pathlib import Path
from typing import TYPE_CHECKING

from facebits_core.errors import InputError
from facebits_core.inputs import check_name, metadata_json
from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.listing import PHOTOS_A_PAGE, Listed, Page
from facebits_indexer.ledger.files import chosen_key, stamp_of
from facebits_indexer.ledger.naming import digest, full_path, photo_key
from facebits_indexer.tables import open_table

if TYPE_CHECKING:
    from facebits_indexer.tables.table import Row


class ManifestListing:
    """Paths are absolute, or start from the manifest's own folder."""

    def __init__(self, path: Path) -> None:
        self._table = open_table(path, headings=("path",))
        self.name, self.folder, self.root = path, path.parent, str(path.parent.resolve())
        self.source = digest(full_path(self.root, path.name))
        self.remarks: list[Remark] = []
        self.left_out: list[Remark] = []
        self._understood = True  # every row

    def pages(self) -> Iterator[Page]:
        photos = self._photos()
        while some := list(islice(photos, PHOTOS_A_PAGE)):
            yield Page(*zip(*some, strict=True))

    def _photos(self) -> Iterator[Listed]:
        seen: set[int] = set()
        reached = False
        for row in self._table.rows("path", "subject", "id"):
            try:
                photo = self._photo(row)
            except InputError as error:
                self.remarks.append(Remark(row.where, str(error)))
                self._understood = False
                continue
            if photo.key in seen:
                reason = f"an earlier row has the same {'path' if photo.id is None else 'id'}."
                self.remarks.append(Remark(row.where, reason))
                continue
            seen.add(photo.key)
            reached = reached or bool(photo.stamp)
            yield photo
        if not seen:
            raise InputError(f"{self.name}: it lists no photos.")
        if not reached:
            raise InputError(
                f"{self.name}: none of its photos is there. A path is absolute, or starts from "
                f"the manifest's own folder, as in {full_path(self.root, photo.path)}."
            )

    def may_hold(self, path: str) -> bool:
        return not self._understood

    def _photo(self, row: "Row") -> Listed:
        if row.fault:
            raise InputError(row.fault)
        written, subject, id_ = row.cells
        if not written or "\0" in written:
            raise InputError("its path is empty or holds a NUL character.")
        for name, what in ((subject, "its subject"), (id_, "its id")):
            if name is not None:
                check_name(name, what)
        if row.metadata:
            metadata_json(row.metadata, "its metadata")
        path, status = self._find(written)
        file = full_path(self.root, path)
        key = photo_key(self.root, path, id_)
        if id_ is not None and key == digest(file):  # it is the path, spelled out
            id_ = None
        stamp = stamp_of(chosen_key(key, file) if id_ else key, status)
        subject = subject or ("" if self._table.has("subject") else None)
        return Listed(key, stamp, path, subject, row.metadata or {}, id_)

    def _find(self, written: str) -> tuple[str, os.stat_result | None]:
        """The path as written, or else with Windows' backslashes turned."""
        path = normpath(written)
        try:
            return path, os.stat(full_path(self.root, path))  # noqa: PTH116 - twice as fast
        except (OSError, UnicodeEncodeError):
            return self._find(written.replace("\\", "/")) if "\\" in written else (path, None)
