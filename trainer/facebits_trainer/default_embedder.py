"""Rebuild the shipped embedder: python -m facebits_trainer.default_embedder SOURCE"""

from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray

from facebits_core import limits
from facebits_core.errors import FacebitsError, InputError
from facebits_embedder import embedder_file
from facebits_embedder.embedder import DEFAULT_FILE, DEFAULT_MODEL
from facebits_embedder.face_models import load_face_model
from facebits_embedder.fitting import calibrate, require_people
from facebits_embedder.frame import Frame, draw_signs, unit_rows
from facebits_embedder.space import Space
from facebits_trainer.labelled import Labelled, read_labelled
from facebits_trainer.population import Population

CALIBRATED_BITS = (128, 160, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 3072, 4096)
_POSE_DAMPING = 0.8  # of the direction from frontal faces to profiles, which strangers share


def learn_space(faces: Labelled, random: np.random.Generator) -> Space:
    people = np.unique_inverse(faces.subjects).inverse_indices
    require_people(people.max() + 1, len(people))
    profiles = np.strings.find(faces.ids, "/profile") >= 0
    if profiles.all() or not profiles.any():
        raise InputError(
            f"{faces.name} needs both profiles, named PERSON/profile..., and frontal faces."
        )
    population = Population(unit_rows(faces.embeddings), people)
    pose = population.offsets[profiles].mean(axis=0) - population.offsets[~profiles].mean(axis=0)
    along_pose = np.outer(pose, pose) / (pose @ pose)
    transform = np.eye(len(pose), dtype=np.float32) - _POSE_DAMPING * along_pose
    return population.space(transform, CALIBRATED_BITS[-1], random)


def draw(faces: Labelled, seed: int = 0) -> tuple[Space, NDArray[np.int8]]:
    """The space and the signs of the default's frames. The shipped ones are seed 0's."""
    random = np.random.default_rng(seed)
    return learn_space(faces, random), draw_signs(CALIBRATED_BITS[-1], random)


def build(faces: Labelled) -> bytes:
    """The file that `Embedder.default` reads: frames of any length, calibrated at several."""
    space, signs = draw(faces)
    frames = (Frame.over(space, bits, signs) for bits in CALIBRATED_BITS)
    table = [calibrate(frame, faces.embeddings, faces.subjects).numbers() for frame in frames]
    tensors = {**space._asdict(), "signs": signs, "calibrations": np.array(table)}
    return embedder_file.pack({"calibrated_bits": CALIBRATED_BITS}, tensors)


def read(source: Path) -> Labelled:
    return read_labelled(
        source, lambda: load_face_model(DEFAULT_MODEL), limits.THREADS, aligned=True
    )


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default=DEFAULT_FILE)
def main(source: Path, out: Path) -> None:
    """Fit the default embedder.

    SOURCE is a folder of aligned 112x112 crops, PERSON/CROP.jpg, or an .npz with their `ids`,
    `subjects` and SFace `embeddings`. The names of profile views start with "profile".
    """
    try:
        faces = read(source)
        out.write_bytes(build(faces))
    except (FacebitsError, OSError) as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Wrote {out}, fitted on {len(faces.ids):,} faces.", err=True)


if __name__ == "__main__":
    main()
