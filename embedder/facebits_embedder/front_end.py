"""From a photo to the aligned crops of its faces."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from facebits_core.arrays import Embeddings
from facebits_core.inputs import Photo
from facebits_core.results import Box
from facebits_embedder.alignment import CROP_SIDE
from facebits_embedder.decoding import Picture, Pixels, decode
from facebits_embedder.detections import Detection, PoorFace, rank
from facebits_embedder.quality import Judge
from facebits_embedder.yunet import FINE_SIDE, YuNet

Align: TypeAlias = Callable[[Pixels, Detection, int], Pixels]  # to a crop of that side


class Network(Protocol):
    """What a front end feeds: it takes RGB crops, uint8[side, side, 3]."""

    side: int
    dimensions: int

    def embed(self, crop: Pixels) -> Embeddings: ...


class Crops(NamedTuple):
    crops: list[Pixels]
    judged: list[Embeddings]  # the same faces, as the judge's network embeds them
    boxes: list[Box]
    doubtful: bool
    turned_away: list[PoorFace]


@dataclass(frozen=True)
class FrontEnd:
    detector: YuNet
    judge: Judge
    align: Align
    side: int

    def cut(self, photo: Photo, all_faces: bool) -> Crops:
        picture = decode(photo, FINE_SIDE)
        height, width = picture.pixels.shape[:2]
        faces, doubtful = rank(self.detector.detect(picture.pixels), width, height)

        @functools.cache
        def in_full() -> Picture:
            """A small face needs the detail that decoding for detection left out."""
            if picture.reduction == 1:
                return picture
            return decode(photo, math.ceil(max(width, height) * picture.reduction))

        found = Crops([], [], [], doubtful, [])
        for place, face in enumerate(faces if all_faces else faces[:1]):
            source = picture if face.side >= max(self.side, CROP_SIDE) else in_full()
            moved = face.moved(picture.reduction / source.reduction)
            verdict = self.judge.examine(source, moved)
            if isinstance(verdict, str):
                found.turned_away.append(PoorFace(_box(face, picture), verdict, main=place == 0))
                continue
            found.judged.append(verdict)
            found.crops.append(self.align(source.pixels, moved, self.side))
            found.boxes.append(_box(face, picture))
        return found


def _box(face: Detection, picture: Picture) -> Box:
    height, width = picture.pixels.shape[:2]
    corners = face.corners.clip(0, (width, height)) * picture.reduction
    left, top, right, bottom = corners.round().astype(int).ravel().tolist()
    return Box(left, top, right - left, bottom - top)
