"""One photo at several sizes, each decoded only when something needs its detail."""

import math

import cv2
import numpy as np

from facebits_core.inputs import Photo
from facebits_embedder.decoding import Picture, decode, in_memory

# Of the first view. For a 12-megapixel JPEG that is a half: a quarter takes nearly as long to
# decode, and leaves most faces in need of a second decoding.
_LEAST_SIDE = 1600


class Views:
    def __init__(self, photo: Photo) -> None:
        self._photo = in_memory(photo)
        self.first = self._finest = decode(self._photo, _LEAST_SIDE)
        self.height, self.width = (
            side * self.first.reduction for side in self.first.pixels.shape[:2]
        )

    def finer_than(self, reduction: float) -> Picture:
        """With at most that many pixels of the photo to one of its own, or else the whole photo."""
        reduction = max(1, reduction)
        if self.first.reduction <= reduction:
            return self.first
        if self._finest.reduction > reduction:
            self._finest = decode(self._photo, math.ceil(max(self.width, self.height) / reduction))
        return self._finest


def shrunk(picture: Picture, reduction: float) -> Picture:
    """Never enlarged. Halving is far quicker than averaging by any other factor."""
    pixels, reached = picture
    while reached < reduction and min(pixels.shape[:2]) > 1:
        step = min(2, reduction / reached)
        how = cv2.INTER_AREA if step == 2 else cv2.INTER_LINEAR
        pixels = np.asarray(cv2.resize(pixels, None, fx=1 / step, fy=1 / step, interpolation=how))
        reached = min(2 * reached, reduction)
    return Picture(pixels, reached)
