"""Verifying, enrolling, subjects and keys: in process, over gRPC and from the command line.

python -m benchmarks.interfaces [--faces N] [--photo GROUP.jpg]

A command's time includes starting Python and loading what it needs of the gallery. The gallery is
keyed. Each figure is the median of the repeats.
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.keys import SYNTHETIC, contents, seconds_of
from benchmarks.server.setting import serving
from facebits import Embedder, Gallery, Key
from facebits.commands.output import print_table

SPARE_PEOPLE = 200  # who are enrolled one by one


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faces", type=int, default=1_000_000)
    parser.add_argument("--photo", type=Path, help="a group photo, which needs the face models")
    parser.add_argument("--only", default="", metavar="REGEX", help="which rows")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="of a command, or a slow call")
    settings = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(Path(folder), settings)
    print(f"{settings.faces:,} faces, {settings.threads} threads; milliseconds")
    print_table(["Call", "Python", "gRPC", "Command line"], rows)


def measure(root: Path, settings: argparse.Namespace) -> list[list[str]]:
    population, _, ids, codes, subjects = contents(settings.faces, Embedder.default())
    keys = [Key.generate(), Key.generate()]
    for number, key in enumerate(keys):
        key.save(root / f"{number}.key")
    with Gallery.create(root / "people", Embedder.default(), keys[0]) as gallery:
        gallery.add(ids, codes=codes, subjects=subjects)
    probe = population.faces(np.arange(1))
    newcomers = population.faces(SYNTHETIC // 4 + np.arange(SPARE_PEOPLE))
    np.save(root / "probe.npy", probe)
    fresh, spare, rotations = count(), count(1), count(1)

    def enrolling() -> tuple[Callable, str]:
        n = next(fresh)
        np.save(root / "new.npy", newcomers[n])
        return (
            lambda g: g.enrol(f"new{n}", embeddings=newcomers[n], fpir=1e-6),
            f"enrol new.npy people --as new{n} --fpir 1e-6 --key 0.key",
        )

    def renaming() -> tuple[Callable, str]:
        n = next(spare)
        return lambda g: g.rename_subject(f"p{n}", f"q{n}"), f"subjects rename people p{n} q{n}"

    def merging() -> tuple[Callable, str]:
        n = next(spare)
        return lambda g: g.merge_subjects(
            f"p{n}", into="p0"
        ), f"subjects merge people p{n} --into p0"

    def removing() -> tuple[Callable, str]:
        n = next(spare)
        return lambda g: g.remove_subjects(f"p{n}"), f"subjects remove people p{n}"

    def rotating() -> tuple[Callable, str]:
        new = next(rotations) % 2
        keys.reverse()
        return (
            lambda g: g.rotate_key(keys[0]),
            f"rotate-key people --key {1 - new}.key --new-key {new}.key",
        )

    # Each gives the next call, as a function of a gallery and as a command line.
    features: dict[str, Callable[[], tuple[Callable, str]]] = {
        "identify": lambda: (
            lambda g: g.identify(embeddings=probe),
            "identify people probe.npy --key 0.key",
        ),
        "verify": lambda: (
            lambda g: g.verify("p0", embeddings=probe, fmr=0.1),
            "verify people p0 probe.npy --fmr 0.1 --key 0.key",
        ),
        "search by a stored face": lambda: (
            lambda g: g.search(stored="face-0"),
            "search people --stored face-0",
        ),
        "enrol": enrolling,
        "list subjects": lambda: (lambda g: g.subjects(), "subjects list people"),
        "rename a subject": renaming,
        "merge subjects": merging,
        "remove a subject": removing,
    }
    if settings.photo:
        (root / "group.jpg").symlink_to(settings.photo.absolute())
        features["group photo, annotated"] = lambda: (
            lambda g: g.identify_group(root / "group.jpg", annotate=True),
            "identify people group.jpg --annotate drawn --key 0.key",
        )
    features["rotate the key"] = rotating

    def in_turn(feature: Callable, opened: Callable) -> float:
        with opened() as gallery:
            return seconds_of(partial(feature()[0], gallery))

    def command(feature: Callable) -> float:
        line = [sys.executable, "-m", "facebits", *feature()[1].split()]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return seconds_of(partial(subprocess.run, line, cwd=root, check=True, **quiet))

    def median(once: Callable[[], float]) -> str:
        repeats = 15 if once() < 0.1 else settings.repeats
        return f"{1000 * statistics.median(once() for _ in range(repeats)):,.1f}"

    with (
        serving(root, settings.threads) as (client, _),
        Gallery.open(root / "people"),
    ):  # kept loaded
        ways = (
            partial(
                in_turn,
                opened=lambda: Gallery.open(gallery.path, keys[0], threads=settings.threads),
            ),
            partial(in_turn, opened=lambda: client.gallery("people", keys[0])),
            command,
        )
        return [
            [name, *(median(partial(way, feature)) for way in ways)]
            for name, feature in features.items()
            if re.search(settings.only, name)
        ]


if __name__ == "__main__":
    main()
