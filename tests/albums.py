"""Galleries whose faces are coloured squares in real files, so that no face model is needed."""

from pathlib import Path

from PIL import Image

from facebits import Embedder, Gallery
from facebits_core.results import Box, Origin
from tests.people import Crowd

BOX = Box(40, 20, 40, 40)


def photo(path, colour="red"):
    """White, with the colour in `BOX`."""
    image = Image.new("RGB", (120, 80), "white")
    image.paste(colour, (40, 20, 80, 60))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "PNG")


def album(name, faces, source="photos"):
    """`faces` are (person, subject, path). A photo is made wherever there is no file yet."""
    root = Path(source).absolute()
    for number, (_, _, path) in enumerate(faces):
        if path and not (root / path).exists():
            photo(root / path, (255, number, 0))
    people, subjects, paths = zip(*faces, strict=True)
    with Gallery.create(name, Embedder.default()) as gallery:
        gallery.add(
            [f"f{number}" for number in range(len(faces))],
            embeddings=Crowd(alike=0.75).photos(list(people)),
            subjects=subjects,
            origins=[path and Origin(str(root), path, BOX) for path in paths],
        )
