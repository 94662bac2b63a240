"""What the quality gates turn away and what they let through, as the table of docs/photos.md.

    python benchmarks/poor_faces.py spoilt PHOTOS [--people N]
    python benchmarks/poor_faces.py scraps

PHOTOS holds PERSON/PHOTO.jpg. `spoilt` takes one photo a person, so every match is a false one.
`scraps` cuts faceless pictures out of scikit-image's samples.
"""

from functools import partial
from importlib.metadata import distribution
from pathlib import Path

import click
import cv2
import numpy as np

from facebits_core import limits
from facebits_embedder.decoding import decode
from facebits_embedder.face_models import embed_photos, load_face_model
from facebits_trainer import poor_faces as poor

MATCH = 0.45  # the cosine from which two faces count as matching
SPOILS = {  # for photos like LFW's, where a face has about 110 pixels
    "Nothing": np.copy,
    "Shrunk 4 times": partial(poor.shrunk, times=4),
    "Shrunk 7 times": partial(poor.shrunk, times=7),
    "Shrunk 12 times, enlarged again": partial(poor.enlarged, times=12),
    "Gaussian blur, 3 pixels": partial(poor.defocused, sigma=3),
    "Gaussian blur, 6 pixels": partial(poor.defocused, sigma=6),
    "The same, noisy and compressed": lambda pixels: poor.compressed(
        poor.noisy(poor.defocused(pixels, 6), 5), 50
    ),
    "Shaken by 15 pixels": partial(poor.shaken, length=15, degrees=15),
    "Shaken by 27 pixels": partial(poor.shaken, length=27, degrees=70),
    "Blocks of 7 pixels": partial(poor.pixelated, block=7),
    "Noise of 40 levels": partial(poor.noisy, sigma=40),
    "A tenth of the light, noisy": lambda pixels: poor.noisy(poor.darkened(pixels, 0.1), 4),
    "Upside down": partial(poor.turned, quarters=2),
}
SCENES = ["chelsea.png", "coffee.png", "coins.png", "grass.png", "gravel.png", "horse.png",
          "ihc.png", "moon.png", "motorcycle_left.png", "rocket.jpg"]  # fmt: skip
HEADER = (
    "| Spoilt by | Pictures | Faces found | Pairs that match, without the gates "
    "| Faces let through | Pairs that match |\n|---|---|---|---|---|---|"
)


def matches(embeddings):
    return int((np.triu(embeddings @ embeddings.T, 1) >= MATCH).sum())


def report(name, pictures):
    model = load_face_model()
    unjudged = poor.embed_unjudged(model, pictures, np.copy)
    found = embed_photos(model, pictures, limits.THREADS, all_faces=False)
    passed = np.concatenate([faces.embeddings for faces in found])
    counts = len(pictures), len(unjudged), matches(unjudged), len(passed), matches(passed)
    print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |", flush=True)


@click.group()
def main():
    pass


@main.command()
@click.argument("photos", type=click.Path(exists=True, path_type=Path))
@click.option("--people", default=100)
def spoilt(photos, people):
    folders = np.random.default_rng(0).permutation(sorted(photos.iterdir()))[:people]
    pictures = [decode(min(folder.glob("*.jpg")), 1000).pixels for folder in folders]
    print(HEADER)
    for name, spoil in SPOILS.items():
        report(name, [spoil(picture) for picture in pictures])


@main.command()
def scraps():
    folder = distribution("scikit-image").locate_file("skimage/data")
    random, pictures = np.random.default_rng(0), []
    for scene in (decode(folder / name, 2000).pixels for name in SCENES):
        for side in random.integers(30, 300, 100):
            top, left = random.integers(np.subtract(scene.shape[:2], side))
            pictures.append(cv2.resize(scene[top : top + side, left : left + side], (112, 112)))
    print(HEADER)
    report("No face at all", pictures)


if __name__ == "__main__":
    main()
