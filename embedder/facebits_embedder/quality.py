"""Turning away poor faces, which match each other rather than their owners.

A network maps all faces that are spoilt in one way to one spot, whoever they show. Those spots are
known for SFace, so it judges the faces of every model. docs/photos.md has the measurements.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import cv2
import numpy as np

from facebits_core.arrays import Embeddings
from facebits_embedder import embedder_file
from facebits_embedder.alignment import align
from facebits_embedder.decoding import Picture, Pixels
from facebits_embedder.detections import Detection
from facebits_embedder.lockstep import Stages
from facebits_embedder.sface import SFace

if TYPE_CHECKING:
    from facebits_embedder.gpu_networks import GpuSFace

SPOTS_FILE = Path(__file__).with_name("poor_faces.safetensors")
LEAST_SIDE = 24  # pixels of the photo, as the geometric mean of a box's sides

TOO_SMALL = f"too small to recognise, at under {LEAST_SIDE} pixels"
TOO_BLURRED = "too blurred to recognise"
TOO_DARK = "too dark or faint to recognise"
TOO_COARSE = "too blocky or grainy to recognise"
NO_UPRIGHT_FACE = "probably no face, or not upright"

_LEAST_CONTRAST = 3  # grey levels, as a standard deviation
_LEAST_DETAIL = 1.5e-4  # a sharp face keeps more after a Gaussian blur of 1.5 pixels of the crop
_MOST_LIKENESS = 0.35  # a cosine to a spot; 1 in 200 good faces exceeds it, nearly all in profile

_INNER_FACE = np.s_[28:108, 16:96]  # of ArcFace's crop, from the brows to the chin
_WINDOW = np.outer(*[np.hanning(82)[1:-1]] * 2) ** 0.75  # so that the edges add no detail
_WAVES = 80 * (np.fft.rfftfreq(80) + 1j * np.fft.fftfreq(80)[:, None])  # cycles across the face
_COARSE = (abs(_WAVES) >= 2) & (abs(_WAVES) < 4)
_FINE = [  # by direction, since a shaken camera wipes out the detail along one only
    (abs(_WAVES) >= 8) & (abs(_WAVES) < 16) & (abs(np.sin(np.angle(_WAVES) - angle)) < 0.35)
    for angle in np.radians(np.arange(0, 180, 15))
]
_USED = np.any([_COARSE, *_FINE], axis=0)
_BAND_MEANS = np.array([band[_USED] / band.sum() for band in (_COARSE, *_FINE)])
_USED_PLACES = np.ravel_multi_index(np.nonzero(_USED), _WINDOW.shape)
_WINDOW_MEAN, _WINDOW_NORM = _WINDOW.ravel() / _WINDOW.sum(), float(np.linalg.norm(_WINDOW))


class Spots(NamedTuple):
    """Where SFace puts each kind of poor face."""

    mean: Embeddings  # of good faces
    directions: Embeddings  # from that mean, of unit length
    reasons: list[str]

    @classmethod
    def shipped(cls) -> Self:
        description, tensors = embedder_file.unpack(SPOTS_FILE.read_bytes())
        return cls(tensors["mean"], tensors["directions"], description["reasons"])

    def to_bytes(self) -> bytes:
        tensors = {"mean": self.mean, "directions": self.directions}
        return embedder_file.pack({"reasons": self.reasons}, tensors)

    def fault(self, embedding: Embeddings) -> str | None:
        offset = embedding - self.mean
        likeness = self.directions @ offset / np.linalg.norm(offset)
        return self.reasons[likeness.argmax()] if likeness.max() > _MOST_LIKENESS else None


class Usable(NamedTuple):
    crop: Pixels
    embedding: Embeddings  # SFace's


class Judge(NamedTuple):
    network: "SFace | GpuSFace"
    spots: Spots

    def examine(self, picture: Picture, face: Detection) -> Stages[Usable | str]:
        """Text is the reason to turn the face away."""
        if face.side * picture.reduction < LEAST_SIDE:
            return TOO_SMALL
        crop = align(picture.pixels, face.landmarks)
        if fault := fault_of_crop(crop):
            return fault
        embedding = yield from self.network.in_stages(crop)
        return self.spots.fault(embedding) or Usable(crop, embedding)


def fault_of_crop(crop: Pixels) -> str | None:
    """What the pixels alone show. `crop` is aligned as for ArcFace."""
    contrast, detail = measure(crop)
    if contrast < _LEAST_CONTRAST:
        return TOO_DARK
    return TOO_BLURRED if detail < _LEAST_DETAIL else None


def measure(crop: Pixels) -> tuple[float, float]:
    """The contrast, and the power of features as fine as a nostril over that of broad shading."""
    grey = cv2.cvtColor(crop[_INNER_FACE], cv2.COLOR_RGB2GRAY).astype(np.float64)
    shades = (grey - grey.ravel() @ _WINDOW_MEAN) * _WINDOW
    waves = cv2.dft(shades, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex128).take(_USED_PLACES)
    coarse, *fine = (_BAND_MEANS @ abs(waves) ** 2).tolist()
    return cv2.norm(shades) / _WINDOW_NORM, min(fine) / (coarse + 1)
