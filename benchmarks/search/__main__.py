"""python -m benchmarks.search LFW_EMBEDDINGS.npz"""

import json
import tempfile
from itertools import product
from pathlib import Path

import click
import faiss

from benchmarks.search import ceilings, exact, identify, opening, plot
from benchmarks.search.corpus import BITS, Corpus
from facebits_core.limits import THREADS

_PARTS = ("small", "exact", "widths", "ceilings", "opening", "identify")
_LARGE = 2_000_000  # faces; past this, widths are left out and so, unless asked for, are graphs


@click.command(context_settings={"show_default": True})
@click.argument("reference", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--faces", "sizes", multiple=True, default=[1_000_000, 10_000_000], type=int)
@click.option("--part", "parts", multiple=True, default=_PARTS, type=click.Choice(_PARTS))
@click.option(
    "--graph",
    "graphs",
    multiple=True,
    type=click.Choice(["faiss", "usearch"]),
    help="Build this HNSW graph for large galleries too, which takes about an hour.",
)
@click.option("--threads", default=THREADS)
@click.option("--work", type=Path, help="Keep galleries, indexes and results here for later runs.")
@click.option("--plot", "picture", type=Path, default="search.png")
def main(reference, sizes, parts, graphs, threads, work, picture) -> None:
    """Time search beside FAISS and USearch. REFERENCE has LFW's `embeddings` and `subjects`."""
    faiss.omp_set_num_threads(threads)
    with tempfile.TemporaryDirectory() as scratch:
        work = work or Path(scratch)
        if "small" in parts:
            print(f"1,000 faces, {threads} threads")
            for bits in (128, BITS, 4096):
                exact.top_k(Corpus(reference, 1000, work, threads), bits, [(1, 10), (256, 10)])
        for faces in sizes:
            print(f"\n{faces:,} faces, {threads} threads")
            _measure(Corpus(reference, faces, work, threads), parts, graphs)
        saved = {int(path.parent.name): path for path in work.glob("*/identify.json")}
        if "identify" in parts:
            points = {
                faces: [identify.Point(*point) for point in json.loads(path.read_text())]
                for faces, path in sorted(saved.items())
            }
            plot.draw(points, threads, picture)


def _measure(corpus: Corpus, parts: tuple[str, ...], graphs: tuple[str, ...]) -> None:
    large = corpus.faces > _LARGE
    if "exact" in parts:
        exact.top_k(corpus, BITS, [(256, 10), (32, 1), (32, 100), (64, 1000), (1, 10)])
        exact.range_and_filters(corpus)
    for bits in (128, 256, 512, 2048, 4096) if "widths" in parts and not large else ():
        exact.top_k(corpus, bits, [*product((32, 256), (1, 100)), (1, 10)])
    if "ceilings" in parts:
        ceilings.measure(corpus)
    if "opening" in parts:
        opening.measure(corpus)
    if "identify" in parts:
        points = identify.measure(corpus, list(graphs) if large else ["faiss", "usearch"])
        (corpus.folder / "identify.json").write_text(json.dumps(points))


if __name__ == "__main__":
    main()
