"""Reading the photos of a plan, in batches that are each worth a commit."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import tee
from typing import NamedTuple, TypeAlias

import numpy as np

from facebits_core.errors import InputError
from facebits_core.progress import checker, report
from facebits_embedder.face_models import FaceModel, PhotoFaces, embed_photos
from facebits_embedder.parallel import map_ahead
from facebits_indexer.ingest.batches import Batch
from facebits_indexer.ingest.planning import Plan, Task
from facebits_indexer.ledger.files import content_of

File: TypeAlias = tuple[str, bool]  # a photo's path, and whether the user chose its face's id
Reading: TypeAlias = tuple[int, PhotoFaces | InputError]  # with the digest of the file

_FIRST_BATCH, _LARGEST_BATCH = 32, 4096  # photos; each batch may be twice the one before
_SECONDS_A_BATCH = 1  # at most, which is the work that a kill loses


class Read(NamedTuple):
    task: Task
    content: int
    faces: PhotoFaces | InputError


@dataclass(frozen=True, slots=True, eq=False)
class ReadBatch(Batch):
    """Its faces get their ids only as they are stored."""

    photos: list[Read] = field(default_factory=list)


def read_files(
    model: FaceModel, files: list[File], all_faces: bool, threads: int
) -> Iterator[Reading]:
    """The digest comes first, so that a file which changes meanwhile counts as changed."""
    ahead, behind = tee(map_ahead(lambda file: (file[0], content_of(*file)), files, threads))
    found = embed_photos(model, (path for path, _ in ahead), threads, all_faces=all_faces)
    for faces, (_, content) in zip(found, behind, strict=True):
        yield content, faces


class PlannedPhotos:
    """A `Source`, read here or on the Ray cluster at the address `ray`."""

    item = "photo"
    holds_codes = False
    numbered = False

    def __init__(self, plan: Plan, model: FaceModel, threads: int, ray: str | None) -> None:
        self.name, self.items = str(plan.listing.name), len(plan.to_read)
        self.model: str | None = model.name
        self.columns = model.dimensions
        self._plan, self._face_model, self._threads, self._ray = plan, model, threads, ray

    def batches(self) -> Iterator[Batch]:
        photos: list[Read] = []
        most, done, since, check = _FIRST_BATCH, 0, time.monotonic(), checker()
        report("Reading photos", 0, self.items)
        for done, read in enumerate(self._read(), 1):
            if check:
                check()
            photos.append(read)
            due = len(photos) == most or time.monotonic() - since > _SECONDS_A_BATCH
            if due or done == self.items:
                yield self._batch(photos)
                report("Reading photos", done, self.items)
                photos, most, since = [], min(2 * most, _LARGEST_BATCH), time.monotonic()

    def in_full(self, task: Task) -> PhotoFaces | InputError:
        [faces] = embed_photos(
            self._face_model, [self._plan.file_of(task.photo)], 1, all_faces=True
        )
        return faces

    def _read(self) -> Iterator[Read]:
        plan = self._plan

        for all_faces in (False, True):
            if tasks := [task for task in plan.to_read if task.all_faces == all_faces]:
                files = [(plan.file_of(task.photo), task.photo.id is not None) for task in tasks]
                for task, reading in zip(tasks, self._read_files(files, all_faces), strict=True):
                    yield Read(task, *reading)

    def _read_files(self, files: list[File], all_faces: bool) -> Iterator[Reading]:
        if self._ray is None:
            return read_files(self._face_model, files, all_faces, self._threads)
        from facebits_indexer.distributed.photos import read_on_ray

        return read_on_ray(self._ray, self._face_model, self._plan.listing.root, files, all_faces)

    def _batch(self, photos: list[Read]) -> ReadBatch:
        found = [read.faces.embeddings for read in photos if isinstance(read.faces, PhotoFaces)]
        embeddings = np.concatenate([np.empty((0, self.columns), np.float32), *found])
        return ReadBatch(len(photos), [], embeddings, photos=photos)
