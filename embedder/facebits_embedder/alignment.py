"""Warping a face so that its landmarks fall where a network expects them."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Points

CROP_SIDE = 112

# ArcFace's eyes, nose and mouth corners, which SFace and most face networks were trained on.
TEMPLATE = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ]
)
_CENTRE = complex(*TEMPLATE.mean(axis=0))
_SPREAD = [complex(*point) - _CENTRE for point in TEMPLATE]
# OpenFace's outer eye corners and base of the nose, as shares of the crop's side.
OPENFACE_TEMPLATE = np.array([[0.194157, 0.169267], [0.788859, 0.158171], [0.494951, 0.514441]])
_MOST_SAMPLES = 8  # of the photo, along the side of one pixel of the crop


def align(pixels: Pixels, landmarks: Points, side: int = CROP_SIDE) -> Pixels:
    """The least-squares similarity from five landmarks to ArcFace's."""
    # As complex numbers, a turn with a scaling is one multiplication.
    # Python's own, since NumPy's calls would take longer than the warp.
    found = [complex(*point) for point in landmarks.tolist()]
    centre, zoom = sum(found) / len(found), side / CROP_SIDE
    offsets = [point - centre for point in found]
    products = (one.conjugate() * other for one, other in zip(offsets, _SPREAD, strict=True))
    turn = zoom * sum(products) / (sum(abs(offset) ** 2 for offset in offsets) or 1)
    shift = zoom * _CENTRE - turn * centre
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    return warp(pixels, matrix, side)


def align_as_openface(pixels: Pixels, landmarks: Points, side: int) -> Pixels:
    """The affine map that takes three landmarks exactly to OpenFace's."""
    found, wanted = landmarks.astype(np.float32), (OPENFACE_TEMPLATE * side).astype(np.float32)
    return warp(pixels, np.asarray(cv2.getAffineTransform(found, wanted)), side)


def warp(pixels: Pixels, matrix: NDArray[np.float64], side: int) -> Pixels:
    """Whatever lies outside the photo is black."""
    # A warp only samples, so a large face is cut out larger and averaged down.
    (a, b, _), (c, d, _) = matrix.tolist()
    samples = int(1 / max(math.sqrt(abs(a * d - b * c)), 1 / _MOST_SAMPLES))
    if samples <= 1:
        return np.asarray(cv2.warpAffine(pixels, matrix, (side, side)))
    enlarged = matrix * samples + (0, 0, (samples - 1) / 2)
    crop = cv2.warpAffine(pixels, enlarged, (side * samples,) * 2)
    return np.asarray(cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA))
