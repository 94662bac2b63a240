"""Rebuild the shipped spots of poor faces: python -m facebits_trainer.poor_faces CROPS"""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
from PIL import Image

from facebits_core import limits
from facebits_core.arrays import Embeddings
from facebits_embedder import quality
from facebits_embedder.alignment import align
from facebits_embedder.decoding import Pixels, decode
from facebits_embedder.detections import rank
from facebits_embedder.face_models import FaceModel, load_face_model
from facebits_embedder.frame import unit_rows
from facebits_embedder.parallel import map_ahead
from facebits_embedder.views import Views

_PEOPLE = 150  # who they are averages out long before
_LEAST_FOUND = 10


def defocused(pixels: Pixels, sigma: float) -> Pixels:
    return np.asarray(cv2.GaussianBlur(pixels, (0, 0), sigma))


def shaken(pixels: Pixels, length: int, degrees: float) -> Pixels:
    """`length` is odd."""
    line = np.zeros((length, length), np.float32)
    line[length // 2] = 1
    turn = cv2.getRotationMatrix2D((length // 2, length // 2), degrees, 1)
    kernel = cv2.warpAffine(line, turn, line.shape)
    return np.asarray(cv2.filter2D(pixels, -1, kernel / kernel.sum()))


def shrunk(pixels: Pixels, times: float) -> Pixels:
    size = round(pixels.shape[1] / times), round(pixels.shape[0] / times)
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def enlarged(pixels: Pixels, times: float, how: int = cv2.INTER_CUBIC) -> Pixels:
    """Shrunk, and brought back to its size."""
    return np.asarray(cv2.resize(shrunk(pixels, times), pixels.shape[1::-1], interpolation=how))


def pixelated(pixels: Pixels, block: float) -> Pixels:
    return enlarged(pixels, block, cv2.INTER_NEAREST)


def noisy(pixels: Pixels, sigma: float) -> Pixels:
    noise = np.random.default_rng(int(pixels.sum())).normal(0, sigma, pixels.shape)
    return (pixels + noise).clip(0, 255).astype(np.uint8)


def darkened(pixels: Pixels, share: float) -> Pixels:
    return (pixels * share).astype(np.uint8)


def compressed(pixels: Pixels, level: int) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=level)
    return np.asarray(Image.open(file))


def turned(pixels: Pixels, quarters: int) -> Pixels:
    return np.ascontiguousarray(np.rot90(pixels, quarters))


Spoil = Callable[[Pixels], Pixels]

# Each just strong enough for strangers to match, on a crop of 112 pixels.
_SPOILS: dict[str, list[Spoil]] = {
    quality.TOO_BLURRED: [
        partial(defocused, sigma=4),
        partial(enlarged, times=11),
        lambda pixels: noisy(defocused(pixels, 5), 8),
        lambda pixels: compressed(defocused(pixels, 5), 20),
        *(partial(shaken, length=17, degrees=degrees) for degrees in range(0, 180, 30)),
        *(partial(shaken, length=25, degrees=degrees) for degrees in (0, 90)),
        *(partial(shaken, length=11, degrees=degrees) for degrees in (0, 45, 135)),
    ],
    quality.TOO_COARSE: [
        *(partial(pixelated, block=block) for block in (4, 5, 6, 7.5)),
        partial(noisy, sigma=35),
        partial(compressed, level=3),
    ],
    quality.TOO_DARK: [lambda pixels: noisy(darkened(pixels, 0.1), 3)],
    quality.NO_UPRIGHT_FACE: [partial(turned, quarters=quarters) for quarters in (1, 2, 3)],
}


def embed_unjudged(model: FaceModel, pictures: list[Pixels], spoil: Spoil) -> Embeddings:
    """The main face of each spoilt picture in which one is found, however poor."""

    def embed(picture: Pixels) -> list[Embeddings]:
        pixels = spoil(picture)
        views = Views(pixels)
        faces, _ = rank(model.front_end.detector.detect(views, False), views.width, views.height)
        return [model.network.embed(align(pixels, face.landmarks)) for face in faces[:1]]

    rows = [row for found in map_ahead(embed, pictures, limits.THREADS) for row in found]
    return np.array(rows, np.float32).reshape(-1, model.dimensions)


def fit_spots(model: FaceModel, crops: list[Pixels]) -> quality.Spots:
    mean = embed_unjudged(model, crops, np.copy).mean(axis=0)
    directions, reasons = [], []
    for reason, spoils in _SPOILS.items():
        for spoil in spoils:
            embeddings = embed_unjudged(model, crops, spoil)
            if len(embeddings) >= _LEAST_FOUND:
                directions.append(unit_rows(embeddings - mean).mean(axis=0))
                reasons.append(reason)
    return quality.Spots(mean, unit_rows(np.array(directions)), reasons)


@click.command()
@click.argument("crops", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=quality.SPOTS_FILE)
def main(crops: Path, out: Path) -> None:
    """CROPS is a folder of aligned 112x112 crops, PERSON/CROP.jpg; each person's first is used."""
    firsts = {path.parent: path for path in sorted(crops.glob("*/*.jpg"), reverse=True)}
    if len(firsts) < _PEOPLE:
        raise click.ClickException(f"{crops} must hold PERSON/CROP.jpg for {_PEOPLE} people.")
    pictures = [decode(path, 112).pixels for path in sorted(firsts.values())[:_PEOPLE]]
    spots = fit_spots(load_face_model(), pictures)
    out.write_bytes(spots.to_bytes())
    click.echo(f"Wrote {len(spots.reasons)} spots to {out}.", err=True)


if __name__ == "__main__":
    main()
