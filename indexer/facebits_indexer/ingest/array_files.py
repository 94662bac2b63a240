"""Files of embeddings or codes as a source of faces, whatever their format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from facebits_core import inputs
from facebits_core.errors import InputError, NotFoundError
from facebits_core.results import Origin
from facebits_embedder.parallel import map_ahead
from facebits_indexer import texts
from facebits_indexer.exchange import faiss_files
from facebits_indexer.exchange.companions import accompanied
from facebits_indexer.exchange.numpy_files import NumpyReader
from facebits_indexer.exchange.pieces import Piece, Reader
from facebits_indexer.ids import Ids, Packed
from facebits_indexer.ingest.batches import Batch, Remark
from facebits_indexer.ledger.naming import as_text
from facebits_indexer.names import NameTable
from facebits_indexer.tables import is_table

_MAX_THREADS = 8  # each holds a piece of the file, and more would outrun the disk
_REPEAT = (
    "an earlier row has the same id. Each face needs its own; a person's name goes in subject."
)


def is_array_file(path: Path) -> bool:
    if is_table(path):
        return not is_manifest(path)
    return path.suffix.lower() in (".npy", ".npz", *faiss_files.SUFFIXES) and not path.is_dir()


def is_manifest(path: Path) -> bool:
    """Whether it is a table of photos. What is wrong with any other, `ArraySource` will say."""
    if is_table(path):
        from facebits_indexer.exchange.table_files import lists_photos

        with suppress(InputError, NotFoundError):
            return lists_photos(path)
    return False


def write_embeddings(file: BinaryIO, batches: list[Batch], model: str | None) -> None:
    """Write the faces of photos with all that `ArraySource` needs to index them alike."""
    origins = [origin for batch in batches for origin in batch.origins or ()]
    np.savez(
        file,
        ids=np.array([name for batch in batches for name in batch.ids], str),
        embeddings=np.concatenate([batch.values for batch in batches]),
        subjects=np.array([name or "" for batch in batches for name in batch.subjects or ()], str),
        model=np.array(model or ""),
        sources=np.array([origin.source for origin in origins], str),
        paths=np.array([origin.path for origin in origins], str),
        boxes=np.array([origin.box for origin in origins], np.int32),
    )


class ArraySource:
    """A fault of the whole file is raised at once; a fault of one row costs only that row."""

    item = "row"

    def __init__(self, path: Path, model: str | None = None, threads: int = 1) -> None:
        """`model` is what the user says made it."""
        self.path, self.name, self.threads = path, str(path), min(threads, _MAX_THREADS)
        self._reader = _reader(path)
        contents = self._reader.contents
        self.items, self.columns = contents.rows, contents.columns
        self.holds_codes, self.numbered = contents.holds_codes, contents.numbered
        self.model, self.stamp = contents.model or model, contents.stamp
        self.has_origins = contents.has_origins
        if model not in (None, self.model):
            raise InputError(
                f"{path}: it says that {self.model} made it, not {model}. Leave out --model."
            )

    def batches(self) -> Iterator[Batch]:
        """Given threads, the next is read while this one is used."""
        batches = self._batches()
        if self.threads == 1:
            return batches
        read = map_ahead(lambda _: next(batches, None), repeat(None), threads=1, ahead=2)
        return cast("Iterator[Batch]", iter(read.__next__, None))

    def _batches(self) -> Iterator[Batch]:
        contents, seen, first = self._reader.contents, NameTable(), 0
        notes = [Remark(self.name, note, skipped=False) for note in contents.notes]
        prefix = as_text(self.path.name)
        for places, values, labels in map_ahead(
            self._checked, self._reader.pieces(), self.threads, 1
        ):
            faults, ids = labels.faults, labels.ids
            if ids is None:
                ids = [f"{prefix}:{row}" for row in range(first, first + len(places))]
            else:
                ids = _distinct(ids, faults, seen)
            remarks = notes + [
                Remark(f"{self.name}, {contents.unit} {places[row]}{_shown(ids[row])}", faults[row])
                for row in sorted(faults)
            ]
            origins = cast("list[Origin] | None", labels.origins)  # only an export's have gaps
            batch = Batch(
                len(places), ids, values, labels.subjects, origins, remarks, labels.metadata
            )
            yield batch.take(np.delete(np.arange(len(places)), list(faults))) if faults else batch
            notes, first = [], first + len(places)

    def _checked(self, finish: Callable[[], Piece]) -> Piece:
        places, values, labels = finish()
        faults = {}
        if self.holds_codes:
            values = inputs.as_codes(values)
        else:
            values = inputs.as_float_table(values)
            unusable = inputs.unusable_embeddings(values)
            faults = {row: f"its embedding {reason}." for row, reason in unusable.items()}
        if labels.metadata is not None:
            faults |= _faults(
                labels.metadata, inputs.as_metadata, inputs.metadata_json, "its metadata"
            )
        if labels.subjects is not None:
            faults |= _faults(labels.subjects, inputs.as_subjects, inputs.check_name, "its subject")
        if labels.ids is not None:
            if packed := Packed.of(labels.ids):
                labels.ids = packed
            else:
                faults |= _faults_of_each(labels.ids, inputs.check_name, "its id")
        labels.faults = faults | labels.faults
        return Piece(places, values, labels)


def _reader(path: Path) -> Reader:
    if is_table(path):
        from facebits_indexer.exchange.table_files import TableReader

        return TableReader(path)
    suffix = path.suffix.lower()
    reader = faiss_files.FaissReader(path) if suffix in faiss_files.SUFFIXES else NumpyReader(path)
    return reader if suffix == ".npz" else accompanied(reader, path)


def _faults(
    cells: list[Any],
    check_all: Callable[[list[Any], int], object],
    check_one: Callable[[Any, str], object],
    what: str,
) -> dict[int, str]:
    try:
        check_all(cells, len(cells))  # far quicker where none is bad
    except InputError:
        return _faults_of_each(cells, check_one, what)
    return {}


def _faults_of_each(
    cells: Sequence[Any], check: Callable[[Any, str], object], what: str
) -> dict[int, str]:
    faults = {}
    for row, cell in enumerate(cells):
        try:
            if cell is not None:
                check(cell, what)
        except InputError as error:
            faults[row] = str(error)
    return faults


def _distinct(ids: Sequence[str], faults: dict[int, str], seen: NameTable) -> Sequence[str]:
    """Add the repeats to the faults."""
    rows = np.delete(np.arange(len(ids)), list(faults))
    if faults or not isinstance(ids, Packed):
        packed = texts.pack(ids[row] for row in rows.tolist())
    else:
        packed = ids.packed
    faults |= dict.fromkeys(rows[seen.extend(packed) >= 0].tolist(), _REPEAT)
    return ids if faults else Ids(packed, len(ids))


def _shown(id_: str) -> str:
    return f" ({id_[:80]})" if id_ else ""
