"""Photos to embeddings, with any face model. Importing this loads no image library."""

from __future__ import annotations

import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import numpy as np

from facebits_core.arrays import Embeddings
from facebits_core.errors import InputError, PhotoError, UnavailableError
from facebits_core.inputs import Photo
from facebits_core.results import Box
from facebits_embedder.detections import Detection, rank
from facebits_embedder.embedder import DEFAULT_MODEL

if TYPE_CHECKING:
    from facebits_embedder.decoding import Picture, Pixels

NO_FACE = "no face was found."

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_loading = threading.Lock()


class FaceModel(Protocol):
    """A detector, an alignment and a network that belong together. Any thread may call it."""

    name: str
    dimensions: int
    detection_side: int  # pixels along a photo's longer side, past which `detect` gains nothing
    crop_side: int

    def detect(self, pixels: Pixels) -> list[Detection]: ...

    def align(self, pixels: Pixels, face: Detection) -> Pixels: ...

    def embed(self, crops: list[Pixels]) -> Embeddings: ...


class PhotoFaces(NamedTuple):
    """The faces of one photo, the main one first. There may be none."""

    embeddings: Embeddings
    boxes: list[Box]
    doubtful: bool  # another face is nearly as large and central as the main one


def load_face_model(name: str, folder: str | os.PathLike[str] | None = None) -> FaceModel:
    """Without a folder, the files come from FACEBITS_MODELS, or else from the hub."""
    folder = folder or os.environ.get("FACEBITS_MODELS")
    with _loading:
        return _load(name, Path(folder).absolute() if folder else None)


@functools.cache
def _load(name: str, folder: Path | None) -> FaceModel:
    if name != DEFAULT_MODEL:
        raise UnavailableError(f'There is no face model "{name}". Photos need "{DEFAULT_MODEL}".')
    from facebits_embedder.sface import SFace

    return SFace(folder)


def embed_photos(
    model: FaceModel, photos: Iterable[Photo], threads: int, *, all_faces: bool
) -> Iterator[PhotoFaces | InputError]:
    """Each photo's faces in turn, or why it cannot be read."""

    def attempt(photo: Photo) -> PhotoFaces | InputError:
        try:
            return _embed_photo(model, photo, all_faces)
        except InputError as error:
            return error

    return _map_ahead(attempt, photos, threads)


def embed_main_faces(model: FaceModel, photos: list[Photo], threads: int) -> Embeddings:
    embeddings = np.empty((len(photos), model.dimensions), np.float32)
    for row, faces in enumerate(embed_photos(model, photos, threads, all_faces=False)):
        photo = photos[row]
        name = photo if isinstance(photo, str | os.PathLike) else f"images[{row}]"
        if isinstance(faces, InputError):
            raise type(faces)(f"{name}: {faces}")
        if not faces.boxes:
            raise PhotoError(f"{name}: {NO_FACE}")
        embeddings[row] = faces.embeddings[0]
    return embeddings


def embed_aligned(model: FaceModel, crops: Sequence[Pixels], threads: int = 1) -> Embeddings:
    """Embed faces that are already cut out as the model's `align` would cut them."""
    side = model.crop_side
    for row, crop in enumerate(crops):
        if crop.dtype != np.uint8 or crop.shape != (side, side, 3):
            raise InputError(
                f"crops[{row}] is {crop.dtype}{list(crop.shape)}, "
                f"but {model.name} takes RGB crops, uint8[{side}, {side}, 3]."
            )
    rows = list(_map_ahead(lambda crop: model.embed([crop]), crops, threads))
    return np.array(rows, np.float32).reshape(len(crops), model.dimensions)


def _embed_photo(model: FaceModel, photo: Photo, all_faces: bool) -> PhotoFaces:
    from facebits_embedder.decoding import decode

    picture = decode(photo, model.detection_side)
    height, width = picture.pixels.shape[:2]
    faces, doubtful = rank(model.detect(picture.pixels), width, height)
    faces = faces if all_faces else faces[:1]
    boxes = [_box(face, picture) for face in faces]

    def crop(face: Detection) -> Pixels:
        source = picture if face.side >= model.crop_side else in_full()
        return model.align(source.pixels, face.moved(picture.reduction / source.reduction))

    @functools.cache
    def in_full() -> Picture:
        """A small face needs the detail that decoding for detection left out."""
        if picture.reduction == 1:
            return picture
        return decode(photo, math.ceil(max(width, height) * picture.reduction))

    return PhotoFaces(model.embed([crop(face) for face in faces]), boxes, doubtful)


def _box(face: Detection, picture: Picture) -> Box:
    height, width = picture.pixels.shape[:2]
    corners = face.corners.clip(0, (width, height)) * picture.reduction
    left, top, right, bottom = corners.round().astype(int).ravel().tolist()
    return Box(left, top, right - left, bottom - top)


def _map_ahead(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result]:
    """`map` on threads, only a little ahead of the reader, who may stop at any time."""
    pool = ThreadPoolExecutor(threads, "facebits-photos")
    pending: deque[Future[_Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 16 * threads:  # enough that one huge photo idles no thread
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
