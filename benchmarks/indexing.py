"""What `index` costs besides embedding.

python benchmarks/indexing.py library FOLDER [--files 1000000]   # makes FOLDER
python benchmarks/indexing.py again FOLDER
python benchmarks/indexing.py first PHOTOS
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

import facebits
from facebits import Gallery
from facebits_core import limits
from facebits_core.results import Box, Origin
from facebits_embedder.face_models import embed_photos, load_face_model
from facebits_indexer.ingest.listing import FolderListing
from facebits_indexer.ingest.photo_files import find_photos
from facebits_indexer.ingest.planning import relabelled
from facebits_indexer.ledger.entries import GAVE_FACES, Entry, as_table

PATH = click.Path(path_type=Path)
FILES_A_FOLDER = 500


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=PATH)
@click.option("--files", default=1_000_000)
def library(folder: Path, files: int) -> None:
    """Empty files, and a gallery that has a random code for each as if it had read them."""
    for number in range(files):
        subfolder = folder / "photos" / f"person-{number // FILES_A_FOLDER:05}"
        if number % FILES_A_FOLDER == 0:
            subfolder.mkdir(parents=True)
        open(f"{subfolder}/IMG_{number:07}.jpg", "xb").close()  # noqa: PTH123
    listing = FolderListing(folder / "photos", folder_subjects=True)
    photos = [page.photo(row) for page in listing.pages() for row in range(len(page.keys))]
    box = Box(900, 700, 300, 400)
    with Gallery.create(folder / "gallery") as gallery:
        gallery.add(
            [photo.path for photo in photos],
            codes=np.random.default_rng(0).integers(256, size=(files, 128), dtype=np.uint8),
            subjects=[photo.subject for photo in photos],
            origins=[Origin(listing.root, photo.path, box) for photo in photos],
        )
        read = Entry(source=listing.source, state=GAVE_FACES).labelling(1)
        entries = (relabelled(p, read._replace(key=p.key, stamp=p.stamp)) for p in photos)
        gallery.ledger.write(as_table(entries))


@main.command()
@click.argument("folder", type=PATH)
@click.option("--photo", type=PATH, help="A photo with a face, to time adding one more.")
def again(folder: Path, photo: Path | None) -> None:
    """The whole command on a library, beside `find` reading the same sizes and times."""

    def timed(*command: object) -> float:
        words = list(map(str, command))
        return seconds(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL))

    index = sys.executable, "-m", "facebits", "index", folder / "photos", folder / "gallery"
    times = {"find": timed("find", folder / "photos", "-printf", "%s %T@ %C@\n")}
    times["index, nothing new"] = timed(*index, "--subjects", "folders")
    if photo:
        shutil.copy(photo, folder / "photos" / "person-00000" / f"{time.time_ns()}.jpg")
        times["index, one new photo"] = timed(*index, "--subjects", "folders")
    for name, taken in times.items():
        print(f"{name:22} {taken:6.2f} s {taken / times['find']:5.2f}x find")


@main.command()
@click.argument("photos", type=PATH)
def first(photos: Path) -> None:
    """A first run, and a re-embedding, beside embedding the same photos and keeping nothing."""
    files, model = [photo.file for photo in find_photos(photos)[0]], load_face_model()

    def embed(some: list[Path]) -> None:
        list(embed_photos(model, some, limits.THREADS, all_faces=False))

    with tempfile.TemporaryDirectory() as scratch:
        with Gallery.create(Path(scratch, "warm")) as gallery:
            facebits.index(files[0], gallery)
            facebits.reembed(gallery, bits=512)
        with Gallery.create(Path(scratch, "timed")) as gallery:
            times = {
                "embedding alone": seconds(lambda: embed(files)),
                "index": seconds(lambda: facebits.index(photos, gallery, faces="main")),
                "reembed": seconds(lambda: facebits.reembed(gallery, bits=512)),
            }
    for name, taken in times.items():
        print(
            f"{name:16} {len(files) / taken:6.0f} photos/s {times['embedding alone'] / taken:.2f}x"
        )


if __name__ == "__main__":
    main()
