"""What an open gallery holds on to: its folder, its key, and the generation that is current."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from facebits_core import progress
from facebits_core.errors import StateError, StorageError
from facebits_core.keys import Key
from facebits_indexer.engines import CPU, Engine
from facebits_indexer.generation import Generation, open_generation
from facebits_indexer.keyring import Keyring
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.folder import Folder, Stamp


class Handle:
    def __init__(
        self, path: Path, key: Key | None, models: Path | None, threads: int, engine: Engine = CPU
    ) -> None:
        self.folder, self.keyring = Folder(path), Keyring(key)
        self.models, self.threads, self.engine = models, threads, engine
        self._current: tuple[Stamp, Generation] | None = self._open_current()
        self.keyring.check(self._current[1])

    def generation(self) -> Generation:
        current = self._current
        if current is None:
            raise StateError(f'Gallery "{self.folder.path.name}" is closed. Open it again.')
        if self.folder.stamp() != current[0] or current[1].store.inherited:
            current = self._current = self._open_current()
        self.keyring.check(current[1])
        return current[1]

    def snapshot(self) -> Snapshot:
        return Snapshot(self.generation(), self.engine)

    @contextmanager
    def writing(self) -> Iterator[Snapshot]:
        """The gallery as it is, which no other writer changes until the block ends."""
        with self.folder.locked():
            progress.check()  # the wait may have outlasted the caller's interest
            generation = self.generation()
            generation.store.recover()
            snapshot = Snapshot(generation, self.engine)
            self.folder.delete_all_but(snapshot.store.folder)  # what a killed rewrite left
            yield snapshot

    def close(self) -> None:
        self._current = None

    def _open_current(self) -> tuple[Stamp, Generation]:
        while True:
            stamp = self.folder.stamp()
            try:
                return stamp, open_generation(self.folder.generation())
            except StorageError:
                if self.folder.stamp() == stamp:  # otherwise a writer swapped it meanwhile
                    raise
