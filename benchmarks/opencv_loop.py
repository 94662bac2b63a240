"""One process of the baseline of photos.py: OpenCV's own YuNet and SFace calls."""

import sys
from pathlib import Path

import cv2
import numpy as np

yunet, sface, folder, wanted, side, processes, number, out = sys.argv[1:]
cv2.setNumThreads(1)
detector = cv2.FaceDetectorYN.create(yunet, "", (320, 320), 0.7)
recogniser = cv2.FaceRecognizerSF.create(sface, "")
embeddings = []
for path in sorted(Path(folder).iterdir())[int(number) :: int(processes)]:
    pixels = cv2.imread(str(path))
    scale = int(side) / max(pixels.shape) or 1  # a side of 0 leaves the photo as it is
    small = pixels if scale == 1 else cv2.resize(pixels, None, fx=scale, fy=scale)
    detector.setInputSize(small.shape[1::-1])
    _, faces = detector.detect(small)
    if faces is None:
        continue
    faces[:, :14] /= scale
    if wanted == "main":
        off_centre = faces[:, :2] + faces[:, 2:4] / 2 - np.divide(pixels.shape[1::-1], 2)
        faces = faces[[np.hypot(*off_centre.T).argmin()]]
    embeddings += [recogniser.feature(recogniser.alignCrop(pixels, face)).copy() for face in faces]
np.save(out, embeddings)
