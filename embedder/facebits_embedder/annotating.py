"""A photo with its faces boxed and captioned."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2

from facebits_core.inputs import Photo
from facebits_core.results import Box
from facebits_embedder.decoding import Pixels, decode

_LEAST_SIDE, _MAX_SIDE = 800, 2400  # pixels; a smaller picture leaves no room for captions
_MAX_CAPTION = 40  # characters
_WHITE = (255, 255, 255)


class Mark(NamedTuple):
    box: Box
    caption: str
    colour: tuple[int, int, int]  # RGB; dark, since the caption is white on it


def annotated(photo: Photo, marks: Iterable[Mark]) -> bytes:
    """An upright JPEG file with none of the photo's tags."""
    pixels, reduction = decode(photo, _MAX_SIDE)
    side = min(max(*pixels.shape[:2], _LEAST_SIDE), _MAX_SIDE)
    zoom = side / max(pixels.shape[:2])
    size = [max(1, round(length * zoom)) for length in pixels.shape[1::-1]]
    smoothing = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    picture = cv2.resize(pixels, size, interpolation=smoothing).astype("uint8")
    placed = [
        mark._replace(box=Box(*(round(length * zoom / reduction) for length in mark.box)))
        for mark in marks
    ]
    for mark in placed:
        cv2.rectangle(picture, mark.box, mark.colour, side // 400)
    font = cv2.FontFace("sans")  # Pillow's own font has no letter outside ASCII
    for mark in placed:  # over all the boxes
        _caption(picture, mark, font, min(max(mark.box.width // 5, side // 100, 12), side // 40))
    return cv2.imencode(".jpg", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes()


def _caption(picture: Pixels, mark: Mark, font: cv2.FontFace, size: int) -> None:
    """Under the box, and inside the picture."""
    text = " ".join(mark.caption.split())
    text = text if len(text) <= _MAX_CAPTION else f"{text[: _MAX_CAPTION - 3]}..."
    width = cv2.getTextSize((0, 0), text, (0, size), font, size)[2] + size // 2
    height = 3 * size // 2
    left = max(0, min(mark.box.x, picture.shape[1] - width))
    top = min(mark.box.y + mark.box.height, picture.shape[0] - height)
    cv2.rectangle(picture, (left, top, width, height), mark.colour, cv2.FILLED)
    cv2.putText(picture, text, (left + size // 4, top + 11 * size // 10), _WHITE, font, size)
