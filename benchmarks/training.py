"""How long `facebits train` takes on synthetic people, from starting the command to its end.

python benchmarks/training.py [--faces 100000] [--bits 1024] [--threads 2] [--recipe best]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

FACES_A_PERSON = 10
DIMENSIONS = 128


def save_people(path: Path, faces: int) -> None:
    """Two faces of a person have a cosine of about 0.5, as in hard photos."""
    random = np.random.default_rng(0)
    subjects = np.arange(faces) // FACES_A_PERSON
    centres = random.standard_normal((subjects[-1] + 1, DIMENSIONS), np.float32)
    noise = random.standard_normal((faces, DIMENSIONS), np.float32)
    np.savez(path, embeddings=centres[subjects] + noise, subjects=subjects)


@click.command()
@click.option("--faces", default=100_000)
@click.option("--bits", default=1024)
@click.option("--threads", default=2)
@click.option("--recipe", default="best")
def main(faces: int, bits: int, threads: int, recipe: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_people(Path(folder, "faces.npz"), faces)
        line = (
            f"train faces.npz out.safetensors --bits {bits} --threads {threads} --recipe {recipe}"
        )
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "facebits", *line.split()], cwd=folder, check=True)
        seconds, used = time.perf_counter() - started, os.times()
    print(
        f"{faces:,} faces, {bits:,} bits, {threads} threads: {seconds:.1f} s, "
        f"{used.children_user + used.children_system:.1f} s of CPU"
    )


if __name__ == "__main__":
    main()
