"""A folder a person, with links to the photos or copies of them.

A list of what was put there lets a later run tidy up. It removes only a link of its own, or a copy
whose original is still there with the same bytes, so no photo is ever lost.
"""

from __future__ import annotations

import filecmp
import json
import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from facebits.sheets.members import Members
from facebits.sheets.originals import Faults, Originals
from facebits_core.errors import ExistsError, InputError, StorageError
from facebits_core.files import replacing
from facebits_core.progress import report
from facebits_core.results import Origin
from facebits_embedder.decoding import size_of

if TYPE_CHECKING:
    from facebits_indexer.gallery import Gallery

_LIST, _ALONE = ".facebits-folders.json", "alone"
_MAX_NAME_BYTES = 200  # of the usual 255, which leaves room for a number
# What some file system or a terminal takes for more than a letter.
_UNSAFE = re.compile('[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069/\\\\:*?"<>|]|^[-. ]|[. ]$')

Placed = dict[tuple[str, str], str]  # by folder and file name, the original's path


class Sorted(NamedTuple):
    folders: int
    photos: int  # one that shows two people counts twice
    faults: Faults


class Folders:
    def __init__(self, out: Path, copy: bool) -> None:
        """Refuses a folder of the user's own, before any work is done."""
        self._out, self._copy = out, copy
        self._earlier = _read_list(out)

    def fill(self, members: Members, gallery: Gallery, trusted: Path | None) -> Sorted:
        self._refuse_nesting({origin.source for origin in members.origins if origin})
        faults: Faults = {}
        wanted = dict.fromkeys(_wanted(members, Originals([gallery], trusted), faults))
        self._out.mkdir(0o700, parents=True, exist_ok=True)

        placed: Placed = {}
        for (folder, name), original in self._earlier.items():
            path = self._out / folder / name
            if path.parent.is_symlink():  # it leads out of here
                continue
            if (folder, original) in wanted and self._stands_for(path, original):
                placed[folder, name] = original
                del wanted[folder, original]
            elif _is_spare(path, original):
                path.unlink()
        for folder in {folder for folder, _ in self._earlier}:
            with suppress(OSError):  # it still holds something
                (self._out / folder).rmdir()

        new = self._named(list(wanted), placed)
        _write_list(self._out, placed | new)  # first, so that a run cut short is tidied up too
        for done, ((folder, name), original) in enumerate(new.items()):
            report("Sorting photos", done, len(new))
            self._put(self._out / folder / name, original)
        placed |= new
        return Sorted(len({folder for folder, _ in placed}), len(placed), faults)

    def _refuse_nesting(self, sources: set[str]) -> None:
        if not sources:
            raise InputError(
                "--folders needs faces that came from photos, and this gallery has none. "
                "Index a folder of photos."
            )
        out = Path(os.path.realpath(self._out))
        for source in sorted(source for source in sources if "\0" not in source):
            real = Path(os.path.realpath(source))
            if out.is_relative_to(real) or real.is_relative_to(out):
                raise InputError(
                    f"{self._out} and the indexed folder {source} lie one within the other, so "
                    "sorted photos would be taken for originals. Name a folder outside it."
                )

    def _named(self, wanted: list[tuple[str, str]], placed: Placed) -> Placed:
        """Give each photo its own file name, or that and a number if it is taken."""
        taken = {(folder, _folded(name)) for folder, name in placed}
        numbers: dict[tuple[str, str], Iterator[int]] = {}
        new: Placed = {}
        for folder, original in wanted:
            stem, suffix = os.path.splitext(os.path.basename(original))  # noqa: PTH119, PTH122
            stem, suffix = _safe(stem), _safe(f"_{suffix[:10]}")[1:]
            for number in numbers.setdefault((folder, _folded(stem + suffix)), count(1)):
                name = stem + f" ({number})" * (number > 1) + suffix
                path = self._out / folder / name
                if (folder, _folded(name)) not in taken and (
                    not os.path.lexists(path) or self._stands_for(path, original)
                ):
                    break
            taken.add((folder, _folded(name)))
            new[folder, name] = original
        return new

    def _stands_for(self, path: Path, original: str) -> bool:
        try:
            if path.is_symlink():
                return not self._copy and str(path.readlink()) == original
            return self._copy and filecmp.cmp(path, original)
        except OSError:
            return False

    def _put(self, path: Path, original: str) -> None:
        if path.parent.is_symlink() or path.parent.is_file():
            raise ExistsError(f"{path.parent} is in the way of a folder. Move it, and run again.")
        if os.path.lexists(path):  # `_named` found it to be what is wanted
            return
        path.parent.mkdir(0o700, exist_ok=True)
        if not self._copy:
            try:
                return path.symlink_to(original)
            except OSError as error:
                raise StorageError(
                    f"{path}: no link can be made: {error.strerror}. Where the file system has "
                    "no links, add --copy."
                ) from None
        partial = self._out / f".facebits-{os.urandom(4).hex()}.partial"
        status = Path(original).stat()
        try:
            shutil.copyfile(original, partial)
            os.utime(partial, ns=(status.st_atime_ns, status.st_mtime_ns))
            partial.rename(path)
        finally:
            partial.unlink(missing_ok=True)


def _wanted(members: Members, originals: Originals, faults: Faults) -> Iterator[tuple[str, str]]:
    """A folder and a photo's path for each face whose photo is in order."""
    files: dict[tuple[str, str], str] = {}

    def file_of(face_id: str, origin: Origin) -> str | None:
        if (photo := origin[:2]) not in files and photo not in faults:
            try:
                size_of(
                    file := originals.file_of(face_id, origin)
                )  # nothing but a photo is handed on
                files[photo] = str(file)
            except InputError as error:
                faults[photo] = str(error)
        return files.get(photo)

    for folder, rows in _folders(members):
        for row in rows:
            report("Checking photos", row, len(members.ids))
            if (origin := members.origins[row]) and (file := file_of(members.ids[row], origin)):
                yield folder, file


def _folders(members: Members) -> Iterator[tuple[str, range]]:
    names = {cluster: _safe(name) for cluster, name in members.names.items()}
    uses = Counter(map(_folded, names.values()))
    for cluster, rows in members.by_cluster():
        name = names.get(cluster)
        if name is None:
            yield f"cluster-{cluster}" if len(rows) > 1 else _ALONE, rows
        elif uses[_folded(name)] > 1 or re.fullmatch(rf"{_ALONE}|.*cluster-\d+", _folded(name)):
            yield f"{name} cluster-{cluster}", rows
        else:
            yield name, rows


def _safe(name: str) -> str:
    short = name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    return _UNSAFE.sub("_", short)


def _folded(name: str) -> str:
    """Some file systems tell neither cases nor Unicode's two spellings of a letter apart."""
    return unicodedata.normalize("NFC", name).casefold()


def _is_spare(path: Path, original: str) -> bool:
    """Whether nothing is lost with it."""
    try:
        if path.is_symlink():
            return str(path.readlink()) == original
        return not path.samefile(original) and filecmp.cmp(path, original, shallow=False)
    except (OSError, ValueError):
        return False


def _read_list(out: Path) -> Placed:
    if not os.path.lexists(out):
        return {}
    if not out.is_dir():
        raise ExistsError(f"{out} is no folder. Name a new folder, or an empty one.")
    if not (out / _LIST).exists():
        if any(not entry.name.startswith(".") for entry in out.iterdir()):
            raise ExistsError(
                f"{out} holds files that --folders did not put there. Name a new folder, or an "
                "empty one."
            )
        return {}
    try:
        entries = json.loads((out / _LIST).read_bytes())
        placed = {(folder, name): str(original) for folder, name, original in entries}
        if any(not part or _UNSAFE.search(part) for entry in placed for part in entry):
            raise ValueError
    except (ValueError, TypeError, RecursionError):
        raise StorageError(f"{out / _LIST} is damaged. Name a new folder.") from None
    return placed


def _write_list(out: Path, placed: Placed) -> None:
    with replacing(out / _LIST) as file:
        file.write(json.dumps([[*entry, original] for entry, original in placed.items()]).encode())
