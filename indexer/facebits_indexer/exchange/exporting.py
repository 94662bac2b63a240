"""Writing a gallery as a file that other programs read, and that `index` makes a gallery of."""

import os
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from operator import methodcaller
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from facebits_core.arrays import Rows
from facebits_core.errors import ExistsError, InputError
from facebits_core.files import replacing
from facebits_core.inputs import as_path
from facebits_core.progress import Listener, watching
from facebits_indexer.exchange import faiss_files, table_writing
from facebits_indexer.exchange.companions import companions_of
from facebits_indexer.exchange.pages import Pages
from facebits_indexer.exchange.pieces import spans
from facebits_indexer.exchange.stamps import embedder_beside
from facebits_indexer.gallery import Gallery
from facebits_indexer.places import with_embedder
from facebits_indexer.tables import STAMP


def export(
    gallery: Gallery,
    path: str | os.PathLike[str],
    *,
    plain: bool = False,
    replace: bool = False,
    progress: Listener | None = None,
) -> int:
    """Write the faces in the format that the name ends in, and count them.

    The embedder goes beside the file, and so do the names where the format has no room for them.
    A keyed gallery's codes stay under its key, unless they are asked for `plain`.
    """
    path = as_path(path, "path")
    write = _WRITERS.get(path.suffix.lower())
    if write is None:
        raise InputError(f"{path} must end in one of {', '.join(_WRITERS)}.")
    embedder_path, *names_paths = files_beside(path)
    for each in (path, embedder_path, *names_paths):
        if each.exists() and not replace:
            raise ExistsError(f"{each} exists. Give another name, or ask to replace it.")
    for other in {*companions_of(path)} - {*names_paths} if names_paths else ():
        if other.exists():
            raise ExistsError(f"{other} exists, and would be taken for this export's names.")
    pages = Pages(with_embedder(gallery), plain)
    with watching(progress), ExitStack() as files:
        write(files.enter_context(replacing(path)), pages)
        for names_path in names_paths:
            table_writing.parquet(files.enter_context(replacing(names_path)), pages, codes=False)
        files.enter_context(replacing(embedder_path)).write(pages.embedder.to_bytes())
        pages.require_same_codes()
    return pages.faces


def files_beside(path: Path) -> list[Path]:
    """An export's embedder, and then its table of names if it has one."""
    nameless = path.suffix.lower() in (".npy", *faiss_files.SUFFIXES)
    return [embedder_beside(path), *[path.with_name(f"{path.name}.parquet")] * nameless]


def _npy(file: IO[bytes], pages: Pages) -> None:
    _start_array(file, np.dtype(np.uint8), (pages.faces, pages.embedder.bits // 8))
    file.writelines(page.codes().data for page in pages)


def _npz(file: BinaryIO, pages: Pages) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(zipfile.ZipInfo("codes.npy"), "w", force_zip64=True) as member:
            _npy(member, pages)  # not deflated: codes do not shrink
        for name in ("ids", "subjects", "metadata", "origins"):
            _add_texts(archive, name, pages)
        with archive.open(f"{STAMP}.npy", "w") as member:
            np.save(member, str(pages.stamp))


def _add_texts(archive: zipfile.ZipFile, name: str, pages: Pages) -> None:
    """NumPy pads all strings to the longest, so that has to be found first."""
    texts = methodcaller(name)
    lengths = (max(map(len, filter(None, texts(page))), default=0) for page in pages)
    if not (longest := max(lengths, default=0)):
        return
    kind = np.dtype((np.str_, longest))
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        _start_array(member, kind, (pages.faces,))
        for page in pages:
            cells = [text or "" for text in texts(page)]
            for span in spans(len(cells), kind.itemsize):
                member.write(np.array(cells[span.start : span.stop], kind).tobytes())


def _start_array(file: IO[bytes], kind: np.dtype[Any], shape: tuple[int, ...]) -> None:
    npy.write_array_header_1_0(file, {"descr": kind.str, "fortran_order": False, "shape": shape})


def _faiss(file: BinaryIO, pages: Pages) -> None:
    """Where all ids are whole numbers, FAISS answers with them. Otherwise it answers with rows."""
    labels: list[Rows] = []
    for page in pages:
        if (numbers := faiss_files.as_labels(page.ids())) is None:
            labels = []
            break
        labels.append(numbers)
    faiss_files.write_start(file, pages.faces, pages.embedder.bits // 8, mapped=bool(labels))
    file.writelines(page.codes().data for page in pages)
    if labels:
        faiss_files.write_labels(file, np.concatenate(labels))


_WRITERS: dict[str, Callable[[BinaryIO, Pages], None]] = {
    ".parquet": table_writing.parquet,
    ".csv": table_writing.csv,
    ".jsonl": table_writing.json_lines,
    ".npz": _npz,
    ".npy": _npy,
    **dict.fromkeys(faiss_files.SUFFIXES, _faiss),
}
