"""Every face of one photo, and the picture that shows the answer."""

from collections.abc import Iterator
from pathlib import Path

from facebits_core import hosting
from facebits_core.errors import InputError
from facebits_core.inputs import Photo, photo_name
from facebits_core.results import GroupPhoto, Identification, TurnedAway
from facebits_embedder.annotating import Mark, annotated
from facebits_embedder.embedder import Embedder
from facebits_embedder.face_models import PhotoFaces, embed_photos, face_model_of

_NAMED, _NOBODY, _TURNED_AWAY = (0, 120, 40), (190, 30, 30), (90, 90, 90)


def find_faces(embedder: Embedder, photo: Photo, models: Path | None, device: str) -> PhotoFaces:
    with hosting.turn("photos", 1):
        [faces] = embed_photos(face_model_of(embedder, models, device), [photo], 1, all_faces=True)
    if isinstance(faces, InputError):
        raise type(faces)(f"{photo_name(photo, 0)}: {faces}")
    return faces


def describe(photo: Photo, faces: PhotoFaces, result: Identification, annotate: bool) -> GroupPhoto:
    poor = [TurnedAway(face.box, face.describe()) for face in faces.turned_away]
    picture = annotated(photo, _marks(faces, result)) if annotate else None
    return GroupPhoto.of(result, faces.boxes, poor, picture)


def _marks(faces: PhotoFaces, result: Identification) -> Iterator[Mark]:
    """Numbered as in the answer, since the font cannot write every name."""
    for face in faces.turned_away:
        yield Mark(face.box, "poor", _TURNED_AWAY)
    for number, (box, subject) in enumerate(zip(faces.boxes, result.subjects, strict=True), 1):
        yield Mark(box, f"{number} {subject or '(nobody)'}", _NAMED if subject else _NOBODY)
