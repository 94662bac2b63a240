"""Small pictures of faces, cut from their photos."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

from facebits.sheets.originals import Faults, Originals
from facebits_core.errors import InputError, PhotoError
from facebits_core.progress import report
from facebits_core.results import Box, Origin
from facebits_embedder.decoding import Picture, decode, size_of
from facebits_embedder.parallel import attempt_each

SIDE = 96  # pixels
_MARGIN = 1.35  # times the box's longer side, so that hair and chin show
_MOVED = "the face is not where it was. Index the photo again."
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1]


class Crops(NamedTuple):
    files: dict[Origin, bytes]  # JPEG, with none of the photo's tags
    faults: Faults


def crop_all(ids: dict[Origin, str], originals: Originals, threads: int) -> Crops:
    """Each photo is decoded once, however many faces it has."""
    by_photo: dict[tuple[str, str], list[Origin]] = defaultdict(list)
    for origin in ids:
        by_photo[origin.source, origin.path].append(origin)

    def crop_photo(faces: list[Origin]) -> list[bytes]:
        file = originals.file_of(ids[faces[0]], faces[0])
        side, boxes = max(size_of(file)), [face.box for face in faces]
        if any(min(box[2:]) < 1 or max(map(abs, box)) > 4 * side for box in boxes):
            raise PhotoError(_MOVED)
        smallest = min(max(box[2:]) for box in boxes)
        picture = decode(file, round(side * min(1, SIDE / _MARGIN / smallest)))
        return [_crop(picture, box) for box in boxes]

    crops = Crops({}, {})
    results = attempt_each(crop_photo, by_photo.values(), threads)
    for done, ((photo, faces), result) in enumerate(zip(by_photo.items(), results, strict=True)):
        report("Cutting out faces", done, len(by_photo))
        if isinstance(result, InputError):
            crops.faults[photo] = str(result)
        else:
            crops.files.update(zip(faces, result, strict=True))
    return crops


def _crop(picture: Picture, box: Box) -> bytes:
    """A square round the box, moved and shrunk to lie within the photo."""
    pixels, reduction = picture
    height, width = pixels.shape[:2]
    x, y = (box.x + box.width / 2) / reduction, (box.y + box.height / 2) / reduction
    if not (0 <= x <= width and 0 <= y <= height):
        raise PhotoError(_MOVED)
    side = max(1, min(round(_MARGIN * max(box.width, box.height) / reduction), width, height))
    left = min(max(round(x - side / 2), 0), width - side)
    top = min(max(round(y - side / 2), 0), height - side)
    square = np.ascontiguousarray(pixels[top : top + side, left : left + side])
    smoothing = cv2.INTER_AREA if side > SIDE else cv2.INTER_LINEAR
    small = cv2.resize(square, (SIDE, SIDE), interpolation=smoothing)
    return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()
