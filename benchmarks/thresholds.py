"""How often strangers pass `identify`, beside the rate asked for.

python -m benchmarks.thresholds [--lfw LFW_EMBEDDINGS.npz]
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from facebits import Embedder, Gallery
from tests.people import POPULATIONS, Population

_RATES = (0.001, 0.01, 0.1)
_CHUNK = 1 << 18
_SMALL = 1000  # faces; one such gallery is a matter of luck, so several are pooled
_GALLERIES = 8


@click.command(context_settings={"show_default": True})
@click.option("--lfw", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--faces", "sizes", multiple=True, default=[100, 10_000, 1_000_000], type=int)
@click.option("--population", "kinds", multiple=True, default=POPULATIONS)
@click.option("--strangers", default=30_000)
@click.option("--bits", default=1024)
@click.option("--shipped", is_flag=True, help="Use the default embedder, not one fitted on them.")
def main(lfw, sizes, kinds, strangers, bits, shipped) -> None:
    print(f"{'Realised FPIR, %, asked for':36}", *(f"{rate:8.1%}" for rate in _RATES), "by codes:")
    if lfw:
        with np.load(lfw) as arrays:
            _, firsts, photos = np.unique(arrays["subjects"], return_index=True, return_counts=True)
            faces = arrays["embeddings"][firsts]
        known = faces[photos > 1]
        rates = _realised(Embedder.default(bits), len(known), lambda _: known, faces[photos == 1])
        _report("LFW", len(known), rates)
    for kind in kinds:
        population = Population(kind)
        embedder = Embedder.default(bits) if shipped else Embedder.fit(population.draw(4096), bits)
        for faces in sizes:
            turns = _GALLERIES if faces <= _SMALL else 1
            rates = [
                _realised(embedder, faces, population.draw, population.draw(strangers // turns))
                for _ in range(turns)
            ]
            _report(kind, faces, np.mean(rates, axis=0))


def _realised(embedder: Embedder, faces: int, draw: Callable, strangers: np.ndarray) -> list[float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Gallery.create(Path(folder, "gallery"), embedder) as gallery,
    ):
        for start in range(0, faces, _CHUNK):
            ids = [str(row) for row in range(start, min(start + _CHUNK, faces))]
            gallery.add(ids, embeddings=draw(len(ids)), subjects=ids)
        rates = []
        for probes in ({"embeddings": strangers}, {"codes": embedder.encode(strangers)}):
            result = gallery.identify(**probes, fpir=max(_RATES), k=1)
            chances = np.array([best[0].chance for best in result.candidates])
            rates += [float(np.mean(chances <= rate)) for rate in _RATES]
        return rates


def _report(name: str, faces: int, rates) -> None:
    print(f"{name:20} {faces:9,} faces", *(f"{100 * rate:8.3f}" for rate in rates), flush=True)


if __name__ == "__main__":
    main()
