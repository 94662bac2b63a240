"""What a folder or a manifest says of its photos, before any of them is opened."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from facebits_core.errors import InputError
from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.photo_files import folder_subject
from facebits_indexer.ingest.walking import Walk
from facebits_indexer.ledger.files import stamp_of
from facebits_indexer.ledger.naming import digest

PHOTOS_A_PAGE = 1 << 13
_CANONICAL = json.JSONEncoder(sort_keys=True)


class Listed(NamedTuple):
    """A subject or metadata is None where the source says nothing of it, and else may be empty."""

    key: int
    stamp: int  # 0 if the file cannot be reached
    path: str  # from the listing's root
    subject: str | None = None
    metadata: dict[str, Any] | None = None
    id: str | None = None  # unless its face is named after its path


class Page(NamedTuple):
    """Some `Listed` photos by column, since an object each would double the time for a million."""

    keys: Sequence[int]
    stamps: Sequence[int]
    paths: Sequence[str]
    subjects: Sequence[str | None]
    metadata: Sequence[dict[str, Any] | None]
    ids: Sequence[str | None]

    def photo(self, row: int) -> Listed:
        return Listed._make([column[row] for column in self])


class Listing(Protocol):
    name: Path  # for messages
    folder: Path  # what paths start from, as the user would name it
    root: str  # the same, absolute
    source: int  # see `Entry.source`
    remarks: list[Remark]
    left_out: list[Remark]

    def pages(self) -> Iterator[Page]:
        """At least one photo. The other methods and the remarks hold once it is exhausted."""

    def may_hold(self, path: str) -> bool:
        """Whether a photo that was not listed may be there all the same."""


class FolderListing:
    def __init__(self, source: Path, folder_subjects: bool) -> None:
        self._walk, self._folder_subjects = Walk(source), folder_subjects
        self.name, self.folder, self.root = source, self._walk.folder, str(self._walk.root)
        self.source = digest(self.root)
        self.remarks, self.left_out = self._walk.remarks, self._walk.left_out

    def pages(self) -> Iterator[Page]:
        photos, found, labelled = self._walk.photos(), False, False
        start = f"{self.root.rstrip('/')}/"
        while True:
            keys, stamps, paths = [], [], []
            for path, status in islice(photos, PHOTOS_A_PAGE):
                keys.append(key := digest(start + path))  # its `photo_key`
                stamps.append(stamp_of(key, status))
                paths.append(path)
            if not paths:
                break
            blank = [None] * len(paths)
            subjects = list(map(folder_subject, paths)) if self._folder_subjects else blank
            found, labelled = True, labelled or any(subjects)
            yield Page(keys, stamps, paths, subjects, blank, blank)
        if not found:
            raise no_photos(self.name)
        if self._folder_subjects and not labelled:
            raise no_subfolders(self.name)

    def may_hold(self, path: str) -> bool:
        if not self._walk.is_folder:
            return True
        while path not in self._walk.unread:
            if not path:
                return False
            path = path.rpartition("/")[0]
        return True


def subject_digest(subject: str | None) -> int:
    return 0 if subject is None else digest(subject)


def metadata_digest(metadata: dict[str, Any] | None) -> int:
    return 0 if metadata is None else digest(_CANONICAL.encode(metadata))


def no_photos(folder: Path) -> InputError:
    return InputError(f"{folder}: there are no photos in this folder or below it.")


def no_subfolders(folder: Path) -> InputError:
    return InputError(
        f"{folder} has no subfolders with photos, so --subjects folders finds no subject. "
        "Give the folder that holds one folder a person."
    )
