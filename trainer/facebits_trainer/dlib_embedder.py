"""Rebuild the shipped embedder for dlib: python -m facebits_trainer.dlib_embedder SOURCE"""

from pathlib import Path

import click
import numpy as np

from facebits_core import limits
from facebits_core.arrays import Embeddings
from facebits_core.errors import FacebitsError, InputError
from facebits_embedder.embedder import Embedder
from facebits_embedder.face_models import DLIB_EMBEDDER_FILE, DLIB_MODEL, load_face_model
from facebits_embedder.frame import Frame, draw_signs, unit_rows
from facebits_embedder.space import Space
from facebits_trainer.labelled import Labelled, read_labelled
from facebits_trainer.population import Population

_BITS = 1024
_UNCENTRED = 0.3  # of the mean
_ADDED_VARIANCE = 0.5  # of the mean one, so that whitening does not blow up the unused axes


def build(faces: Labelled) -> Embedder:
    """dlib was trained on distances. Seen from the mean, strangers far from it look alike.

    So a part of the mean stays in, and the few axes along which faces vary most are damped.
    """
    if faces.model != DLIB_MODEL:
        raise InputError(f"{faces.name} must come from embed --model dlib --subjects folders.")
    embeddings = unit_rows(faces.embeddings)
    population = Population(embeddings, np.unique_inverse(faces.subjects).inverse_indices)
    transform = _half_whitening(population)
    origin = population.mean - _UNCENTRED * np.linalg.solve(transform, population.mean)
    points, random = unit_rows((embeddings - origin) @ transform), np.random.default_rng(0)
    space = Space.of(origin, points, population.weights, _BITS, random)
    space = space._replace(axes=transform @ space.axes)
    frame = Frame.over(space, _BITS, draw_signs(_BITS, random))
    return Embedder.of(frame, embeddings, faces.subjects, model=DLIB_MODEL)


def _half_whitening(population: Population) -> Embeddings:
    """It keeps the total variance."""
    variances, axes = np.linalg.eigh(np.cov(population.offsets.T, aweights=population.weights))
    scales = (variances / variances.mean() + _ADDED_VARIANCE) ** -0.25
    scales /= np.sqrt(np.average(scales**2, weights=variances))
    return np.asarray(axes * scales @ axes.T, np.float32)


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=DLIB_EMBEDDER_FILE)
def main(source: Path, out: Path) -> None:
    """SOURCE is a folder PERSON/PHOTO.jpg, or what `embed --model dlib` made of one."""
    try:
        faces = read_labelled(source, lambda: load_face_model(DLIB_MODEL), limits.THREADS)
        build(faces).save(out)
    except FacebitsError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Wrote {out}, fitted on {len(faces.ids):,} faces.", err=True)


if __name__ == "__main__":
    main()
