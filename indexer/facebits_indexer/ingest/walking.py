"""Finding the photos under a folder."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path, PurePath
from typing import NamedTuple

from facebits_core.errors import InputError, NotFoundError
from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.file_kinds import PHOTO_SUFFIXES, why_litter, why_no_photo

_LISTED_A_REASON = 5


class _Folder(NamedTuple):
    prefix: str  # its path under the source, and a slash
    real: PurePath  # with links resolved


class Walk:
    """A folder, or one photo. Links are followed, but no folder is entered twice, so loops end."""

    def __init__(self, source: Path) -> None:
        try:
            self._status = source.stat()
        except FileNotFoundError:
            raise NotFoundError(f"{source}: there is no such file or folder.") from None
        except OSError as error:
            raise InputError(f"{source}: cannot be read: {error.strerror}.") from None
        self.is_folder = stat.S_ISDIR(self._status.st_mode)
        self.folder = source if self.is_folder else source.parent  # as the user would name it
        self.root = self.folder.resolve()
        self.remarks: list[Remark] = []
        self.left_out: list[Remark] = []  # what is no photo
        self.unread: set[str] = set()  # paths that may be or hold photos
        self._source = source
        self._entered: set[PurePath] = {self.root}

    def photos(self) -> Iterator[tuple[str, os.stat_result | None]]:
        """In order of name, a folder's own before its subfolders'. None: it cannot be read."""
        if not self.is_folder:
            yield self._source.name, self._status
            return
        waiting = [_Folder("", self.root)]
        while waiting:
            folder, subfolders = waiting.pop(), list[_Folder]()
            try:
                # A file's status is quicker to get from its open folder than by its whole path.
                opened = os.open(self.root / folder.prefix, os.O_RDONLY | os.O_DIRECTORY)
                try:
                    yield from self._photos_in(opened, folder, subfolders)
                finally:
                    os.close(opened)
            except OSError as error:
                self._cannot_read(folder.prefix.rstrip("/"), error)
            waiting += reversed(subfolders)

    def _photos_in(
        self, opened: int, folder: _Folder, subfolders: list[_Folder]
    ) -> Iterator[tuple[str, os.stat_result | None]]:
        prefix = folder.prefix
        for entry in sorted(os.scandir(opened), key=attrgetter("name")):
            name = entry.name
            path, suffix = prefix + name, name.rpartition(".")[2].lower()
            named_as_photo = suffix in PHOTO_SUFFIXES and name[0] != "."
            try:
                if not named_as_photo and (reason := why_litter(name)):
                    self._leave_out(path, reason)
                elif entry.is_dir():
                    subfolders += self._enter(path, folder.real / name, entry.is_symlink())
                elif named_as_photo or not (reason := why_no_photo(entry, suffix, opened)):
                    yield path, os.stat(name, dir_fd=opened)
                else:
                    self._leave_out(path, reason)
            except OSError as error:
                if named_as_photo:
                    self.unread.add(path)
                    yield path, None
                else:
                    self._cannot_read(path, error)

    def _enter(self, path: str, place: PurePath, is_link: bool) -> list[_Folder]:
        real = Path(place).resolve() if is_link else place
        # A link to elsewhere in the source must not take the place of the folder itself.
        if real in self._entered or (
            is_link and (real.is_relative_to(self.root) or real in self.root.parents)
        ):
            self._leave_out(path, "a link to a folder that is read anyway, or holds the source.")
            return []
        self._entered.add(real)
        return [_Folder(f"{path}/", real)]

    def _leave_out(self, path: str, reason: str) -> None:
        self.left_out.append(Remark(shown(self.folder, path), reason, skipped=False))

    def _cannot_read(self, path: str, error: OSError) -> None:
        self.unread.add(path)
        reason = f"cannot be read: {error.strerror}."
        if isinstance(error, FileNotFoundError):
            reason = "a link to something that is not there, or it was deleted just now."
        self.remarks.append(Remark(str(self.folder / path), reason))


def shown(folder: Path, path: str) -> str:
    """`str(folder / path)`, several times faster."""
    start = str(folder)
    return path if start == "." or path[0] == "/" else f"{start.rstrip('/')}/{path}"


def shortened(left_out: list[Remark], source: Path) -> Iterator[Remark]:
    """The first few for each reason, and a count of the rest."""
    by_reason: dict[str, list[Remark]] = defaultdict(list)
    for remark in left_out:
        by_reason[remark.reason].append(remark)
    for reason, remarks in by_reason.items():
        yield from remarks[:_LISTED_A_REASON]
        if rest := len(remarks[_LISTED_A_REASON:]):
            words = f"{reason[:-1]}. `facebits index --verbose` lists them."
            yield Remark(f"{source}, {rest:,} more", words, skipped=False)
