"""YuNet's network, from one picture to the faces that it sees at that scale."""

import math
from itertools import repeat

import cv2
import numpy as np
from numpy.typing import NDArray

from facebits_embedder.compiled import kernel
from facebits_embedder.convnets.layers import (
    ADD_DOUBLED,
    POOL,
    ConvNet,
    filtering,
    float_mixer,
    stem,
)
from facebits_embedder.convnets.simd import LANES, STRIP
from facebits_embedder.convnets.weights import Convolution, Floats, read_convolutions
from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Detection

_MOST_OVERLAP = 0.3  # of two faces' boxes, over their union
_STRIDES = (8, 16, 32)  # pixels to a cell of each head
_LEAST_SIDE = STRIP * _STRIDES[-1]
_BODY_UNITS = 14  # each a 1 x 1 and a 3 x 3 convolution; the heads follow


class YuNetNetwork:
    def __init__(self, content: bytes) -> None:
        first, *layers = read_convolutions(content)
        pairs: list[tuple[Convolution, ...]] = list(zip(layers[::2], layers[1::2], strict=True))
        # A stride's four heads run as one, of 16 channels: class, box, objectness and landmarks.
        heads = [pairs[_BODY_UNITS + level :: len(_STRIDES)] for level in range(len(_STRIDES))]
        pairs[_BODY_UNITS:] = [tuple(map(_joined, *head)) for head in heads]
        units = [filtering(second, float_mixer(mixing)) for mixing, second in pairs]
        fine, middle, coarse = range(3)  # the slots
        self.steps = [
            *(stem(first, bgr=True), units[0], POOL, *units[1:5], POOL, *units[5:7]),
            POOL.between(fine, middle),
            *(unit.between(middle, middle) for unit in units[7:9]),
            POOL.between(middle, coarse),
            *(unit.between(coarse, coarse) for unit in units[9:12]),
            ADD_DOUBLED.between(coarse, middle),
            units[12].between(middle, middle),
            ADD_DOUBLED.between(middle, fine),
            units[13].between(fine, fine),
            *(head.between(slot, slot) for slot, head in enumerate(units[_BODY_UNITS:])),
        ]
        self._network = ConvNet(self.steps)

    def heads(self, pixels: Pixels, height: int, width: int) -> list[Floats]:
        return self._network.run(pixels, height, width)

    def faces(self, pixels: Pixels, least_confidence: float) -> list[Detection]:
        """What OpenCV's FaceDetectorYN finds, the surest first."""
        height, width = (max(_LEAST_SIDE, side + -side % _STRIDES[-1]) for side in pixels.shape[:2])
        heads = self.heads(pixels, height, width)
        rows = np.concatenate(list(map(_read_head, heads, _STRIDES, repeat(least_confidence))))
        boxes = np.hstack([rows[:, 1], rows[:, 2] - rows[:, 1]])
        kept = cv2.dnn.NMSBoxes(boxes.tolist(), rows[:, 0, 0].tolist(), 0, _MOST_OVERLAP)
        return [Detection(rows[n, 1:3], rows[n, 3:], *rows[n, 0].tolist()) for n in kept]


def _joined(*layers: Convolution) -> Convolution:
    return Convolution.linear(
        np.concatenate([layer.weights for layer in layers]),
        np.concatenate([layer.bias for layer in layers]),
    )


@kernel
def _read_head(head: Floats, stride: int, least_confidence: float) -> NDArray[np.float64]:
    """[faces, 8, 2]: the confidence and the side, then two corners and five landmarks."""
    _, height, width, _ = head.shape
    rows, count = np.empty((height * width, 8, 2)), 0
    least_logit = -math.log(1 / least_confidence**2 - 1)  # of either factor of a confidence
    for y in range(height):
        for x in range(width):
            kind, objectness = head[0, y, x, 0], head[0, y, x, 5]
            if min(kind, objectness) < least_logit:
                continue
            confidence = 1 / math.sqrt((1 + math.exp(-kind)) * (1 + math.exp(-objectness)))
            if confidence < least_confidence:
                continue
            rows[count, 0, 0] = confidence
            rows[count, 0, 1] = math.exp((head[0, y, x, 3] + head[0, y, x, 4]) / 2) * stride
            for axis, cell in enumerate((x, y)):
                centre, size = cell + head[0, y, x, 1 + axis], math.exp(head[0, y, x, 3 + axis])
                rows[count, 1, axis] = (centre - size / 2) * stride
                rows[count, 2, axis] = (centre + size / 2) * stride
                for point in range(5):
                    plane, lane = divmod(6 + 2 * point + axis, LANES)
                    rows[count, 3 + point, axis] = (cell + head[plane, y, x, lane]) * stride
            count += 1
    return rows[:count]
