"""What Ray costs: two nodes of one core on loopback, beside one process on the same two cores.

Run it as `python -m benchmarks.on_ray`. Every result is also compared with one machine's.
"""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import facebits
from benchmarks.clustering import corpus as people
from benchmarks.search.corpus import Corpus
from facebits import Client, Embedder, Gallery
from facebits_core.progress import Progress
from tests.ray_cluster import local_cluster
from tests.serving import serve_command

THREADS = 2
_WARM_UP = 30_000  # faces


@click.group()
def main() -> None:
    """The overhead of Ray."""


@main.command()
@click.argument("reference", type=Path)
@click.option("--faces", default=1_000_000)
@click.option("--work", type=Path, help="As for benchmarks.search, whose gallery this shares.")
@click.option("--grpc", is_flag=True, help="Through `facebits serve`.")
def search(reference: Path, faces: int, work: Path | None, grpc: bool) -> None:
    """REFERENCE is LFW's sface_reference.npz."""
    with tempfile.TemporaryDirectory() as scratch, local_cluster() as cluster:
        corpus = Corpus(reference, faces, work or Path(scratch), THREADS)
        alone = corpus.gallery()
        if grpc:
            with (
                serve_command(corpus.folder) as (_, first),
                serve_command(corpus.folder, "--ray", cluster.address) as (_, second),
            ):
                _searches(corpus, *(Client(at).gallery(alone.path.name) for at in (first, second)))
            return
        with Gallery.create(Path(scratch, "first"), ray=cluster.address) as first:
            first.add(list(map(str, range(_WARM_UP))), codes=corpus.codes()[:_WARM_UP])
            print(f"Starting the actors: {_seconds(lambda: first.search(stored='0'))[0]:.1f} s")
        on_ray = Gallery.open(alone.path, threads=THREADS, ray=cluster.address)
        seconds, _ = _seconds(lambda: on_ray.search(codes=corpus.probes(1)))
        print(f"Loading the shards: {seconds:.2f} s, {faces / seconds / 1e6:.1f} M faces/s")
        _searches(corpus, alone, on_ray)


def _searches(corpus: Corpus, alone: Gallery, on_ray: Gallery) -> None:
    large = 1024 if corpus.faces <= 1_000_000 else 128
    codes, embeddings = corpus.probes(large), corpus.embeddings(large)
    cases: list[tuple[str, int, Callable[[Gallery], object]]] = [
        ("search, 1 probe", 30, lambda each: each.search(codes=codes[:1]).ids),
        ("search, 32 probes", 5, lambda each: each.search(codes=codes[:32]).ids),
        (f"search, {large} probes", 3, lambda each: each.search(codes=codes).ids),
        (
            f"identify, {large} probes",
            3,
            lambda each: each.identify(embeddings=embeddings).subjects,
        ),
    ]
    for gallery in alone, on_ray:
        gallery.search(codes=codes[:64])
        gallery.identify(embeddings=embeddings[:64])
    for name, repeats, call in cases:
        _compare(name, call, alone, on_ray, repeats)


@main.command()
@click.option("--faces", default=200_000)
def cluster(faces: int) -> None:
    """Synthetic people."""
    embeddings, ids = people.embeddings(people.owners(faces, 0), 0), list(map(str, range(faces)))
    with tempfile.TemporaryDirectory() as folder, local_cluster() as started:
        on_ray = Gallery.create(folder, Embedder.default(), threads=THREADS, ray=started.address)
        alone = Gallery.open(folder, threads=THREADS)

        def labels(gallery: Gallery) -> object:
            return gallery.cluster(ignore_subjects=True).labels.tolist()

        alone.add(ids[:_WARM_UP], embeddings=embeddings[:_WARM_UP])
        assert labels(alone) == labels(on_ray)
        alone.add(ids[_WARM_UP:], embeddings=embeddings[_WARM_UP:])
        _compare(f"cluster, {faces:,} faces", labels, alone, on_ray, 2)


@main.command()
@click.argument("folder", type=Path)
@click.option("--photos", default=3000)
@click.option("--only", type=click.Choice(["alone", "ray"]))
def index(folder: Path, photos: int, only: str | None) -> None:
    """FOLDER holds JPEGs. The rate is of the last three quarters, which leaves out the start."""
    with tempfile.TemporaryDirectory() as scratch, local_cluster() as started:
        (source := Path(scratch, "photos")).mkdir()
        for number, file in enumerate(sorted(folder.rglob("*.jpg"))[:photos]):
            shutil.copy(file, source / f"{number:06}.jpg")
        codes = []
        for name in [only] if only else ["alone", "ray"]:
            ray = started.address if name == "ray" else None
            steps: list[tuple[float, int]] = []

            def note(step: Progress, steps: list[tuple[float, int]] = steps) -> None:
                if step.stage == "Reading photos" and step.done:
                    steps.append((time.perf_counter(), step.done))

            start = time.perf_counter()
            with Gallery.create(Path(scratch, name), threads=THREADS, ray=ray) as gallery:
                facebits.index(source, gallery, faces="main", progress=note)
                codes.append(gallery.codes(gallery.ids()))
            (first, before), (last, done) = next(s for s in steps if 4 * s[1] >= photos), steps[-1]
            print(f"{name}: {last - start:.1f} s, {(done - before) / (last - first):.0f} photos/s")
        assert np.array_equal(codes[0], codes[-1])


def _compare(
    name: str, call: Callable[[Gallery], object], alone: Gallery, on_ray: Gallery, repeats: int
) -> None:
    """Medians of runs that take turns."""
    times: list[list[float]] = [[], []]
    for _ in range(repeats):
        results = []
        for gallery, taken in zip((alone, on_ray), times, strict=True):
            seconds, result = _seconds(lambda gallery=gallery: call(gallery))
            taken.append(seconds)
            results.append(result)
        assert results[0] == results[1], name
    one, both = map(statistics.median, times)
    print(f"{name:26} {1e3 * one:9.1f} ms alone {1e3 * both:9.1f} ms on Ray {both / one - 1:+6.0%}")


def _seconds(call: Callable[[], object]) -> tuple[float, object]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


if __name__ == "__main__":
    main()
