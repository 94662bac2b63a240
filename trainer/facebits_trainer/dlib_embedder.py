"""Rebuild the shipped embedder for dlib: python -m facebits_trainer.dlib_embedder SOURCE"""

from pathlib import Path

import click

from facebits_core import limits
from facebits_core.errors import FacebitsError, InputError
from facebits_embedder.embedder import Embedder
from facebits_embedder.face_models import DLIB_EMBEDDER_FILE, DLIB_MODEL, load_face_model
from facebits_embedder.frame import Frame
from facebits_trainer.default_embedder import draw
from facebits_trainer.labelled import Labelled, read_labelled

_BITS = 1024


def build(faces: Labelled) -> Embedder:
    """By the recipe of the default embedder."""
    if faces.model != DLIB_MODEL:
        raise InputError(f"{faces.name} must come from embed --model dlib --subjects folders.")
    space, signs = draw(faces)
    frame = Frame.over(space, _BITS, signs)
    return Embedder.of(frame, faces.embeddings, faces.subjects, model=DLIB_MODEL)


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=DLIB_EMBEDDER_FILE)
def main(source: Path, out: Path) -> None:
    """SOURCE is a folder PERSON/PHOTO.jpg, or what `embed --model dlib` made of one.

    The names of profile views start with "profile".
    """
    try:
        faces = read_labelled(source, lambda: load_face_model(DLIB_MODEL), limits.THREADS)
        build(faces).save(out)
    except FacebitsError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Wrote {out}, fitted on {len(faces.ids):,} faces.", err=True)


if __name__ == "__main__":
    main()
