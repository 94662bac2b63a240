"""python -m benchmarks.keeping adds|wear|upkeep: single adds, and looking after a gallery.

The codes are random, of 1,024 bits, and every two faces share a subject.
"""

import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import lmdb
import numpy as np

from facebits import Embedder, Filter, Gallery

BITS = 1024
_CHUNK = 1 << 18

work = click.option("--work", type=Path, help="Keep the gallery here for later runs.")


@click.group(context_settings={"show_default": True})
def main() -> None:
    pass


@main.command()
@click.option("--faces", default=10_000_000)
@work
def adds(faces: int, work: Path | None) -> None:
    """One more face, until it is on disk and in the scan's memory."""
    with _copy_of_gallery(faces, work) as path, Gallery.open(path) as gallery:
        probe = _codes(1)
        gallery.identify(codes=probe)
        _print("The first add of a process", [_add_one(gallery)])
        _add_one(gallery)
        ours, plain = [], []
        with _plain_lmdb(path.parent) as put:
            for _ in range(4200):  # so that one of them completes a record of 4,096 rows
                ours.append(_add_one(gallery))
                plain.append(_seconds(put))
        _print("Later adds", ours)
        _print("A plain LMDB put and commit", plain)

        among = Filter(subjects=[f"subject-{number}" for number in range(1000)])
        for name, call in {
            "identify": lambda: gallery.identify(codes=probe),
            "A search among 1,000 subjects": lambda: gallery.search(codes=probe, among=among),
        }.items():
            times = [(_add_one(gallery), _seconds(call), _seconds(call)) for _ in range(11)]
            _, after, again = np.median(times, axis=0)
            print(f"{name}: {1e3 * after:.1f} ms after an add, {1e3 * again:.1f} ms again")

        step = 1 << (faces // 32).bit_length()
        slots = 1 << (3 * faces // 2).bit_length()
        edges = {
            -(-len(gallery) // step) * step: "while a new survey is taken",
            2 * slots // 3: "while the table of ids doubles",
        }
        for edge, event in sorted(edges.items()):
            _fill(gallery, edge - 50)
            gallery.identify(codes=probe)
            _print("The first add after a bulk add", [_add_one(gallery)])
            adding, identifying = [], []
            for turn in range(400):
                adding.append(_add_one(gallery))
                if turn % 20 == 0:
                    identifying.append(_seconds(lambda: gallery.identify(codes=probe)))
            _print(f"Adds {event}", adding)
            _print("identify meanwhile", identifying)
        newest = f"face-{len(gallery) - 1}"
        assert gallery.search(codes=gallery.codes(newest), k=1).ids == [[newest]]


@main.command()
@click.option("--faces", default=1_000_000)
@click.option("--singles", default=100_000)
@work
def wear(faces: int, singles: int, work: Path | None) -> None:
    """Search after many single adds, beside a gallery that got as many faces at once."""
    with (
        _copy_of_gallery(faces, work) as first,
        _copy_of_gallery(faces, work) as second,
        Gallery.open(first) as worn,
        Gallery.open(second) as fresh,
    ):
        _print("Single adds", [_add_one(worn) for _ in range(singles)])
        _fill(fresh, faces + singles)
        probes = _codes(64)
        calls = {
            "search, 1 probe": lambda gallery: gallery.search(codes=probes[0]),
            "search, 64 probes": lambda gallery: gallery.search(codes=probes),
            "identify, 1 probe": lambda gallery: gallery.identify(codes=probes[0]),
        }
        for name, call in calls.items():
            # Processor time, in turns, so that other work on the machine counts for little.
            times = [
                [_seconds(call, each, clock=time.process_time) for each in (worn, fresh)]
                for _ in range(40)
            ]
            ours, theirs = np.median(times, axis=0)
            print(f"{name}: {ours / theirs:.2f} times as long ({1e3 * ours:.2f} ms of processor)")
        print(f"On disk: {worn.info().disk_bytes / fresh.info().disk_bytes:.3f} times as much")


@main.command()
@click.option("--faces", default=1_000_000)
@work
def upkeep(faces: int, work: Path | None) -> None:
    """Check, backup, restore and purge, beside copying the gallery's files."""
    with _copy_of_gallery(faces, work) as path:
        copying = _seconds(_copy, path, path.with_name("copied"))
        shutil.rmtree(path.with_name("copied"))
        print(f"Copy the files and sync: {copying:.2f} s")
        with Gallery.open(path) as gallery:
            gallery.remove("face-0")
            calls = {
                "check": gallery.check,
                "backup": lambda: gallery.backup(path.with_name("backup")),
                "purge": gallery.purge,
                "restore": lambda: Gallery.restore(path.with_name("backup"), path, replace=True),
            }
            for name, call in calls.items():
                seconds = _seconds(call)
                print(f"{name}: {seconds:.2f} s, {seconds / copying:.1f} times the copy")


@contextmanager
def _copy_of_gallery(faces: int, work: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        kept = (work or Path(scratch)) / f"kept-{faces}"
        if not kept.exists():
            with Gallery.create(kept, Embedder.default(BITS)) as gallery:
                _fill(gallery, faces)
                gallery.identify(codes=_codes(1))  # which stores a survey
        _copy(kept, Path(scratch, "gallery"))
        yield Path(scratch, "gallery")


def _copy(source: Path, to: Path) -> None:
    shutil.copytree(source, to)
    for path in to.glob("*/*"):
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _fill(gallery: Gallery, faces: int) -> None:
    for start in range(len(gallery), faces, _CHUNK):
        rows = range(start, min(start + _CHUNK, faces))
        subjects = [f"subject-{row // 2}" for row in rows]
        codes = _codes(len(rows), start)
        gallery.add([f"face-{row}" for row in rows], codes=codes, subjects=subjects)


def _add_one(gallery: Gallery) -> float:
    row = len(gallery)
    code = _codes(1, row)
    start = time.perf_counter()
    gallery.add(f"face-{row}", codes=code, subjects=f"subject-{row // 2}")
    snapshot = gallery._handle.snapshot()  # from here, what the next search would do first
    snapshot.generation.planes.up_to(snapshot.rows, 1)
    snapshot.count_subjects()
    return time.perf_counter() - start


@contextmanager
def _plain_lmdb(folder: Path) -> Iterator[Callable[[], None]]:
    def put() -> None:
        with env.begin(write=True) as txn:
            txn.put(os.urandom(12), bytes(BITS // 8))

    with lmdb.open(str(folder / "plain"), map_size=1 << 30, lib_version=0) as env:
        yield put


def _codes(count: int, first_row: int = -1) -> np.ndarray:
    return np.random.PCG64(first_row + 1).random_raw((count, BITS // 64)).view(np.uint8)


def _seconds(call: Callable, *arguments: object, clock: Callable = time.perf_counter) -> float:
    start = clock()
    call(*arguments)
    return clock() - start


def _print(name: str, seconds: list[float]) -> None:
    median, high, worst = statistics.median(seconds), np.quantile(seconds, 0.999), max(seconds)
    print(
        f"{name} ({len(seconds):,}): median {1e3 * median:.2f} ms, 99.9% {1e3 * high:.2f} ms, "
        f"worst {1e3 * worst:.2f} ms",
        flush=True,
    )


if __name__ == "__main__":
    main()
