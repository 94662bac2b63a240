"""Finding faces of any size with YuNet, which sees those of about 12 to 300 pixels.

Detections are in pixels of the photo.
"""

import math

import numpy as np

from facebits_embedder.alignment import warp
from facebits_embedder.decoding import Picture
from facebits_embedder.detections import Detection, merge, prominence
from facebits_embedder.views import Views, shrunk
from facebits_embedder.yunet_network import YuNetNetwork

_LEAST_CONFIDENCE = 0.7
_LEAST_HINT = 0.4  # the confidence from which a spot is worth a second look

# The photo's size for each look, in pixels.
_COARSE_SIDE = 320  # where a close-up's face is small enough
_FINE_AREA = 1024 * 768
_CLOSE_AREA = 2048 * 1536
_PADDED_SIDE = 128  # of a tight crop, before its margins
_LEAST_SIDE = 16  # a thinner strip shows no face, and would be padded to many times its size
_WORTHWHILE = 1.25  # times the detail, for another look, or less for shrinking

# A face's side, in the pixels that the network saw.
_SPECK = 20  # others like it are easily missed
_SURE = 28  # none of that size is missed
_WELL_SEEN = 64  # a smaller face's landmarks are too rough to align it on

_TIGHT_SHARE = 0.7  # of the photo's shorter side, from which a face has too little around it


class YuNet:
    def __init__(self, network: YuNetNetwork) -> None:
        self._network = network

    def detect(self, views: Views, all_faces: bool) -> list[Detection]:
        """Unless `all_faces`, those that are too small to be the main one may be left out."""
        longer = max(views.width, views.height)
        fine = shrunk(views.first, _reduction_to(_FINE_AREA, views))
        coarse = shrunk(fine, longer / _COARSE_SIDE)
        faces = self._look(coarse)
        if coarse.reduction > 1 and (all_faces or not _has_main_face(faces, coarse, views)):
            hints = self._look(fine, _LEAST_HINT)
            faces = merge(_sure(faces), self._confirmed(hints, views))
            if all_faces or not _has_main_face(faces, fine, views):
                faces = self._with_specks(faces, fine, views)
        tight = _TIGHT_SHARE * min(views.width, views.height)
        if not faces or max(face.side for face in faces) > tight:
            tiny = shrunk(coarse, longer / _PADDED_SIDE)
            faces = merge(self._look(tiny, margin=_PADDED_SIDE // 4), faces)
        return faces

    def refine(self, picture: Picture, face: Detection) -> Detection:
        """Look again at a face that was seen small, if the picture shows it better."""
        inside = face.moved(1 / picture.reduction)
        if face.seen >= _WELL_SEEN or inside.side < _WORTHWHILE * face.seen:
            return face
        zoom = _WELL_SEEN / inside.side
        shift = _WELL_SEEN - zoom * inside.corners.mean(axis=0)
        patch = warp(picture.pixels, np.column_stack([zoom * np.eye(2), shift]), 2 * _WELL_SEEN)
        for found in self._network.faces(patch, _LEAST_HINT):
            if math.dist(found.corners.mean(axis=0), [_WELL_SEEN] * 2) < _WELL_SEEN / 3:
                corners, landmarks = ((points - shift) / zoom for points in found[:2])
                return found._replace(corners=corners, landmarks=landmarks).moved(picture.reduction)
        return face

    def _confirmed(self, hints: list[Detection], views: Views) -> list[Detection]:
        faces = (
            hint if hint.confidence >= _LEAST_CONFIDENCE else self.refine(views.first, hint)
            for hint in hints
        )
        return [face for face in faces if face.confidence >= _LEAST_CONFIDENCE]

    def _with_specks(self, faces: list[Detection], fine: Picture, views: Views) -> list[Detection]:
        """A closer look takes four times as long, so it is for crowds and for empty photos."""
        closer = _reduction_to(_CLOSE_AREA, views)
        if fine.reduction < _WORTHWHILE * closer or (
            faces and min(face.side for face in faces) >= _SPECK * fine.reduction
        ):
            return faces
        close = shrunk(views.finer_than(_WORTHWHILE * closer), closer)
        return merge(merge(_sure(faces), self._look(close)), faces)

    def _look(
        self, picture: Picture, confidence: float = _LEAST_CONFIDENCE, margin: int = 0
    ) -> list[Detection]:
        pixels = picture.pixels
        if min(pixels.shape[:2]) < _LEAST_SIDE:
            return []
        if margin:
            pixels = np.pad(pixels, [(margin, margin)] * 2 + [(0, 0)])
        faces = self._network.faces(pixels, confidence)
        return [face.moved(picture.reduction, -margin) for face in faces]


def _reduction_to(area: int, views: Views) -> float:
    reduction = math.sqrt(views.width * views.height / area)
    return reduction if reduction >= _WORTHWHILE else 1


def _sure(faces: list[Detection]) -> list[Detection]:
    return [face for face in faces if face.seen >= _SURE]


def _has_main_face(faces: list[Detection], seen_in: Picture, views: Views) -> bool:
    """Whether one is more prominent than any that could have been missed."""
    least = _SURE * seen_in.reduction
    return any(prominence(face, views.width, views.height) >= least for face in faces)
