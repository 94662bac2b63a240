"""Photos as a source of faces."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Literal, TypeAlias

import numpy as np

from facebits_core.errors import InputError
from facebits_core.inputs import check_name
from facebits_core.results import Origin
from facebits_embedder.face_models import NO_FACE, FaceModel, PhotoFaces, embed_photos
from facebits_indexer.ingest.batches import Batch, Remark
from facebits_indexer.ingest.photo_files import PhotoFile, folder_subject
from facebits_indexer.ledger.naming import face_id, stems

Faces: TypeAlias = Literal["main", "all"]

_PHOTOS_A_BATCH = 32


class PhotoSource:
    """Unless `faces` says otherwise, a labelled photo gives its main face and any other gives all.

    With `folder_subjects`, the first folder of a photo's path labels its main face.
    """

    item = "photo"
    holds_codes = False
    numbered = False

    def __init__(
        self,
        name: str,
        photos: list[PhotoFile],
        model: FaceModel,
        threads: int,
        *,
        folder_subjects: bool = False,
        faces: Faces | None = None,
    ) -> None:
        self.name = name
        self.items = len(photos)
        self.model: str | None = model.name
        self.columns = model.dimensions
        self._photos = photos
        self._face_model = model
        self._threads = threads
        self._folder_subjects = folder_subjects
        self._faces = faces

    def batches(self) -> Iterator[Batch]:
        results = self._embed()
        while chunk := list(islice(results, _PHOTOS_A_BATCH)):
            yield self._batch(chunk)

    def _subject(self, photo: PhotoFile) -> str | None:
        return folder_subject(photo.path) if self._folder_subjects else None

    def _gives_all(self, photo: PhotoFile) -> bool:
        return self._faces == "all" if self._faces else self._subject(photo) is None

    def _embed(self) -> Iterator[tuple[PhotoFile, PhotoFaces | InputError]]:
        for all_faces, run in groupby(self._photos, self._gives_all):
            photos = list(run)
            files = [photo.file for photo in photos]
            found = embed_photos(self._face_model, files, self._threads, all_faces=all_faces)
            yield from zip(photos, found, strict=True)

    def _batch(self, chunk: list[tuple[PhotoFile, PhotoFaces | InputError]]) -> Batch:
        ids: list[str] = []
        subjects: list[str | None] = []
        origins: list[Origin] = []
        embeddings = [np.empty((0, self.columns), np.float32)]
        remarks: list[Remark] = []
        for photo, faces in chunk:
            try:
                if isinstance(faces, InputError):
                    raise faces
                check_path(photo.source, photo.inside, len(faces.boxes))
            except InputError as error:
                remarks.append(Remark(str(photo.file), str(error)))
                continue
            labelled = self._subject(photo) is not None
            main_matters = labelled or not self._gives_all(photo)
            wants_subject = self._folder_subjects and not labelled
            remarks += remarks_on(str(photo.file), faces, main_matters, wants_subject)
            embeddings.append(faces.embeddings)
            for number, box in enumerate(faces.boxes, 1):
                ids.append(face_id(photo.path, number))
                subjects.append(
                    self._subject(photo) if number == 1 and faces.has_main_face else None
                )
                origins.append(Origin(photo.source, photo.inside, box))
        return Batch(len(chunk), ids, np.concatenate(embeddings), subjects, origins, remarks)


def check_path(source: str, path: str, faces: int) -> None:
    """Whether the longest id that the photo's faces may get is within the limit."""
    check_name(face_id(max(stems(source, path), key=len), faces + 1), "its full path")


def remarks_on(
    item: str, faces: PhotoFaces, main_matters: bool, wants_subject: bool
) -> Iterator[Remark]:
    # A landscape or a blurred passer-by is no fault in a holiday photo; in an enrolment it is.
    for poor in faces.turned_away:
        yield Remark(item, poor.describe(), skipped=main_matters and poor.main)
    if not faces.boxes and not faces.turned_away:
        yield Remark(item, NO_FACE, skipped=main_matters)
    elif faces.has_main_face and faces.doubtful and main_matters:
        x, y, width, height = faces.boxes[0]
        reason = (
            f"its main face is in doubt. The one of {width} x {height} pixels at ({x}, {y}) "
            "was taken; crop the photo if that is wrong."
        )
        yield Remark(item, reason, skipped=False)
    if faces.boxes and wants_subject:
        yield Remark(item, "in no subfolder, so it has no subject.", skipped=False)
