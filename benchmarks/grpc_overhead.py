"""What gRPC costs: the same calls on a `Gallery`, and through `facebits serve` on loopback.

The two take turns. Each figure is the best of the repeats, since noise only ever adds time.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np

from facebits import Client, Embedder, Gallery
from facebits.commands.output import print_table
from facebits.synthetic import Population


@contextmanager
def serving(root: Path, threads: int) -> Iterator[Client]:
    facebits = Path(sys.executable).with_name("facebits")
    command = [facebits, "serve", root, "--listen", "127.0.0.1:0", "--threads", str(threads)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with Client(server.stdout.readline().split()[-1]) as client:
                yield client
        finally:
            server.terminate()


def compare(work: Callable, local: Callable, remote: Callable, repeats: int) -> list[str]:
    """`local` and `remote` give the gallery to work on, outside the timing."""
    seconds = np.empty((repeats + 1, 2))  # the first round warms up
    for repeat, side in np.ndindex(seconds.shape):
        with (local, remote)[side]() as gallery:
            start = time.perf_counter()
            work(gallery)
            seconds[repeat, side] = time.perf_counter() - start
    best, median = seconds[1:].min(axis=0), np.median(seconds[1:], axis=0)
    times = [f"{1000 * best[side]:,.2f} ({1000 * median[side]:,.2f})" for side in range(2)]
    return [*times, f"{best[0] / best[1]:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    settings = parser.parse_args()
    faces, threads, repeats = settings.faces, settings.threads, settings.repeats

    population = Population(faces // 4)
    people = np.arange(faces) % (faces // 4)
    embeddings, probes = population.faces(people), population.faces(people[:256])
    embedder = Embedder.fit(embeddings[:5000])
    codes = embedder.encode(embeddings)
    ids, subjects = [f"face-{n}" for n in range(faces)], [f"person-{n}" for n in people]
    metadata = [{"site": n % 10, "badge": n} for n in range(faces)]

    ingest = {
        "add codes": lambda g: g.add(ids, codes=codes),
        "add codes, subjects": lambda g: g.add(ids, codes=codes, subjects=subjects),
        "add codes, metadata": lambda g: g.add(ids, codes=codes, metadata=metadata),
        "add embeddings, subjects": lambda g: g.add(ids, embeddings=embeddings, subjects=subjects),
    }
    queries = {
        "search 256, k = 10": lambda g: g.search(embeddings=probes),
        "search 256, k = 1000": lambda g: g.search(embeddings=probes, k=1000),
        "identify 256": lambda g: g.identify(embeddings=probes),
        "identify 1": lambda g: g.identify(embeddings=probes[0]),
    }

    with tempfile.TemporaryDirectory() as folder, serving(Path(folder), threads) as client:
        root, names = Path(folder), map(str, count())
        fresh = (
            lambda: Gallery.create(root / next(names), embedder, threads=threads),
            lambda: client.create_gallery(next(names), embedder),
        )
        rows = [[name, *compare(work, *fresh, repeats)] for name, work in ingest.items()]
        with Gallery.create(root / "full", embedder) as full:
            full.add(ids, codes=codes, subjects=subjects)
            opened = (
                lambda: Gallery.open(full.path, threads=threads),
                lambda: client.gallery("full"),
            )
            rows += [[name, *compare(work, *opened, 5 * repeats)] for name, work in queries.items()]

    print(f"{faces:,} faces, {threads} threads; milliseconds, best (median)")
    print_table(["Call", "In process", "Over gRPC", "Throughput kept"], rows)


if __name__ == "__main__":
    main()
