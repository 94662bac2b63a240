"""What a run learns from: embeddings for an auto-encoder alone, crops for a network."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Rows
from facebits_core.errors import InputError
from facebits_embedder.face_models import aligned_crops
from facebits_embedder.frame import unit_rows
from facebits_indexer.ingest.array_files import is_array_file
from facebits_trainer.crops import CropSource, read_crops
from facebits_trainer.labelled import Labelled, Texts, Watch, gather, labelled_photos, unwatched

CROP_SIDE = 96  # nn4.small2's


@dataclass(frozen=True, eq=False)
class TrainingSet:
    name: str  # of the source, for messages
    subjects: Texts
    faces: NDArray[Any]  # unit embeddings, or crops uint8[faces, side, side, 3]
    model: str | None = None  # that made the embeddings
    network: bytes | None = None  # that made the embeddings, or that is to be fine-tuned
    alignment: str = "arcface"  # of the crops

    @classmethod
    def of_embeddings(cls, faces: Labelled, network: bytes | None = None) -> Self:
        return cls(faces.name, faces.subjects, unit_rows(faces.embeddings), faces.model, network)

    @classmethod
    def of_photos(
        cls,
        folder: Path,
        alignment: str = "arcface",
        models: Path | None = None,
        threads: int = 1,
        *,
        aligned: bool = False,
        network: bytes | None = None,
        only: Texts | None = None,
        watch: Watch = unwatched,
    ) -> Self:
        """The crops go to a nameless temporary file, since a million take 28 GB.

        `only` holds the ids of the photos to use.
        """
        if is_array_file(folder):
            raise InputError(f"{folder}: a network learns from photos. Give a folder PERSON/PHOTO.")
        photos, remarks = labelled_photos(folder, only)
        crops = (
            read_crops(photos, CROP_SIDE)
            if aligned
            else aligned_crops([p.file for p in photos], alignment, CROP_SIDE, models, threads)
        )
        source = CropSource(str(folder), photos, crops, CROP_SIDE)
        with tempfile.TemporaryFile() as file:
            _, subjects = gather(source, remarks, watch, lambda pixels: file.write(pixels.data))
            file.flush()
            pixels = np.memmap(file, np.uint8, "r", shape=(len(subjects), CROP_SIDE, CROP_SIDE, 3))
        return cls(source.name, subjects, pixels, network=network, alignment=alignment)


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a set, which is not copied since it may not fit in memory."""

    all_faces: NDArray[Any]
    all_people: Rows  # numbered subjects
    rows: Rows

    @property
    def faces(self) -> NDArray[Any]:
        return np.asarray(self.all_faces[self.rows])

    @property
    def people(self) -> Rows:
        return self.all_people[self.rows]

    def take(self, positions: Rows) -> Self:
        return type(self)(self.all_faces, self.all_people, self.rows[positions])
