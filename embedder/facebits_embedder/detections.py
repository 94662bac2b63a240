"""Where the faces of a photo are, and which of them is the main one."""

import math
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_core.results import Box

Points: TypeAlias = NDArray[np.float64]  # [points, 2], x then y, in pixels

_CENTRE_WIDTH = 0.25  # of the photo's sides: this far off centre, a face counts as 0.6 of its size
_RIVAL_SHARE = 0.6  # of the main face's prominence, from which another face casts doubt on it


class Detection(NamedTuple):
    corners: Points  # top left and bottom right; they may lie outside the photo
    landmarks: Points  # the eyes, the nose's tip and the mouth's corners, left to right
    confidence: float
    seen: float  # its side, in the pixels that the detector saw

    @property
    def side(self) -> float:
        (left, top), (right, bottom) = self.corners.tolist()
        return math.sqrt((right - left) * (bottom - top))

    def moved(self, scale: float, shift: float = 0) -> Self:
        """The same face in a picture that was shifted, then scaled."""
        if scale == 1 and not shift:
            return self

        def move(points: Points) -> Points:
            return (points + shift + 0.5) * scale - 0.5  # a pixel's centre is what stays put

        return self._replace(corners=move(self.corners), landmarks=move(self.landmarks))


class PoorFace(NamedTuple):
    """A face that was turned away, since it would match other poor faces rather than its owner."""

    box: Box
    reason: str  # completes "the face is ...", as in "too blurred to recognise"
    main: bool  # it was the photo's main face

    def describe(self) -> str:
        x, y, width, height = self.box
        return f"the face of {width} x {height} pixels at ({x}, {y}) is {self.reason}."


def prominence(face: Detection, width: float, height: float) -> float:
    """Its side, discounted by its distance from the photo's centre."""
    (left, top), (right, bottom) = face.corners.tolist()
    off_centre = math.hypot((left + right) / width - 1, (top + bottom) / height - 1) / 2
    return face.side * math.exp(-0.5 * (off_centre / _CENTRE_WIDTH) ** 2)


def rank(detections: list[Detection], width: float, height: float) -> tuple[list[Detection], bool]:
    """Put large and central faces first, and tell whether the first has a close rival."""
    score = partial(prominence, width=width, height=height)
    ranked = sorted(detections, key=score, reverse=True)
    return ranked, len(ranked) > 1 and score(ranked[1]) > _RIVAL_SHARE * score(ranked[0])


def merge(preferred: list[Detection], others: list[Detection]) -> list[Detection]:
    """Join two passes over one photo, keeping each face once."""
    if not preferred:
        return others
    corners = np.array([face.corners for face in preferred])
    sides = np.array([face.side for face in preferred])

    def is_new(face: Detection) -> bool:
        low = np.maximum(corners[:, 0], face.corners[0])
        high = np.minimum(corners[:, 1], face.corners[1])
        shared = (high - low).clip(min=0).prod(axis=1)
        return bool((shared < 0.5 * np.minimum(sides, face.side) ** 2).all())

    return preferred + [face for face in others if is_new(face)]
