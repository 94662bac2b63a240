"""Error rates of `Gallery.identify` and `Gallery.cluster`, as the tables of docs/accuracy.md.

    python benchmarks/accuracy.py LFW.npz [MORE.npz ...]

Each file holds SFace `embeddings` with their `ids` and `subjects`. All are clustered. The first
also runs the open-set protocol: the gallery is the first photo of people with two or more, mated
probes are their next five at most, and strangers are the people with one photo.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from facebits import Embedder, Gallery
from facebits_core.arrays import Codes, Embeddings
from facebits_embedder.frame import unit_rows
from facebits_indexer.cluster_scores import bcubed_f, pairwise_f

DRAWS = 8  # of a gallery that is smaller than the protocol's
SYNTHETIC_STRANGERS = 40_000

Names = NDArray[np.str_]


@contextmanager
def gallery_of(embedder: Embedder, codes: Codes, subjects: Names | None) -> Iterator[Gallery]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Gallery.create(Path(scratch) / "gallery", embedder) as gallery,
    ):
        gallery.add([str(row) for row in range(len(codes))], codes=codes, subjects=subjects)
        yield gallery


def read(path: Path) -> tuple[Embeddings, Names]:
    with np.load(path) as arrays:
        order = np.lexsort((arrays["ids"], arrays["subjects"]))
        return arrays["embeddings"][order], arrays["subjects"][order]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def answers(gallery: Gallery, probes: Codes, fpir: float) -> NDArray[Any]:
    """The subject named for each probe, or ""."""
    named = gallery.identify(codes=probes, fpir=fpir, k=1, method="exact").subjects
    return np.array([subject or "" for subject in named])


def open_set(embeddings: Embeddings, subjects: Names) -> None:
    names, firsts, people, photos = np.unique(subjects, True, True, True)
    rank = np.arange(len(subjects)) - firsts[people]
    eligible, random = names[photos > 1], np.random.default_rng(0)
    heading("Bits", "Subjects", "FPIR, asked 1%", "FNIR", "FPIR, asked 10%", "FNIR")
    grid = [(1024, size) for size in (20, 100, 500) if size < len(eligible)]
    for bits, size in grid + [(bits, len(eligible)) for bits in (1024, 128, 256, 512, 4096)]:
        embedder = Embedder.default(bits)
        codes, rates = embedder.encode(embeddings), []
        for _ in range(DRAWS if size < len(eligible) else 1):
            chosen = np.isin(subjects, random.choice(eligible, size, replace=False))
            enrolled, mated = chosen & (rank == 0), chosen & (rank > 0) & (rank <= 5)
            with gallery_of(embedder, codes[enrolled], subjects[enrolled]) as gallery:
                for fpir in (0.01, 0.1):
                    rates.append(np.mean(answers(gallery, codes[photos[people] == 1], fpir) != ""))
                    rates.append(np.mean(answers(gallery, codes[mated], fpir) != subjects[mated]))
        means = np.reshape(rates, (-1, 4)).mean(axis=0)
        row(bits, f"{size:,}", *(f"{rate:.2%}" for rate in means))


def synthetic() -> None:
    random = np.random.default_rng(0)
    kinds = unit_rows(random.standard_normal((50, 128), np.float32))

    def people(count: int, kinship: float) -> Embeddings:
        own = unit_rows(random.standard_normal((count, 128), np.float32))
        return own + np.float32(kinship) * kinds[random.integers(len(kinds), size=count)]

    heading("Population", "Embedder", "Subjects", "FPIR, asked 0.1%", "asked 1%")
    for population, kinship, fit in (
        ("random directions", 0.0, True),
        ("50 kinds of look-alikes", 0.45, True),
        ("50 kinds of look-alikes", 0.45, False),
        ("random directions", 0.0, False),
    ):
        embedder = Embedder.fit(people(5000, kinship)) if fit else Embedder.default()
        strangers = embedder.encode(people(SYNTHETIC_STRANGERS, kinship))
        for size in (100, 10_000, 200_000):
            codes = embedder.encode(people(size, kinship))
            with gallery_of(embedder, codes, np.arange(size).astype(str)) as gallery:
                rates = [np.mean(answers(gallery, strangers, fpir) != "") for fpir in (0.001, 0.01)]
            cells = (f"{rate:.3%}" for rate in rates)
            row(population, "fitted" if fit else "default", f"{size:,}", *cells)


def clustering(paths: tuple[Path, ...]) -> None:
    heading("Set", "Bits", "Faces", "People", "Groups", "Pairwise F", "BCubed F")
    for path in paths:
        embeddings, subjects = read(path)
        for bits in (1024, 256):
            embedder = Embedder.default(bits)
            with gallery_of(embedder, embedder.encode(embeddings), None) as gallery:
                groups = gallery.cluster()
            truth = subjects[np.array(groups.ids, int)]
            counts = (f"{len(each):,}" for each in (truth, set(truth), set(groups.labels)))
            scores = (f"{100 * f(groups.labels, truth):.2f}" for f in (pairwise_f, bcubed_f))
            row(path.stem, bits, *counts, *scores)


@click.command(help=__doc__)
@click.argument("sets", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(sets: tuple[Path, ...]) -> None:
    open_set(*read(sets[0]))
    clustering(sets)
    synthetic()


if __name__ == "__main__":
    main()
