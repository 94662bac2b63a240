"""A gallery's folder: a lock, a pointer, and the generation that the pointer names.

Erasing needs a new LMDB environment while other processes may still map the old one, so it writes
a new generation and then swaps the pointer.
"""

import errno
import fcntl
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO, TypeAlias

from facebits_core.errors import ExistsError, NotFoundError, StorageError
from facebits_core.files import private, sync

FORMAT_VERSION = 1
_POINTER = "gallery.json"
_LOCK = "lock"
_UNFINISHED = "unfinished-gallery"  # marks what a killed `create` left, which the next may take
_GENERATION = re.compile(r"generation-[0-9a-f]{16}")

Stamp: TypeAlias = tuple[int, int]  # changes whenever the pointer is replaced


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._pointer = str(self.path / _POINTER)

    def holds_gallery(self) -> bool:
        return os.path.isfile(self._pointer)  # noqa: PTH113 - never raises, whatever the name

    def stamp(self) -> Stamp:
        try:
            status = os.stat(self._pointer)  # noqa: PTH116 - before every search, and twice as fast
        except (FileNotFoundError, NotADirectoryError):
            what = f"it holds no {_POINTER}" if self.path.is_dir() else "there is no such folder"
            raise NotFoundError(f"{self.path} is not a gallery: {what}.") from None
        except OSError as error:
            raise _refusal(self.path, error) from None
        return status.st_ino, status.st_ctime_ns

    def generation(self) -> Path:
        with self.explained():
            text = Path(self._pointer).read_bytes()
        try:
            pointer = json.loads(text)
            if pointer["format"] > FORMAT_VERSION:
                raise StorageError(
                    f"{self.path} has format {pointer['format']}, which is newer than the "
                    f"format {FORMAT_VERSION} of this facebits. Upgrade facebits."
                )
            if pointer["format"] > 0 and _GENERATION.fullmatch(name := pointer["generation"]):
                return self.path / str(name)
        except (ValueError, LookupError, TypeError):
            pass
        raise StorageError(f"{self.path} is damaged, or is not a gallery: {_POINTER} is not ours.")

    def disk_bytes(self) -> int:
        total = 0
        for parent, _, names in os.walk(self.path):
            for name in names:
                with suppress(FileNotFoundError):  # a writer swapped generations meanwhile
                    total += Path(parent, name).stat().st_size
        return total

    @contextmanager
    def locked(self, wait: bool = True) -> Iterator[None]:
        """Exclude other writers, in any thread or process. The kernel frees a dead one's lock."""
        with self.explained(), self._lock(wait) as file:
            try:
                yield
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if the process forked

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Make the folder, or take an empty one, and lock it."""
        with self.explained():
            self._refuse_if_taken()
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            sync(self.path.parent)
        with self.locked():
            self._refuse_if_taken()
            (self.path / _UNFINISHED).touch(0o600)
            yield
            (self.path / _UNFINISHED).unlink()

    @contextmanager
    def taken_over(self) -> Iterator[None]:
        """`claimed`, but a gallery may be there, however damaged."""
        with self.explained():
            ours = self.path.is_dir() and any(self._generations())
        with self.locked() if ours or self._has_our_pointer() else self.claimed():
            yield

    @contextmanager
    def next_generation(self) -> Iterator[Path]:
        """An empty generation to fill, which then replaces all others. Hold the lock."""
        generation = self.path / f"generation-{secrets.token_hex(8)}"
        generation.mkdir(0o700)
        draft = generation / _POINTER
        try:
            yield generation
            with open(draft, "w", opener=private) as file:
                json.dump({"format": FORMAT_VERSION, "generation": generation.name}, file)
            for path in (*generation.iterdir(), generation):
                self.hand_over(path)
                sync(path)
            sync(self.path)
        except BaseException:
            shutil.rmtree(generation)
            raise
        draft.replace(self._pointer)
        sync(self.path)
        self.delete_all_but(generation)

    def delete_all_but(self, generation: Path) -> None:
        """Hold the lock."""
        for other in self._others(generation):
            _delete(other)

    def hand_over(self, path: Path) -> None:
        """What root writes into another user's gallery must be that user's, to stay readable."""
        if os.geteuid() == 0 and (owner := self.path.stat()).st_uid != 0:
            os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def tidy(self) -> None:
        """Delete what a killed rewrite left, unless a writer is at work or we may not write."""
        with suppress(StorageError, OSError):
            if self._others(self.generation()):
                with self.locked(wait=False):
                    self.delete_all_but(self.generation())

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise _refusal(self.path, error) from error

    def _lock(self, wait: bool) -> TextIO:
        while True:
            with ExitStack() as opened:
                try:
                    file = opened.enter_context(open(self.path / _LOCK, "a", opener=private))
                except FileNotFoundError:
                    self.stamp()  # says so in the user's words
                    raise
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                with suppress(FileNotFoundError):  # the gallery may have gone while we waited
                    if os.path.samestat(os.fstat(file.fileno()), (self.path / _LOCK).stat()):
                        opened.pop_all()
                        return file

    def _generations(self) -> list[Path]:
        names = filter(_GENERATION.fullmatch, os.listdir(self.path))  # noqa: PTH208 - every write
        return [self.path / name for name in names]

    def _others(self, generation: Path) -> list[Path]:
        return [other for other in self._generations() if other.name != generation.name]

    def _has_our_pointer(self) -> bool:
        with suppress(StorageError):
            return bool(self.generation())
        return False

    def _refuse_if_taken(self) -> None:
        if self.holds_gallery():
            raise ExistsError(f"{self.path} is a gallery already. Open it, or choose another path.")
        if (self.path / _UNFINISHED).exists():
            return
        if self.path.exists() and (
            not self.path.is_dir() or any(entry.name != _LOCK for entry in self.path.iterdir())
        ):
            raise ExistsError(
                f"{self.path} exists and is not an empty folder. Choose another path."
            )


def _delete(folder: Path) -> None:
    """A process that is opening it just now may put a file back."""
    while os.path.lexists(folder):
        try:
            shutil.rmtree(folder)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
                raise


def _refusal(path: Path, error: OSError) -> StorageError:
    return StorageError(f"{path} cannot be read or written: {error.strerror}.")
