"""Reading sources of faces, with progress and with remarks shown as they come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from facebits.commands.output import Exit, count, progress, say
from facebits_core.errors import InputError
from facebits_embedder.face_models import FaceModel
from facebits_indexer.ingest.batches import Batch, Remark, Source
from facebits_indexer.ingest.listing import no_photos, no_subfolders
from facebits_indexer.ingest.photo_files import PhotoFile, find_photos
from facebits_indexer.ingest.photos import Faces, PhotoSource


class Reading:
    """One command's pass over its input, which decides the exit code."""

    def __init__(self) -> None:
        self.faces = 0
        self.skipped = 0

    def photo_files(self, path: Path) -> list[PhotoFile]:
        photos, remarks = find_photos(path)
        self.show(*remarks)
        if not photos:
            raise no_photos(path)
        return photos

    def photo_source(
        self,
        path: Path,
        load_model: Callable[[], FaceModel],
        threads: int,
        subjects: str | None,
        faces: Faces | None,
    ) -> PhotoSource:
        photos = self.photo_files(path)
        if subjects and not any("/" in photo.path for photo in photos):
            raise no_subfolders(path)
        return PhotoSource(
            str(path), photos, load_model(), threads, folder_subjects=bool(subjects), faces=faces
        )

    @contextmanager
    def batches(self, source: Source) -> Iterator[Iterator[Batch]]:
        def reported() -> Iterator[Batch]:
            for batch in source.batches():
                self.show(*batch.remarks)
                self.faces += len(batch.ids)
                yield batch
                advance(batch.items)

        with progress(f"Reading {source.item}s", source.items) as advance:
            yield reported()

    def skip(self, message: str) -> None:
        self.skipped += 1
        say(f"Skipped {message}")

    def require_faces(self) -> None:
        if not self.faces:
            raise InputError("No usable face was found, so nothing was done.")

    def finish(self) -> None:
        if self.skipped:
            say(f"Skipped {count(self.skipped, 'item')}, listed above.")
            click.get_current_context().exit(Exit.PARTLY_DONE)

    def show(self, *remarks: Remark) -> None:
        for remark in remarks:
            if remark.skipped:
                self.skip(f"{remark.item}: {remark.reason}")
            else:
                say(f"Note: {remark.item}: {remark.reason}")
