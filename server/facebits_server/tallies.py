"""Counting the faces of a folder's galleries, without opening those that have not changed."""

import time
from pathlib import Path
from typing import NamedTuple

from facebits_indexer.handle import Handle
from facebits_indexer.store.data_file import DATA_FILE
from facebits_indexer.store.folder import Folder

_SETTLED_NS = 2 * 10**9  # a file's time is coarse, so a younger one may change and keep it


class Tally(NamedTuple):
    faces: int
    removed: int


class Tallies:
    """It works apart from the shelf, where it would push out the galleries that are in use."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._known: dict[str, tuple[tuple[Path, int], Tally]] = {}

    def of(self, name: str) -> Tally:
        folder = Folder(self._folder / name)
        file = folder.generation() / DATA_FILE
        try:
            changed = file.stat().st_ctime_ns
        except OSError:  # just swapped, or damaged: opening it will tell
            changed = time.time_ns()
        settled = changed < time.time_ns() - _SETTLED_NS
        if (known := self._known.get(name)) and known[0] == (file, changed):
            return known[1]
        snapshot = Handle(folder.path, None, None, 1).snapshot()
        tally = Tally(snapshot.faces, snapshot.moment.counts.removed)
        if settled:
            self._known[name] = (file, changed), tally
        return tally

    def forget(self, name: str) -> None:
        self._known.pop(name, None)
