"""Labelled faces for training and evaluating: a folder PERSON/PHOTO, or an array file."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import BinaryIO, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Embeddings, Flags, Rows
from facebits_core.errors import InputError
from facebits_embedder.face_models import FaceModel
from facebits_indexer.ingest.array_files import ArraySource, is_array_file
from facebits_indexer.ingest.batches import Batch, Remark, Source
from facebits_indexer.ingest.photo_files import PhotoFile, find_photos
from facebits_indexer.ingest.photos import PhotoSource
from facebits_trainer.crops import EmbeddedCrops

Texts: TypeAlias = NDArray[np.str_]
# Wraps the pass over a source's batches, to show progress and remarks.
Watch: TypeAlias = Callable[[Source], AbstractContextManager[Iterable[Batch]]]


@dataclass(frozen=True, eq=False)
class Labelled:
    """One row a face. A photo's id is its path under the source."""

    name: str  # of the source, for messages
    ids: Texts
    subjects: Texts
    embeddings: Embeddings
    model: str | None  # the face model that made them, where that is known

    def take(self, rows: Rows | Flags) -> Self:
        return replace(
            self, ids=self.ids[rows], subjects=self.subjects[rows], embeddings=self.embeddings[rows]
        )

    def write(self, file: BinaryIO) -> None:
        """As a .npz file that `read_labelled` reads."""
        model = np.array(self.model or "")
        np.savez(
            file, ids=self.ids, subjects=self.subjects, embeddings=self.embeddings, model=model
        )


def unwatched(source: Source) -> AbstractContextManager[Iterable[Batch]]:
    return nullcontext(source.batches())


def read_labelled(
    path: Path,
    face_model: Callable[[], FaceModel],
    threads: int = 1,
    *,
    aligned: bool = False,
    watch: Watch = unwatched,
    array_source: Callable[[Path], ArraySource] = ArraySource,
    only: Texts | None = None,
) -> Labelled:
    """`face_model` is called only for a folder. With `aligned`, its files are aligned crops.

    `only` holds the ids of the faces to use.
    """
    source: Source
    remarks: list[Remark] = []
    if is_array_file(path):
        source = array_source(path)
        if source.holds_codes:
            raise InputError(f"{path} holds codes. Give the float embeddings that made them.")
    else:
        photos, remarks = labelled_photos(path, only)
        source = (
            EmbeddedCrops(str(path), photos, face_model(), threads)
            if aligned
            else PhotoSource(str(path), photos, face_model(), threads, folder_subjects=True)
        )
    embeddings: list[Embeddings] = []
    ids, subjects = gather(
        source, remarks, watch, lambda values: embeddings.append(values.view(np.float32))
    )
    faces = Labelled(source.name, ids, subjects, np.concatenate(embeddings), source.model)
    return faces if only is None else faces.take(_among(source.name, ids, only))


def labelled_photos(folder: Path, only: Texts | None) -> tuple[list[PhotoFile], list[Remark]]:
    photos, remarks = find_photos(folder)
    labelled = [photo for photo in photos if "/" in photo.path]
    if not labelled:
        raise InputError(
            f"{folder} has no subfolders with photos. Give a folder that holds one folder a "
            "person, or a table or .npz file with embeddings and subjects."
        )
    if only is not None:
        paths = np.array([photo.path for photo in labelled])
        return list(compress(labelled, _among(str(folder), paths, only))), []
    reason = "in no subfolder, so it has no subject."
    return labelled, remarks + [Remark(str(p.file), reason) for p in photos if "/" not in p.path]


def _among(name: str, ids: Texts, wanted: Texts) -> Flags:
    found = np.isin(ids, wanted)
    if not found.any():
        raise InputError(
            f'{name} has none of the faces that --only lists: its ids are like "{ids[0]}". '
            "Give the source that was cleaned."
        )
    return found


def gather(
    source: Source,
    remarks: list[Remark],
    watch: Watch,
    keep: Callable[[Embeddings | NDArray[np.uint8]], object],
) -> tuple[Texts, Texts]:
    """The ids and subjects of the faces that have a subject; their values go to `keep`."""
    ids: list[str] = []
    subjects: list[str | None] = []
    with watch(_LabelledOnly(source, remarks)) as batches:
        for batch in batches:
            ids += batch.ids
            subjects += batch.subjects or ()
            keep(batch.values)
    if not ids:
        raise InputError(f"{source.name}: no usable face with a subject was found.")
    return np.array(ids, str), np.array(subjects, str)


class _LabelledOnly:
    """A source without its unlabelled faces, which starts with the remarks on finding it."""

    def __init__(self, source: Source, remarks: list[Remark]) -> None:
        self.name, self.item, self.items = source.name, source.item, source.items
        self.model, self.columns = source.model, source.columns
        self.holds_codes, self.numbered = source.holds_codes, source.numbered
        self._source, self._remarks = source, remarks

    def batches(self) -> Iterator[Batch]:
        earlier, unlabelled = self._remarks, 0
        for batch in self._source.batches():
            if batch.subjects is None:
                raise InputError(
                    f"{self.name} does not say who each face is. Give it a column named subject or "
                    "an array named subjects, or make it with embed --subjects folders."
                )
            named = np.array([subject is not None for subject in batch.subjects], bool)
            ids, subjects = list(compress(batch.ids, named)), list(compress(batch.subjects, named))
            last = Batch(batch.items, ids, batch.values[named], subjects)
            yield replace(last, remarks=earlier + batch.remarks)
            earlier, unlabelled = [], unlabelled + len(named) - len(ids)
        if unlabelled:
            remark = Remark(self.name, f"faces without a subject were left out: {unlabelled:,}.")
            yield Batch(0, [], last.values[:0], [], remarks=[remark])
