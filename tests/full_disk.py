"""Every kind of change, on a disk with less and less room.

`python -m tests.full_disk SMALL_DISK ELSEWHERE` really fills the file system at SMALL_DISK.
"""

import shutil
import sys
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from facebits import Gallery
from facebits_core.errors import StorageError
from tests.changes import KINDS, History, small_embedder

_MAX_DISK = 64 << 20


def squeeze(history, leaving, cause):
    """`leaving(room)` is a block in which the disk takes only that many bytes more."""
    now, refused = history.first, set()
    for room in [1 << 22, 0, 60_000, 150_000, 1 << 22]:
        for kind in KINDS:
            change, failure = history.draw(kind), None
            changed = history.after(change, now)
            with leaving(room):
                try:
                    history.make(change, now)
                except StorageError as error:
                    failure = str(error)
                found = history.contents()  # reading needs no room
            assert found == (now if failure else changed), (room, kind, failure)
            assert failure is None or (cause in failure and room < 1 << 22), (room, kind, failure)
            assert len(list(history.path.iterdir())) == 3  # the lock, the pointer, one generation
            now, refused = found, refused | ({kind} if failure else set())
    assert refused >= set(KINDS) - {"remove"}  # a removal mostly fits in pages that LMDB has freed


@contextmanager
def _filled(disk, room):
    with (disk / "filler").open("wb", 0) as filler:
        with suppress(OSError):
            while filler.write(bytes(1 << 16)):
                pass
        filler.truncate(max(0, filler.tell() - room))
    try:
        yield
    finally:
        (disk / "filler").unlink()


def main(disk, elsewhere):
    assert shutil.disk_usage(disk).total <= _MAX_DISK, "This would fill a disk that is not small."
    history = History(disk / "gallery", elsewhere / "backup", seed=0)
    squeeze(history, partial(_filled, disk), "No space left on device")
    with Gallery.open(history.path) as gallery:
        with _filled(disk, 0):
            assert gallery.backup(elsewhere / "backup") == len(gallery)
        for room in (0, 20_000, 100_000):
            with _filled(disk, room):
                _refused(partial(gallery.backup, disk / "backup"))
        with _filled(disk, 0):
            _refused(partial(Gallery.create, disk / "new", small_embedder()))
    assert len(Gallery.create(disk / "new", small_embedder())) == 0
    assert sorted(entry.name for entry in disk.iterdir()) == ["gallery", "new"]
    print("A full disk lost nothing.")


def _refused(call):
    try:
        call()
    except StorageError as error:
        if "No space left on device" in str(error):
            return
        raise
    raise AssertionError(f"{call} found room.")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
