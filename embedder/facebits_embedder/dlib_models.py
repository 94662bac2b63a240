"""dlib's landmarks and its ResNet. They need the "dlib" extra."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from facebits_core.arrays import Embeddings
from facebits_core.errors import UnavailableError
from facebits_embedder.alignment import align_as_openface
from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Detection, Points
from facebits_embedder.nets import NetPool

try:
    import dlib
except ImportError:
    raise UnavailableError(
        'dlib\'s models need the "dlib" extra: pip install ".[dlib]" in the facebits folder.'
    ) from None

_OUTER_EYES_AND_NOSE = [36, 45, 33]  # among the 68
_CHIP_PADDING = 0.25  # what the ResNet was trained with
# Where dlib's own detector would put its square, which is what the landmark models expect: from
# the mean of YuNet's landmarks, in sides of YuNet's box.
_BOX_OFFSET = (-0.04, -0.025)


class DlibResNet:
    side = 150
    dimensions = 128

    def __init__(self, weights: Path) -> None:
        self._nets = NetPool(lambda: dlib.face_recognition_model_v1(os.fsencode(weights)))

    def embed(self, crop: Pixels) -> Embeddings:
        """Not of unit length, so that it can be compared with what face_recognition stored."""
        with self._nets.borrow() as net:
            return np.array(net.compute_face_descriptor(np.ascontiguousarray(crop)), np.float32)


class DlibLandmarks:
    def __init__(self, weights: Path) -> None:
        self._predictor = dlib.shape_predictor(os.fsencode(weights))

    def align_for_resnet(self, pixels: Pixels, face: Detection, side: int) -> Pixels:
        """As face_recognition does, on 5 points."""
        shape = self._shape(pixels, face)
        return np.asarray(dlib.get_face_chip(pixels, shape, side, _CHIP_PADDING))

    def align_as_openface(self, pixels: Pixels, face: Detection, side: int) -> Pixels:
        """As Hmani et al. do, on 68 points."""
        points = _points(self._shape(pixels, face))
        return align_as_openface(pixels, points[_OUTER_EYES_AND_NOSE], side)

    def _shape(self, pixels: Pixels, face: Detection) -> Any:
        corners = face.landmarks.mean(axis=0) + face.side * np.add(_BOX_OFFSET, [[-0.5], [0.5]])
        return self._predictor(pixels, dlib.rectangle(*corners.round().astype(int).ravel()))


def _points(shape: Any) -> Points:
    return np.array([(point.x, point.y) for point in shape.parts()], np.float64)
