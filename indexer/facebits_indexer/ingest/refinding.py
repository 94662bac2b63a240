"""Finding stored faces in their photos again, to embed them with another face model."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facebits_core.arrays import Codes, Embeddings
from facebits_core.errors import InputError
from facebits_core.photo_files import checked_size
from facebits_core.progress import report
from facebits_core.results import Box, Face
from facebits_embedder.embedder import Embedder
from facebits_embedder.face_models import FaceModel, PhotoFaces, embed_photos
from facebits_indexer.ingest.photo_ids import origin_of, pair_up
from facebits_indexer.ledger.entries import ALL_FACES
from facebits_indexer.ledger.files import Freshness, stamp_of
from facebits_indexer.ledger.naming import full_path

_SAME_BOX = 0.5  # of their union that two boxes share


class Wanted(NamedTuple):
    mark: int  # what its answer comes back under
    face: Face
    code: Codes  # plain


class Answer(NamedTuple):
    mark: int
    found: Embeddings | str  # or why not


@dataclass(slots=True)
class _Photo:
    file: str
    stamp: int
    faces: list[Wanted]
    boxes: list[Box]


class Refinder:
    """A box is trusted only in a photo that is known to be unchanged.

    In any other, the gallery's present model has to recognise the face first, since a stranger may
    now stand where it was.
    """

    def __init__(
        self,
        old: Embedder,
        load_old_model: Callable[[], FaceModel],
        model: FaceModel,
        freshness: Freshness,
        threads: int,
    ) -> None:
        self._old, self._load_old_model, self._model = old, load_old_model, model
        self._freshness, self._threads = freshness, threads
        self._doubtful: list[_Photo] = []
        self._main: list[_Photo] = []  # their main face is likely all that is needed
        self._all: list[_Photo] = []

    def look_over(self, wanted: list[Wanted]) -> Iterator[Answer]:
        """Answer for the faces whose photos are missing, which needs no face model."""
        by_file: dict[str, list[Wanted]] = {}
        for each in wanted:
            if each.face.origin is None:
                yield Answer(each.mark, "the gallery records no photo of it.")
            else:
                by_file.setdefault(full_path(*each.face.origin[:2]), []).append(each)
        for done, (file, faces) in enumerate(by_file.items()):
            report("Looking at photos", done, len(by_file))
            try:
                checked_size(file)
            except InputError as error:
                yield from (Answer(each.mark, f"{file}: {error}") for each in faces)
                continue
            photo = _Photo(file, _stamp(file), faces, [origin_of(w.face).box for w in faces])
            entry = self._freshness.entry_of(faces[0].face)
            if entry is None or not all(self._freshness.unchanged(w.face) for w in faces):
                self._doubtful.append(photo)
            else:
                (self._all if entry.has(ALL_FACES) else self._main).append(photo)

    def recognise(self) -> Iterator[Answer]:
        """Answer for the faces that changed photos no longer show."""
        if not self._doubtful:
            return
        model = self._load_old_model()
        for photo, found in self._read("Checking photos", model, self._doubtful, True):
            if isinstance(found, str):
                yield from (Answer(each.mark, found) for each in photo.faces)
                continue
            codes = np.array([each.code for each in photo.faces])
            places = pair_up(self._old, codes, self._old.encode(found.embeddings))
            still_there = _Photo(photo.file, photo.stamp, [], [])
            for each, place in zip(photo.faces, places, strict=True):
                if place is None:
                    yield Answer(each.mark, f"{photo.file} no longer shows this face.")
                elif model.name == self._model.name:
                    yield Answer(each.mark, found.embeddings[place])
                else:
                    still_there.faces.append(each)
                    still_there.boxes.append(found.boxes[place])
            if still_there.faces:
                self._all.append(still_there)

    def embed(self) -> Iterator[Answer]:
        """Answer for all the rest."""
        for photos, all_faces in ((self._main, False), (self._all, True)):
            for photo, found in self._read("Embedding photos", self._model, photos, all_faces):
                if isinstance(found, str):
                    yield from (Answer(each.mark, found) for each in photo.faces)
                    continue
                places = [_place_of(box, found.boxes) for box in photo.boxes]
                if None in places and not all_faces:
                    self._all.append(photo)
                    continue
                lost = f"{photo.file}: no usable face is found where this one was."
                for each, place in zip(photo.faces, places, strict=True):
                    yield Answer(each.mark, lost if place is None else found.embeddings[place])

    def _read(
        self, stage: str, model: FaceModel, photos: list[_Photo], all_faces: bool
    ) -> Iterator[tuple[_Photo, PhotoFaces | str]]:
        files = [photo.file for photo in photos]
        results = embed_photos(model, files, self._threads, all_faces=all_faces)
        for done, (photo, found) in enumerate(zip(photos, results, strict=True)):
            report(stage, done, len(photos))
            if isinstance(found, InputError):
                yield photo, f"{photo.file}: {found}"
            elif _stamp(photo.file) != photo.stamp:
                yield photo, f"{photo.file} changed during this run."
            else:
                yield photo, found


def _stamp(file: str) -> int:
    try:
        return stamp_of(0, os.stat(file))  # noqa: PTH116 - twice as fast
    except OSError:
        return 0


def _place_of(box: Box, boxes: list[Box]) -> int | None:
    def overlap(other: Box) -> float:
        width = min(box.x + box.width, other.x + other.width) - max(box.x, other.x)
        height = min(box.y + box.height, other.y + other.height) - max(box.y, other.y)
        shared = max(0, width) * max(0, height)
        return shared / max(1, box.width * box.height + other.width * other.height - shared)

    best = max(boxes, key=overlap, default=None)
    return boxes.index(best) if best and overlap(best) >= _SAME_BOX else None
