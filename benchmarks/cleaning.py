"""How well `facebits clean` finds planted wrong labels, as the table of docs/training.md.

    python benchmarks/cleaning.py LABELLED.npz [MORE.npz ...]

Only people with ten faces or more are used. Scattered errors move random faces to random labels.
Namesakes add, to every other label, a second person with half as many faces at most.
"""

import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from facebits_core.arrays import Flags
from facebits_embedder.embedder import DEFAULT_MODEL
from facebits_embedder.face_models import load_face_model
from facebits_trainer.cleaning import clean
from facebits_trainer.labelled import Labelled, read_labelled

SEEDS = 5


def scattered(faces: Labelled, share: float, seed: int) -> tuple[Labelled, Flags]:
    random = np.random.default_rng(seed)
    others = random.choice(np.unique(faces.subjects), len(faces.ids))
    subjects = np.where(random.random(len(others)) < share, others, faces.subjects)
    return replace(faces, subjects=subjects), subjects != faces.subjects


def namesakes(faces: Labelled, seed: int) -> tuple[Labelled, Flags]:
    people = np.random.default_rng(seed).permutation(np.unique(faces.subjects))
    subjects, used = faces.subjects.copy(), np.ones(len(faces.ids), bool)
    for host, guest in zip(people[::3], people[1::3], strict=False):
        rows = np.flatnonzero(faces.subjects == guest)
        subjects[rows] = host
        used[rows[np.count_nonzero(faces.subjects == host) // 2 :]] = False
    return replace(faces, subjects=subjects).take(used), (subjects != faces.subjects)[used]


def report(name: str, errors: str, planted: list[tuple[Labelled, Flags]]) -> None:
    started = time.process_time()
    dropped = np.concatenate([~clean(faces)[0] for faces, _ in planted])
    seconds = (time.process_time() - started) / len(planted)
    wrong = np.concatenate([wrong for _, wrong in planted])
    caught = f"{dropped[wrong].mean():.1%}" if wrong.any() else ""
    print(f"| {name} | {errors} | {caught} | {dropped[~wrong].mean():.1%} | {seconds:.2f} |")


@click.command()
@click.argument("sources", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(sources: tuple[Path, ...]) -> None:
    print("| Set | Planted | Wrong faces dropped | Right faces dropped | CPU seconds |")
    print("|---" * 5 + "|")
    for source in sources:
        faces = read_labelled(source, lambda: load_face_model(DEFAULT_MODEL))
        _, people, photos = np.unique(faces.subjects, return_inverse=True, return_counts=True)
        faces = faces.take(photos[people] >= 10)
        report(source.stem, "nothing", [scattered(faces, 0, 0)])
        for share in (0.1, 0.3, 0.5):
            planted = [scattered(faces, share, seed) for seed in range(SEEDS)]
            report(source.stem, f"{share:.0%} scattered", planted)
        report(source.stem, "namesakes", [namesakes(faces, seed) for seed in range(SEEDS)])


if __name__ == "__main__":
    main()
