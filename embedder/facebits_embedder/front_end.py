"""From a photo to the aligned crops of its faces."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from facebits_core.arrays import Embeddings
from facebits_core.inputs import Photo
from facebits_core.results import Box
from facebits_embedder.alignment import CROP_SIDE
from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Detection, PoorFace, rank
from facebits_embedder.lockstep import SMALL_PIXELS, Stages, at_once
from facebits_embedder.quality import Judge, Usable
from facebits_embedder.views import Views
from facebits_embedder.yunet import YuNet

Align: TypeAlias = Callable[[Pixels, Detection, int], Pixels]  # to a crop of that side

_FACE_SHARE = 0.75  # of a crop's side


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
    align: Align | None  # None: the judge's own crop will do
    side: int

    def cut(self, photo: Photo, all_faces: bool) -> Stages[Crops]:
        views = Views(photo)
        stages = self._cut(views, all_faces)
        if views.width * views.height > SMALL_PIXELS:  # a thread holds one large photo at a time
            return at_once(stages)
        return (yield from stages)

    def _cut(self, views: Views, all_faces: bool) -> Stages[Crops]:
        yield
        detections = self.detector.detect(views, all_faces)
        yield
        faces, doubtful = rank(detections, views.width, views.height)
        faces = faces if all_faces else faces[:1]
        # The smallest first, since the view that it needs serves the others too.
        examined = {}
        for place in sorted(range(len(faces)), key=lambda place: faces[place].side):
            examined[place] = yield from self._examine(views, faces[place])

        found = Crops([], [], [], doubtful, [])
        for place, (face, verdict) in sorted(examined.items()):
            if isinstance(verdict, str):
                found.turned_away.append(PoorFace(_box(face, views), verdict, main=place == 0))
                continue
            found.crops.append(verdict.crop)
            found.judged.append(verdict.embedding)
            found.boxes.append(_box(face, views))
        return found

    def _examine(self, views: Views, face: Detection) -> Stages[tuple[Detection, Usable | str]]:
        picture = views.finer_than(face.side / (_FACE_SHARE * max(self.side, CROP_SIDE)))
        face = self.detector.refine(picture, face)
        inside = face.moved(1 / picture.reduction)
        verdict = yield from self.judge.examine(picture, inside)
        if self.align is not None and isinstance(verdict, Usable):
            verdict = verdict._replace(crop=self.align(picture.pixels, inside, self.side))
        return face, verdict


def _box(face: Detection, views: Views) -> Box:
    limits = (views.width, views.height) * 2
    corners = zip(face.corners.ravel().tolist(), limits, strict=True)
    left, top, right, bottom = (round(min(max(at, 0), limit)) for at, limit in corners)
    return Box(left, top, right - left, bottom - top)
