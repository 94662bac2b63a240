"""Rebuild the shipped embedder: python -m facebits_trainer.default_embedder SOURCE"""

from pathlib import Path

import click
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from facebits_core import limits
from facebits_core.arrays import Embeddings
from facebits_core.errors import FacebitsError, InputError
from facebits_core.inputs import as_embeddings
from facebits_embedder import embedder_file
from facebits_embedder.embedder import DEFAULT_FILE, DEFAULT_MODEL
from facebits_embedder.face_models import embed_aligned, load_face_model
from facebits_embedder.fitting import calibrate, require_people
from facebits_embedder.frame import Frame, unit_rows

CALIBRATED_BITS = (128, 160, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 4096)
_SEED = 0


def build(embeddings: ArrayLike, subjects: ArrayLike) -> bytes:
    """The file that `Embedder.default` reads: one long frame, calibrated at several lengths."""
    faces = unit_rows(as_embeddings(embeddings))
    _, people, photos = np.unique(subjects, return_inverse=True, return_counts=True)
    require_people(len(photos), len(faces))
    weights = 1 / photos[people]
    mean = np.average(faces, axis=0, weights=weights).astype(np.float32)
    frame = Frame.draw(mean, CALIBRATED_BITS[-1], _SEED)
    prefixes = (Frame(mean, frame.rows[:bits]) for bits in CALIBRATED_BITS)
    table = np.array([calibrate(prefix, faces, people).numbers() for prefix in prefixes])
    return embedder_file.pack(
        {"calibrated_bits": CALIBRATED_BITS}, {**frame.tensors(), "calibrations": table}
    )


def _embed_folder(folder: Path) -> tuple[Embeddings, NDArray[np.str_]]:
    paths = sorted(folder.glob("*/*.jpg"))
    if not paths:
        raise InputError(f"{folder} holds no PERSON/CROP.jpg files.")
    crops = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    embeddings = embed_aligned(load_face_model(DEFAULT_MODEL), crops, limits.THREADS)
    return embeddings, np.array([path.parent.name for path in paths])


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=DEFAULT_FILE)
def main(source: Path, out: Path) -> None:
    """Fit the default embedder.

    SOURCE is a folder of aligned 112x112 crops, PERSON/CROP.jpg, or an .npz with their SFace
    `embeddings` and `subjects`.
    """
    try:
        if source.is_dir():
            embeddings, subjects = _embed_folder(source)
        else:
            with np.load(source) as arrays:
                embeddings, subjects = arrays["embeddings"], arrays["subjects"]
        out.write_bytes(build(embeddings, subjects))
    except (FacebitsError, OSError, KeyError, ValueError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Wrote {out}, fitted on {len(embeddings):,} faces.", err=True)


if __name__ == "__main__":
    main()
