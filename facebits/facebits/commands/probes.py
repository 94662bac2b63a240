"""The probes of a command: photos, array files, or stored faces."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from facebits.commands.reading import Reading
from facebits_core.errors import InputError, NotFoundError
from facebits_embedder.face_models import face_model_of
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.adding import require_compatible
from facebits_indexer.ingest.array_files import ArraySource, is_array_file
from facebits_indexer.ingest.batches import Source, as_argument
from facebits_indexer.ingest.photo_files import PhotoFile
from facebits_indexer.ingest.photos import PhotoSource
from facebits_indexer.ledger.naming import as_text


class Probes(NamedTuple):
    names: list[str]
    faces: dict[str, Any]  # as a gallery's methods take them


class ProbeReading(Reading):
    def __init__(self, gallery: Gallery, models: Path | None, threads: int) -> None:
        super().__init__()
        self._gallery, self._models, self._threads = gallery, models, threads

    def probes(self, given: tuple[str, ...], *, stored: bool = False) -> Iterator[Probes]:
        """In batches, none of them empty, and at least one. `stored`: they are ids, not paths."""
        if stored:
            self.faces = len(given)
            yield Probes(list(given), {"stored": given})
            return
        for source in self._sources(list(map(Path, given))):
            with self.batches(source) as batches:
                yield from (
                    Probes([*b.ids], as_argument(source, b.values)) for b in batches if b.ids
                )
        self.require_faces()

    def photos(self, paths: list[Path], alone: bool) -> list[PhotoFile]:
        """A fault in a probe that is `alone` fails the command."""
        photos: list[PhotoFile] = []
        for path in paths:
            try:
                photos += (one._replace(path=as_text(one.file)) for one in self.photo_files(path))
            except (InputError, NotFoundError) as error:
                self._skip_unless(alone, error)
        return photos

    def _sources(self, paths: list[Path]) -> Iterator[Source]:
        """Photos that follow each other make one source, so that they share the threads."""
        alone = len(paths) == 1
        for are_arrays, run in groupby(paths, is_array_file):
            if are_arrays:
                yield from self._array_files(list(run), alone)
            elif photos := self.photos(list(run), alone):
                model = face_model_of(self._gallery.embedder, self._models)
                yield PhotoSource("the probes", photos, model, self._threads, faces="main")

    def _array_files(self, paths: list[Path], alone: bool) -> Iterator[Source]:
        for path in paths:
            try:
                source = ArraySource(path)
                require_compatible(source, self._gallery)
            except (InputError, NotFoundError) as error:
                self._skip_unless(alone, error)
            else:
                yield source

    def _skip_unless(self, alone: bool, error: Exception) -> None:
        if alone:
            raise error
        self.skip(str(error))
