"""A gallery at one moment. Nothing that a writer does later changes what it answers."""

import json
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Flags, Rows, Words
from facebits_core.errors import NotFoundError
from facebits_core.results import Box, Face, Origin
from facebits_indexer import texts
from facebits_indexer.generation import Generation
from facebits_indexer.store.environment import NO_SUBJECT


class Snapshot:
    def __init__(self, generation: Generation) -> None:
        self.generation, self.store, self.moment = generation, generation.store, generation.now()
        self.rows = self.moment.counts.rows  # removed ones included
        self.faces = self.rows - self.moment.counts.removed

    def live_flags(self) -> Flags:
        bits = np.unpackbits(self.moment.live.view(np.uint8), count=self.rows, bitorder="little")
        return bits.view(bool)

    def live_rows(self) -> Rows:
        return np.flatnonzero(self.live_flags())

    def live_rows_by(self, step: int) -> Iterator[Rows]:
        flags = self.live_flags()
        for start in range(0, self.rows, step):
            yield start + np.flatnonzero(flags[start : start + step])

    def planes(self, threads: int) -> Words:
        return self.generation.planes.up_to(self.rows, threads)

    def subject_numbers(self) -> NDArray[np.int32]:
        return self.generation.subjects.up_to(self.rows)

    def find_subjects(self, names: list[str]) -> Rows:
        """Each subject's number, or -1 if no face ever had it."""
        known = self.moment.counts.subject_names
        return self.generation.subject_names.find(texts.pack(names), known)

    def find(self, ids: texts.Texts) -> Rows:
        """Each id's row, or -1."""
        rows = self.generation.ids.find(ids, self.rows)
        known = rows[rows >= 0]
        live = self.moment.live.view(np.uint8)[known >> 3] >> (known & 7) & 1
        rows[rows >= 0] = np.where(live, known, -1)
        return rows

    def rows_of(self, ids: list[str]) -> Rows:
        rows = self.find(texts.pack(ids))
        if (rows < 0).any():
            name = self.store.folder.parent.name
            raise NotFoundError(f'Gallery "{name}" has no face with the id {ids[rows.argmin()]!r}.')
        return rows

    def ids_at(self, rows: Rows) -> list[str]:
        with self.store.reading() as txn:
            return self.store.ids.take(txn, rows)

    def codes_at(self, rows: Rows) -> Codes:
        """As stored, so under the gallery's key."""
        with self.store.reading() as txn:
            return self.store.codes.take(txn, rows, not self.generation.planes.checked(self.rows))

    def subjects_at(self, rows: Rows) -> list[str | None]:
        numbers = self.subject_numbers()[rows].astype(np.int64)
        with self.store.reading() as txn:
            names = iter(self.store.subject_names.take(txn, numbers[numbers != NO_SUBJECT]))
        return [None if number == NO_SUBJECT else next(names) for number in numbers.tolist()]

    def faces_at(self, rows: Rows) -> list[Face]:
        with self.store.reading() as txn:
            metadata = self.store.metadata.take(txn, rows)
            origins = self.store.origins.take(txn, rows)
        columns = self.ids_at(rows), self.subjects_at(rows), metadata, origins
        return [
            Face(id_, subject, json.loads(fields) if fields else {}, _origin(origin))
            for id_, subject, fields, origin in zip(*columns, strict=True)
        ]

    def count_subjects(self) -> int:
        return self.generation.subjects.count(self.moment.counts)


def _origin(text: str) -> Origin | None:
    if not text:
        return None
    source, path, box = json.loads(text)
    return Origin(source, path, Box(*box))
