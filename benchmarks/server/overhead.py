"""What gRPC costs: the same calls on a `Gallery`, and through `facebits serve` on loopback.

The two take turns. Each figure is the best of the repeats, since noise only ever adds time.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from benchmarks.server.setting import Corpus, serving
from facebits import Gallery
from facebits.commands.output import print_table

_HEADINGS = ["Call", "In process, ms", "Over gRPC, ms", "Throughput kept"]


def batches(corpus: Corpus, repeats: int) -> None:
    probes = corpus.probes[:256]
    calls = {
        "search 32, k = 10": lambda g: g.search(embeddings=probes[:32]),
        "search 256, k = 10": lambda g: g.search(embeddings=probes),
        "search 256, k = 1,000": lambda g: g.search(embeddings=probes, k=1000),
        "identify 32": lambda g: g.identify(embeddings=probes[:32]),
        "identify 256": lambda g: g.identify(embeddings=probes),
    }
    local = partial(Gallery.open, corpus.root / "people", threads=corpus.threads)
    with serving(corpus.root, corpus.threads) as (client, _), local():  # kept loaded
        remote = partial(client.gallery, "people")
        rows = [[name, *_compare(work, local, remote, repeats)] for name, work in calls.items()]
    print_table(_HEADINGS, rows)


def ingest(corpus: Corpus, repeats: int) -> None:
    ids, subjects, codes = corpus.ids(), corpus.subjects(), np.array(corpus.codes)
    embeddings = corpus.embedder.decode(codes)
    metadata = [{"site": n % 10, "badge": n} for n in range(corpus.faces)]
    calls = {
        "add codes": lambda g: g.add(ids, codes=codes),
        "add codes, subjects": lambda g: g.add(ids, codes=codes, subjects=subjects),
        "add codes, metadata": lambda g: g.add(ids, codes=codes, metadata=metadata),
        "add embeddings, subjects": lambda g: g.add(ids, embeddings=embeddings, subjects=subjects),
    }
    with serving(corpus.root, corpus.threads) as (client, _):

        @contextmanager
        def local() -> Iterator[Gallery]:
            path = corpus.root / "filling"
            with Gallery.create(path, corpus.embedder, threads=corpus.threads) as gallery:
                yield gallery
            shutil.rmtree(path)

        @contextmanager
        def remote() -> Iterator[object]:
            yield client.create_gallery("filling", corpus.embedder)
            client.delete_gallery("filling")

        shutil.rmtree(corpus.root / "filling", ignore_errors=True)
        for opened in local, remote:  # loads the kernels
            with opened() as gallery:
                gallery.add(ids[:9999], embeddings=embeddings[:9999], subjects=subjects[:9999])
        rows = [[name, *_compare(work, local, remote, repeats)] for name, work in calls.items()]
    print_table(_HEADINGS, rows)


def _compare(work: Callable, local: Callable, remote: Callable, repeats: int) -> list[str]:
    """`local` and `remote` give the gallery to work on, outside the timing."""
    seconds = np.empty((repeats, 2))
    for repeat, side in np.ndindex(seconds.shape):
        with (local, remote)[side]() as gallery:
            start = time.perf_counter()
            work(gallery)
            seconds[repeat, side] = time.perf_counter() - start
    best, median = seconds.min(axis=0), np.median(seconds, axis=0)
    times = [f"{1000 * best[side]:,.1f} ({1000 * median[side]:,.1f})" for side in range(2)]
    return [*times, f"{best[0] / best[1]:.0%} ({median[0] / median[1]:.0%})"]
