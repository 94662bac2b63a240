"""How well and how fast `Gallery.duplicates` finds faults that were planted in a gallery.

    python -m benchmarks.duplicates faults FACES.npz [--share 0.05] [--bits 1024]
    python -m benchmarks.duplicates copies FACES.npz PHOTO_FOLDER
    python -m benchmarks.duplicates speed [--faces 1000000]

FACES.npz has ids, subjects and embeddings, and the ids are paths in PHOTO_FOLDER. A finding that
was not planted counts as false, even where it shows a fault of the data set itself.
"""

import io
import resource
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np
from PIL import Image

from facebits import Embedder, Gallery, Key, dlib_embedder
from facebits_core.duplicate_kinds import CONFIDENCE, KINDS
from tests.people import Crowd

SEEDS = range(5)
FILE = click.Path(exists=True, path_type=Path)


@contextmanager
def gallery_of(embedder, ids, embeddings, subjects=None, key=None) -> Iterator[Gallery]:
    with tempfile.TemporaryDirectory() as folder, Gallery.create(folder, embedder, key) as gallery:
        gallery.add(ids, embeddings=embeddings, subjects=subjects)
        yield gallery


class Tally:
    """Planted faults and findings, by kind, summed over seeds."""

    def __init__(self) -> None:
        self.counts: dict[str, Counter] = {}
        self.judged: list[tuple[float, bool]] = []

    def add(self, kind: str, planted: set, findings: dict, own: frozenset = frozenset()) -> None:
        """`findings` have their confidences; `own` are those of the data set as it came."""
        listed = {each for each, confidence in findings.items() if confidence >= CONFIDENCE}
        counts = self.counts.setdefault(kind, Counter())
        counts.update(planted=len(planted), listed=len(listed), right=len(listed & planted))
        counts.update(own=len((listed - planted) & own))
        self.judged += [(findings[each], each in planted) for each in findings.keys() - own]

    def print(self) -> None:
        print("| Fault | Planted | Recall % | Precision % | Less the set's own findings |")
        for kind, n in self.counts.items():
            shares = n["planted"], n["listed"], n["listed"] - n["own"]
            cells = " | ".join(f"{100 * n['right'] / max(total, 1):.1f}" for total in shares)
            print(f"| {kind} | {n['planted']:,} | {cells} |")
        for low, high in ((0.2, 0.5), (0.5, 0.8), (0.8, 0.95), (0.95, 0.99), (0.99, 1.01)):
            if right := [is_right for value, is_right in self.judged if low <= value < high]:
                print(f"Confidence from {low}: {len(right):,} findings, {np.mean(right):.1%} right")


def plant(people: np.ndarray, share: float, random: np.random.Generator):
    """New subjects, the pairs that are one person, the misfiled faces, and the mixed subjects."""
    names, sizes = np.unique(people, return_counts=True)
    several = random.permutation(names[sizes > 1])
    count = max(1, round(share * len(several)))
    split, robbed = several[:count], several[count : 2 * count]
    rest = random.permutation(np.setdiff1d(names, several[: 2 * count]))
    subjects, misfiled = people.astype(object), set()
    for name in split:
        faces = random.permutation(np.flatnonzero(people == name))
        subjects[faces[: random.integers(1, len(faces))]] = f"{name} again"
    hosts = np.setdiff1d(rest[2 * count :], names[sizes < 2])
    for name, host in zip(robbed, random.permutation(hosts), strict=False):
        subjects[face := random.choice(np.flatnonzero(people == name))] = host
        misfiled.add(int(face))
    for name, guest in rest[: 2 * count].reshape(-1, 2):
        subjects[people == guest] = name
    twice = {frozenset((name, f"{name} again")) for name in split}
    return subjects.tolist(), twice, misfiled, set(rest[: 2 * count : 2].tolist())


def findings_of(gallery: Gallery, ids: list[str]) -> dict[str, dict]:
    rows = {name: row for row, name in enumerate(ids)}
    found: dict[str, dict] = {kind: {} for kind in KINDS[1:]}
    for each in gallery.duplicates(kinds=KINDS[1:], confidence=0.2):
        about = {
            "same-person": frozenset((each.subject, each.other_subject)),
            "wrong-subject": rows[each.id],
            "two-people": each.subject,
        }
        found[each.kind].setdefault(about[each.kind], each.confidence)
    return found


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("file", type=FILE)
@click.option("--share", default=0.05, help="Of the people with several photos, for each fault.")
@click.option("--bits", default=1024)
def faults(file: Path, share: float, bits: int) -> None:
    data, tally = np.load(file), Tally()
    ids, people, faces = data["ids"].tolist(), data["subjects"], data["embeddings"]
    is_dlib = "model" in data and data["model"] == "dlib"
    embedder = dlib_embedder() if is_dlib else Embedder.default(bits)
    with gallery_of(embedder, ids, faces, people) as gallery:
        own = findings_of(gallery, ids)
    print("As it came:", {k: sum(c >= CONFIDENCE for c in own[k].values()) for k in own})
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        subjects, *planted = plant(people, share, random)
        with gallery_of(embedder, ids, faces, subjects) as gallery:
            found = findings_of(gallery, ids)
        # A misfiled face whose owner is not found still makes its subject two people.
        hosts = {subjects[face] for face in planted[1]}
        found["two-people"] = {n: c for n, c in found["two-people"].items() if n not in hosts}
        for kind, truth in zip(KINDS[1:], planted, strict=True):
            tally.add(kind, truth, found[kind], frozenset(own[kind]))
        tally.add("overlap", *overlap(embedder, np.array(ids), faces, people, random))
    tally.print()


def overlap(embedder, ids, faces, people, random) -> tuple[set, dict]:
    """Of two galleries under different keys. A fifth of the people have their photos dealt out."""
    numbers = np.unique_inverse(people).inverse_indices
    homes = random.choice(3, numbers.max() + 1, p=[0.4, 0.4, 0.2])[numbers]
    first = np.where(homes == 2, random.random(len(ids)) < 0.5, homes == 0)
    one, other = (
        gallery_of(embedder, ids[side], faces[side], people[side], Key.generate())
        for side in (first, ~first)
    )
    with one as gallery, other as second:
        found = gallery.duplicates(second, kinds="same-person", confidence=0.2)
    both = {(name, name) for name in np.intersect1d(people[first], people[~first]).tolist()}
    return both, {(each.subject, each.other_subject): each.confidence for each in reversed(found)}


def resaved(zoom: float, quality: int) -> Callable[[Path], bytes]:
    def change(path: Path) -> bytes:
        with Image.open(path) as image:
            file = io.BytesIO()
            size = [round(side * zoom) for side in image.size]
            image.resize(size, Image.Resampling.LANCZOS).save(file, "JPEG", quality=quality)
        return file.getvalue()

    return change


@main.command()
@click.argument("file", type=FILE)
@click.argument("folder", type=FILE)
@click.option("--count", default=100, help="Copies of each kind.")
def copies(file: Path, folder: Path, count: int) -> None:
    changes = {
        "the same file": Path.read_bytes,
        "saved again at quality 75": resaved(1, 75),
        "at quality 40": resaved(1, 40),
        "twice the size": resaved(2, 85),
        "half the size": resaved(0.5, 85),
    }
    data = np.load(file)
    ids = data["ids"].tolist()
    chosen = np.random.default_rng(0).choice(ids, (len(changes), count), replace=False).tolist()
    with gallery_of(Embedder.default(), ids, data["embeddings"], data["subjects"]) as gallery:
        own = {each[3:6:2] for each in gallery.duplicates(kinds="same-photo")}
        for (name, change), photos in zip(changes.items(), chosen, strict=True):
            images = [change(folder / photo) for photo in photos]
            gallery.add([f"{name}: {photo}" for photo in photos], images=images)
        found = {each[3:6:2] for each in gallery.duplicates(kinds="same-photo")}
    right = 0
    for name, photos in zip(changes, chosen, strict=True):
        right += (hits := sum((f"{name}: {photo}", photo) in found for photo in photos))
        print(f"{name}: {hits} of {count} found")
    print(f"{len(found)} findings: {right} planted, {len(found & own)} in the set as it came")


@main.command()
@click.option("--faces", default=1_000_000)
@click.option(
    "--shape", type=click.Choice(["subjects", "unlabelled", "equal", "two"]), default="subjects"
)
def speed(faces: int, shape: str) -> None:
    """Five photos a person, of whom 1% are split and 1% have a copy; the same with no subjects;
    one code for all; or two galleries that share 1% of the people."""
    embedder, crowd, ids = Embedder.default(), Crowd(), [str(n) for n in range(faces)]
    codes = np.concatenate(
        [
            embedder.encode(crowd.photos(np.arange(min(50_000, faces - start)) // 5))
            for start in range(0, faces, 50_000)
        ]
    )
    subjects = [f"p{n // 5}{'b' if n % 500 < 2 else ''}" for n in range(faces)]
    bits_of_a_copy = np.random.default_rng(0).random((len(codes[252::500]), embedder.bits)) < 0.13
    codes[252::500] = codes[251::500] ^ np.packbits(bits_of_a_copy, axis=1)
    if shape == "equal":
        codes[:] = codes[0]
    numbers = np.arange(faces)
    first = (numbers % 500 < 2) | (numbers // 5 % 2 == 1) | (shape != "two")
    with tempfile.TemporaryDirectory() as folder:
        one, other = (Gallery.create(Path(folder, name), embedder) for name in "ab")
        for gallery, rows in ((one, np.flatnonzero(first)), (other, np.flatnonzero(~first))):
            names = None if shape == "unlabelled" else [subjects[row] for row in rows]
            gallery.add([ids[row] for row in rows], codes=codes[rows], subjects=names)
        del codes, ids, subjects
        start, before = time.perf_counter(), time.process_time()
        found = one.duplicates(other if shape == "two" else None)
        seconds, of_cpu = time.perf_counter() - start, time.process_time() - before
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{seconds:.1f} s, {of_cpu:.1f} s of CPU, {peak:.2f} GiB at most")
    print(dict(Counter(each.kind for each in found)))


if __name__ == "__main__":
    main()
