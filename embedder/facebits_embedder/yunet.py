"""Finding faces with YuNet, which sees those of about 10 to 300 pixels."""

from pathlib import Path

import cv2
import numpy as np

from facebits_embedder.decoding import Pixels
from facebits_embedder.detections import Detection, merge
from facebits_embedder.nets import NetPool

FINE_SIDE = 1280  # a larger photo is scaled down to this
_COARSE_SIDE = 320  # where a close-up's face is small enough
_PADDED_SIDE = 128  # of a tight crop, before its margins
_LEAST_CONFIDENCE = 0.7
_LEAST_COARSE_FACE = 60  # pixels; the fine pass places a smaller face's landmarks better
_TIGHT_SHARE = 0.7  # of the photo's shorter side, from which a face has too little around it


class YuNet:
    def __init__(self, weights: Path) -> None:
        model, no_config = np.fromfile(weights, np.uint8), np.empty(0, np.uint8)
        self._nets = NetPool(
            lambda: cv2.FaceDetectorYN.create(
                "onnx", model, no_config, (_COARSE_SIDE, _COARSE_SIDE), _LEAST_CONFIDENCE
            )
        )

    def detect(self, pixels: Pixels) -> list[Detection]:
        """Landmarks are the eyes, the nose's tip and the mouth's corners, left to right."""
        fine = _shrink(pixels, FINE_SIDE)
        faces = self._look(fine, FINE_SIDE)
        coarse_scale = _COARSE_SIDE / max(fine.shape[:2])
        if coarse_scale < 1:
            coarse = self._look(fine, _COARSE_SIDE)
            large = [face for face in coarse if face.side * coarse_scale >= _LEAST_COARSE_FACE]
            faces = merge(large, faces)
        if not faces or max(face.side for face in faces) > _TIGHT_SHARE * min(fine.shape[:2]):
            faces = merge(self._look(fine, _PADDED_SIDE, margin=_PADDED_SIDE // 4), faces)
        return [face.moved(max(pixels.shape[:2]) / max(fine.shape[:2])) for face in faces]

    def _look(self, pixels: Pixels, side: int, margin: int = 0) -> list[Detection]:
        small = _shrink(pixels, side)
        padded = np.pad(cv2.cvtColor(small, cv2.COLOR_RGB2BGR), [(margin, margin)] * 2 + [(0, 0)])
        with self._nets.borrow() as net:
            net.setInputSize((padded.shape[1], padded.shape[0]))
            _, found = net.detect(padded)
        scale = max(pixels.shape[:2]) / max(small.shape[:2])
        rows = np.empty((0, 15)) if found is None else found.astype(np.float64)
        return [
            Detection(
                corners=np.array([row[:2], row[:2] + row[2:4]]),
                landmarks=row[4:14].reshape(5, 2),
            ).moved(scale, -margin)
            for row in rows
        ]


def _shrink(pixels: Pixels, side: int) -> Pixels:
    height, width = pixels.shape[:2]
    scale = side / max(width, height)
    if scale >= 1:
        return pixels
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
