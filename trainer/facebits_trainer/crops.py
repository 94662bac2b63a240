"""Folders of aligned crops, PERSON/CROP, as sources of faces."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from facebits_core.errors import InputError, PhotoError
from facebits_embedder.face_models import FaceModel, embed_aligned
from facebits_indexer.ingest.batches import Batch, Remark
from facebits_indexer.ingest.photo_files import PhotoFile

Crop = NDArray[np.uint8]  # RGB, [side, side, 3]

_CROPS_A_BATCH = 64


class CropSource:
    """Its values are pixels, uint8[faces, side, side, 3]. `crops` has an entry for each photo."""

    item = "photo"
    holds_codes = False
    numbered = False
    model: str | None = None

    def __init__(
        self, name: str, photos: list[PhotoFile], crops: Iterable[Crop | InputError], side: int
    ) -> None:
        self.name, self.items, self.columns = name, len(photos), 3 * side**2
        self._side = side
        self._results = zip(photos, crops, strict=True)

    def batches(self) -> Iterator[Batch]:
        while chunk := list(islice(self._results, _CROPS_A_BATCH)):
            faults = [Remark(str(p.file), str(c)) for p, c in chunk if isinstance(c, InputError)]
            crops = {photo.path: crop for photo, crop in chunk if not isinstance(crop, InputError)}
            pixels = np.array([*crops.values()], np.uint8).reshape(-1, self._side, self._side, 3)
            subjects: list[str | None] = [path.partition("/")[0] for path in crops]
            yield Batch(len(chunk), list(crops), pixels, subjects, remarks=faults)


class EmbeddedCrops(CropSource):
    def __init__(self, name: str, photos: list[PhotoFile], model: FaceModel, threads: int) -> None:
        super().__init__(name, photos, read_crops(photos, model.crop_side), model.crop_side)
        self.model, self.columns = model.name, model.dimensions
        self._face_model, self._threads = model, threads

    def batches(self) -> Iterator[Batch]:
        for batch in super().batches():
            crops = list(batch.values)
            yield replace(batch, values=embed_aligned(self._face_model, crops, self._threads))


def read_crops(photos: list[PhotoFile], side: int) -> Iterator[Crop | InputError]:
    """Each file scaled to `side`, or why it cannot be."""
    from PIL import Image

    from facebits_embedder.decoding import decode

    for photo in photos:
        try:
            pixels = decode(photo.file, side).pixels
            if pixels.shape[0] != pixels.shape[1]:
                raise PhotoError("not square, so it is no aligned crop. Leave out --aligned.")
        except InputError as error:
            yield error
        else:
            yield np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.HAMMING))
