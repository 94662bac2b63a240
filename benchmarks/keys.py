"""What a key costs: the same calls on a plain gallery and on a keyed one with the same faces.

The two take turns, and the figure is the median over the turns of plain time / keyed time.
"""

import argparse
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from facebits import Embedder, Gallery, Key
from facebits.commands.output import print_table
from facebits.synthetic import Population

KEYS = (None, Key(bytes(32)))
BATCH = 256
MIN_TURNS = 6
SYNTHETIC = 40_000


def contents(faces: int, embedder: Embedder) -> tuple:
    """Four faces a subject. The first are a synthetic population's, and the rest random codes."""
    population = Population(SYNTHETIC)
    embeddings = population.faces(np.arange(min(faces, SYNTHETIC)) // 4)
    codes = np.random.default_rng(0).integers(256, size=(faces, embedder.bits // 8), dtype=np.uint8)
    codes[: len(embeddings)] = embedder.encode(embeddings)
    ids, subjects = [f"face-{n}" for n in range(faces)], [f"p{n // 4}" for n in range(faces)]
    return population, embeddings, ids, codes, subjects


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(measure: Callable[[int], float], budget: float) -> list[str]:
    """`measure` takes 0 for the plain gallery and 1 for the keyed one."""
    measure(0), measure(1)
    turns, end = [], time.perf_counter() + budget
    while len(turns) < MIN_TURNS or time.perf_counter() < end:
        first = len(turns) % 2
        seconds = {side: measure(side) for side in (first, 1 - first)}
        turns.append((seconds[0], seconds[1]))
    plain, keyed = np.array(turns).T
    low, middle, high = np.quantile(plain / keyed, [0.25, 0.5, 0.75])
    times = [f"{1000 * np.median(side):,.3f}" for side in (plain, keyed)]
    return [*times, f"{middle:.1%}", f"{low:.0%} to {high:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1, help="for each row")
    parser.add_argument("--only", default="", metavar="REGEX", help="which rows")
    settings = parser.parse_args()
    faces, embedder = settings.faces, Embedder.default()

    population, embeddings, ids, codes, subjects = contents(faces, embedder)
    probes = population.faces(np.arange(BATCH) % (faces // 4))
    probe_codes, some = embedder.encode(probes), len(embeddings)

    calls = {
        "search 1 code": lambda g: g.search(codes=probe_codes[0]),
        f"search {BATCH} codes": lambda g: g.search(codes=probe_codes),
        "identify 1 embedding": lambda g: g.identify(embeddings=probes[0]),
        f"identify {BATCH} embeddings": lambda g: g.identify(embeddings=probes),
        "verify 1 embedding": lambda g: g.verify(subjects[0], embeddings=probes[0]),
        "add 1 embedding": lambda g: g.add(ids[0], embeddings=probes[0], subjects=subjects[0]),
    }
    fillings = {
        f"add {faces:,} codes": lambda g: g.add(ids, codes=codes, subjects=subjects),
        f"add {some:,} embeddings": lambda g: g.add(
            ids[:some], embeddings=embeddings, subjects=subjects[:some]
        ),
    }

    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def create(name: str, side: int) -> Gallery:
            return Gallery.create(root / name, embedder, KEYS[side], threads=settings.threads)

        def on_full(call: Callable, side: int) -> float:
            return seconds_of(partial(call, full[side]))

        def on_empty(call: Callable, side: int) -> float:
            with create("empty", side) as gallery:
                seconds = seconds_of(partial(call, gallery))
            shutil.rmtree(gallery.path)
            return seconds

        full = [stack.enter_context(create(str(side), side)) for side in range(2)]
        for gallery in full:
            gallery.add(ids, codes=codes, subjects=subjects)
        answers = [gallery.identify(embeddings=probes, method="exact") for gallery in full]
        rows = [
            [name, *compare(partial(on, call), settings.seconds)]
            for on, table in ((on_full, calls), (on_empty, fillings))
            for name, call in table.items()
            if re.search(settings.only, name)
        ]

    print(f"{faces:,} faces, {settings.threads} threads; same answers: {answers[0] == answers[1]}")
    print_table(["Call", "Plain, ms", "Keyed, ms", "Speed kept", "Quartiles"], rows)


if __name__ == "__main__":
    main()
