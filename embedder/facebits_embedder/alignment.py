"""Turning and scaling a face so that five landmarks fall where a network expects them."""

import cv2
import numpy as np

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
_MOST_SAMPLES = 8  # of the photo, along the side of one pixel of the crop


def align(pixels: Pixels, landmarks: Points) -> Pixels:
    """The least-squares similarity; whatever lies outside the photo is black."""
    # As complex numbers, a turn with a scaling is one multiplication.
    found, wanted = landmarks @ (1, 1j), TEMPLATE @ (1, 1j)
    spread = wanted - wanted.mean()
    turn = np.vdot(found - found.mean(), spread) / (found.var() * len(found))
    shift = wanted.mean() - turn * found.mean()

    # A warp only samples, so a large face is cut out larger and averaged down.
    samples = int(np.clip(1 / abs(turn), 1, _MOST_SAMPLES))
    turn, shift = turn * samples, shift * samples + (samples - 1) * (0.5 + 0.5j)
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    crop = cv2.warpAffine(pixels, matrix, (CROP_SIDE * samples,) * 2)
    return np.asarray(cv2.resize(crop, (CROP_SIDE, CROP_SIDE), interpolation=cv2.INTER_AREA))
