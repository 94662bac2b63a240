"""The tables of docs/accuracy.md, but for the ablation.

    python benchmarks/accuracy.py LFW.npz PAIRS.txt CFP.npz [--table NAME] [--seeds 16]

Both arrays hold SFace `embeddings` with their `ids` and `subjects`. Embedders for SFace are made
from CFP, the default's training set; LFW only measures.
"""

import tempfile
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import click
import numpy as np
from numpy.typing import NDArray
from scipy.stats import ortho_group

from facebits import Embedder, Gallery
from facebits_core.arrays import Codes, Embeddings
from facebits_embedder.fitting import fit_frame
from facebits_embedder.frame import Frame, unit_rows
from facebits_embedder.quantiser import QUANTISATIONS
from facebits_trainer import default_embedder
from facebits_trainer.evaluation import code_measures, metrics, protocols
from facebits_trainer.evaluation.comparators import Comparator, Cosine, Hamming, search
from facebits_trainer.evaluation.protocol_files import locate_pairs, read_pairs
from facebits_trainer.labelled import Labelled

LENGTHS = (128, 256, 512, 1024)
FPIR = 0.01
TIMED_FACES = 20_000
CLASSICAL = ("dbr", "brgc", "lssc", "sparse")  # the other two have one bit a float
# Dimensions; axes over which the deviation falls by e; strangers' cosine; mates' centred cosine.
MODELS = {
    "512 dimensions, evenly used": (512, 250.0, 0.02, 0.32),
    "512 dimensions, few used": (512, 40.0, 0.05, 0.7),
    "128 dimensions, far from centred": (128, 45.0, 0.82, 0.7),
    "16 dimensions": (16, 100.0, 0.0, 0.9),
}
MADE_UP_PEOPLE = 400
FMR = 1e-4


class Lfw:
    """Its two protocols. Every figure is a percentage."""

    def __init__(self, faces: Labelled, pairs: Path) -> None:
        self.faces = faces
        self.pairs, _ = locate_pairs(read_pairs(pairs), faces.ids)
        enrolled, mated, own, strangers = protocols.open_set(faces.ids, faces.subjects)
        self.enrolled, self.probes = enrolled, np.concatenate([mated, strangers])
        self.own, self.mated = np.append(own, np.full(len(strangers), -1)), len(mated)
        self.floats = Cosine(*[unit_rows(faces.embeddings)] * 2)

    def accuracy(self, comparator: Comparator) -> float:
        stored, probes, mated, folds = self.pairs
        return 100 * metrics.fold_accuracy(comparator.each(probes, stored), mated, folds)[0]

    def lost(self, comparator: Comparator) -> float:
        return self.accuracy(self.floats) - self.accuracy(comparator)

    def fnir(self, comparator: Comparator) -> float:
        return self._fnir(search(comparator, self.enrolled, self.probes, self.own))

    def identified(self, embedder: Embedder, codes: Codes) -> list[float]:
        """FNIR where the true FPIR is 1%; then FPIR and FNIR where `identify` is asked for that."""
        subjects = self.faces.subjects
        with gallery_of(embedder, codes[self.enrolled], subjects[self.enrolled]) as gallery:
            result = gallery.identify(embeddings=self.faces.embeddings[self.probes], fpir=FPIR)
        best = np.array([listed[0].score for listed in result.candidates])
        right = subjects[self.probes] == [listed[0].subject for listed in result.candidates]
        named = best >= result.threshold
        return [
            self._fnir(metrics.Searches(best, right)),
            100 * named[self.mated :].mean(),
            100 - 100 * (named & right)[: self.mated].mean(),
        ]

    def _fnir(self, found: metrics.Searches) -> float:
        mated = metrics.Searches(*(column[: self.mated] for column in found))
        return 100 * metrics.fnir_at_fpir(mated, found.best[self.mated :], FPIR)


@contextmanager
def gallery_of(
    embedder: Embedder, codes: Codes, subjects: NDArray[np.str_] | None
) -> Iterator[Gallery]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        Gallery.create(Path(scratch) / "gallery", embedder) as gallery,
    ):
        gallery.add([str(row) for row in range(len(codes))], codes=codes, subjects=subjects)
        yield gallery


def row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def redrawn(training: Labelled, bits: int, seed: int) -> Embedder:
    """The default as another seed would have made it."""
    space, signs = default_embedder.draw(training, seed)
    return Embedder.of(Frame.over(space, bits, signs), training.embeddings, training.subjects)


def codes_table(lfw: Lfw, training: Labelled, seeds: int) -> None:
    def figures(embedder: Embedder) -> list[float]:
        codes = embedder.encode(lfw.faces.embeddings)
        rescored = Cosine(embedder.project(lfw.faces.embeddings), embedder.reconstruct(codes))
        by_hamming = lfw.lost(Hamming(codes)), lfw.fnir(Hamming(codes))
        return [lfw.lost(rescored), *lfw.identified(embedder, codes), *by_hamming]

    def averaged(make: Callable[[int], Embedder]) -> list[str]:
        table = np.array([figures(make(seed)) for seed in range(seeds)])
        return [f"{each.mean():.2f} ± {each.std(ddof=1) / seeds**0.5:.2f}" for each in table.T]

    heading("Floats", "Accuracy", "FNIR")
    row("as they are", lfw.accuracy(lfw.floats), lfw.fnir(lfw.floats))
    projected = Cosine(*[Embedder.default().project(lfw.faces.embeddings)] * 2)
    row("in the default's space", lfw.accuracy(projected), lfw.fnir(projected))
    rescored = "Lost, re-scored", "FNIR", "FPIR, asked 1%", "FNIR, asked 1%"
    heading("Embedder", "Bits", *rescored, "Lost, Hamming", "FNIR, Hamming")
    for bits in LENGTHS:
        row("default, over seeds", bits, *averaged(partial(redrawn, training, bits)))
    for bits in (*LENGTHS, 2048, 4096):
        row("default, as shipped", bits, *figures(Embedder.default(bits)))
    for bits in LENGTHS:
        fitted = averaged(lambda seed, n=bits: Embedder.fit(training.embeddings, n, seed=seed))
        row("`fit`, over seeds", bits, *fitted)


def classical_table(lfw: Lfw, training: Labelled, seeds: int) -> None:
    def figures(embedder: Embedder) -> list[float]:
        codes = embedder.encode(lfw.faces.embeddings)
        entropy = code_measures.summed_entropy(code_measures.share_of_ones(codes))
        return [lfw.lost(Hamming(codes)), lfw.fnir(Hamming(codes)), entropy]

    heading("1024 bits, by Hamming distance", "Lost", "FNIR", "Summed entropy")
    ours = [figures(redrawn(training, 1024, seed)) for seed in range(seeds)]
    row("default, over seeds", *np.mean(ours, axis=0))
    for scheme in CLASSICAL:
        for way in QUANTISATIONS:
            embedder = Embedder.classical(training.embeddings, scheme, 1024, quantisation=way)
            row(f"{scheme.upper()}, {way}", *figures(embedder))


def made_up_model(
    dimensions: int, decay: float, shared: float, alike: float, random: np.random.Generator
) -> Callable[[int, int], Embeddings]:
    """Draws so many people with so many photos each; MODELS explains the numbers."""
    deviations = unit_rows(np.exp(-np.arange(dimensions, dtype=np.float32) / decay)[None])
    axes = deviations.T * ortho_group.rvs(dimensions, random_state=random)
    centre = unit_rows(random.standard_normal((1, dimensions), np.float32))

    def draw(people: int, photos: int) -> Embeddings:
        own = random.standard_normal((people, dimensions)).repeat(photos, axis=0)
        faces = alike**0.5 * own + (1 - alike) ** 0.5 * random.standard_normal(own.shape)
        return unit_rows(np.float32(shared**0.5 * centre + (1 - shared) ** 0.5 * faces @ axes))

    return draw


def models_table(lfw: Lfw, training: Labelled, seeds: int) -> None:
    people = np.arange(3 * MADE_UP_PEOPLE) // 3
    mates = people[:, None] == people
    mated, non_mated = np.triu(mates, 1), np.triu(~mates)

    def fnmr(probes: Embeddings, stored: Embeddings) -> float:
        scores = probes @ stored.T
        return 100 * metrics.fnmr_at_fmr(scores[mated], scores[non_mated], FMR)

    def figures(model: tuple[int, float, float, float], bits: int, seed: int) -> list[float]:
        random, dimensions = np.random.default_rng(seed), model[0]
        draw = made_up_model(*model, random)
        sample, faces = draw(2000, 1), draw(MADE_UP_PEOPLE, 3)
        centred = unit_rows(faces - sample.mean(axis=0))
        bases = [
            ortho_group.rvs(dimensions, random_state=random) for _ in range(0, bits, dimensions)
        ]
        vectors = np.vstack(bases, dtype=np.float32)[:bits]
        plain = np.sign(centred @ vectors.T)
        frame = fit_frame(sample, bits, seed)
        codes = frame.encode(faces)
        signs = np.unpackbits(codes, axis=1) - np.float32(0.5)
        return [
            fnmr(centred, centred),
            fnmr(plain, plain),
            fnmr(centred, unit_rows(plain @ vectors)),
            fnmr(signs, signs),
            fnmr(frame.project(faces), frame.reconstruct(codes)),
        ]

    heading("Model", "Bits", "Floats, centred", "Plain signs", "re-scored", "`fit`", "re-scored")
    for (name, model), bits in product(MODELS.items(), (256, 1024)):
        row(name, bits, *np.mean([figures(model, bits, seed) for seed in range(seeds)], axis=0))


def speed_table(lfw: Lfw, training: Labelled, seeds: int) -> None:
    def microseconds(work: Callable[[], object]) -> str:
        times = np.array(timeit.repeat(work, number=1, repeat=6)[1:]) * 1e6 / TIMED_FACES
        return f"{np.median(times):.2f} ({times.min():.2f} to {times.max():.2f})"

    embeddings = np.resize(lfw.faces.embeddings, (TIMED_FACES, lfw.faces.embeddings.shape[1]))
    heading("Bits", "`encode`, µs a face", "`reconstruct`")
    for bits in (*LENGTHS, 2048, 4096):
        embedder = Embedder.default(bits)
        reconstruct = partial(embedder.reconstruct, embedder.encode(embeddings))
        row(bits, microseconds(partial(embedder.encode, embeddings)), microseconds(reconstruct))


TABLES = {
    "codes": codes_table,
    "classical": classical_table,
    "models": models_table,
    "speed": speed_table,
}
FILE = click.Path(exists=True, path_type=Path)


@click.command(help=__doc__)
@click.argument("lfw", type=FILE)
@click.argument("pairs", type=FILE)
@click.argument("cfp", type=FILE)
@click.option("--table", "names", type=click.Choice(TABLES), multiple=True, default=list(TABLES))
@click.option("--seeds", type=click.IntRange(min=2), default=16)
def main(lfw: Path, pairs: Path, cfp: Path, names: tuple[str, ...], seeds: int) -> None:
    measured, training = Lfw(default_embedder.read(lfw), pairs), default_embedder.read(cfp)
    for name in names:
        TABLES[name](measured, training, seeds)


if __name__ == "__main__":
    main()
