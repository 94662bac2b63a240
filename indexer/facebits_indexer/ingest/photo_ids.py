"""The ids of photos' faces, in a gallery that several sources feed."""

from collections import defaultdict
from itertools import count, takewhile
from pathlib import PurePath
from typing import TYPE_CHECKING

from facebits_core.results import Origin

if TYPE_CHECKING:  # embedding alone should not wait for the search kernels to load
    from facebits_indexer.gallery import Gallery


def face_id(photo_id: str, number: int) -> str:
    return photo_id if number <= 1 else f"{photo_id}#{number}"


def long_id(source: str, name: str) -> str:
    return f"{PurePath(source).as_posix().rstrip('/')}/{name}"


class PhotoIds:
    """Keeps one run from replacing or removing any face but those of its own photos."""

    def __init__(self, gallery: "Gallery") -> None:
        self.lengthened = 0
        self._gallery = gallery
        self._settled: set[str] = set()
        self._revisited: dict[str, Origin] = {}  # by their main face's id, photos stored before

    def settle(self, ids: list[str], origins: list[Origin]) -> list[str]:
        """Put the source in front of a photo's ids where any of them is another face's."""
        rows_by_photo: dict[tuple[str, str], list[int]] = defaultdict(list)
        for row, origin in enumerate(origins):
            rows_by_photo[origin.source, origin.path].append(row)
        settled = list(ids)
        for (source, path), rows in rows_by_photo.items():
            origin = origins[rows[0]]
            long_ids = [long_id(source, ids[row]) for row in rows]
            # A long id is kept even once the short one is free, or the photo would be there twice.
            if any(name in self._gallery for name in long_ids) or any(
                ids[row] in self._gallery and not self._is_of(origin, ids[row]) for row in rows
            ):
                for row, name in zip(rows, long_ids, strict=True):
                    settled[row] = name
                self.lengthened += len(rows)
                path = long_id(source, path)
            if face_id(path, 2) in self._gallery:
                self._revisited[path] = origin
        self._settled.update(settled)
        return settled

    def left_over(self) -> list[str]:
        """Faces that these photos gave in an earlier run, and no longer give."""
        return [
            name
            for path, origin in self._revisited.items()
            for name in takewhile(self._gallery.__contains__, (face_id(path, n) for n in count(2)))
            if name not in self._settled and self._is_of(origin, name)
        ]

    def _is_of(self, photo: Origin, stored_id: str) -> bool:
        stored = self._gallery.faces([stored_id])[0].origin
        return stored is not None and (stored.source, stored.path) == (photo.source, photo.path)
