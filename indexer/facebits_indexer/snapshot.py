"""A gallery at one moment. Nothing that a writer does later changes what it answers."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facebits_core import hosting
from facebits_core.arrays import Codes, Flags, Rows, Words
from facebits_core.errors import NotFoundError
from facebits_core.results import Box, Face, Origin
from facebits_indexer import texts
from facebits_indexer.engines import CPU, Engine
from facebits_indexer.generation import Generation
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.planes import marked
from facebits_indexer.store.environment import NO_SUBJECT
from facebits_indexer.store.memory import unmap

_BYTES_AN_ANSWER = 100  # of Python's objects for each face that a call returns, besides its text


class Snapshot:
    def __init__(self, generation: Generation, engine: Engine = CPU) -> None:
        self.engine = engine
        self.generation, self.store, self.moment = generation, generation.store, generation.now()
        self.rows = self.moment.counts.rows  # removed ones included
        self.faces = self.rows - self.moment.counts.removed

    @property
    def name(self) -> str:
        return self.generation.name

    def live_flags(self, first_row: int = 0) -> Flags:
        packed = self.moment.live.view(np.uint8)[first_row // 8 :]
        flags = np.unpackbits(packed, bitorder="little").view(bool)
        return flags[first_row % 8 :][: self.rows - first_row]

    def removed_rows(self) -> Rows:
        """In the order of their removal."""
        with self.store.reading() as txn:
            return self.store.removed.read(txn, 0, self.moment.counts.removed)

    def sample(self, count: int, seed: int) -> Rows:
        """Up to that many different live rows."""
        return np.random.default_rng(seed).choice(self.live_rows(), min(count, self.faces), False)

    def live_rows(self) -> Rows:
        return np.flatnonzero(self.live_flags())

    def live_rows_by(self, step: int) -> Iterator[Rows]:
        flags = self.live_flags()
        for start in range(0, self.rows, step):
            yield start + np.flatnonzero(flags[start : start + step])

    def scan(self, probes: Codes, ask: Ask, threads: int, mask: Words | None = None) -> Found:
        """Search the live faces, or those of them that `mask` marks."""
        mask = self.moment.live if mask is None else mask
        return self.engine.scan(self, mask, probes, ask, threads)

    def subject_numbers(self) -> NDArray[np.int32]:
        return self.generation.subjects.up_to(self.rows)

    def find_subjects(self, names: list[str]) -> Rows:
        """Each subject's number, or -1 if no face ever had it."""
        known = self.moment.counts.subject_names
        return self.generation.numbers_by_subject.find(texts.pack(names), known)

    def find(self, ids: texts.Texts) -> Rows:
        """Each id's row, or -1."""
        rows = self.generation.rows_by_id.find(ids, self.rows)
        known = np.flatnonzero(rows >= 0)
        rows[known[~marked(self.moment.live, rows[known])]] = -1
        return rows

    def rows_of(self, ids: list[str]) -> Rows:
        rows = self.find(texts.pack(ids))
        if (rows < 0).any():
            unknown = ids[rows.argmin()]
            raise NotFoundError(f'Gallery "{self.name}" has no face with the id {unknown!r}.')
        return rows

    def ids_at(self, rows: Rows) -> list[str]:
        hosting.claim(_BYTES_AN_ANSWER * len(rows))
        return self.generation.ids.take(rows, self.rows)

    def codes_at(self, rows: Rows) -> Codes:
        """As stored, so under the gallery's key."""
        hosting.claim(self.store.settings.bits // 8 * len(rows))
        with self.store.reading() as txn:
            return self.store.codes.take(txn, rows)

    def codes_once(self, rows: Rows) -> Codes:
        """`codes_at`, for a pass over the gallery that is not to leave all of it in memory."""
        codes = self.codes_at(rows)
        if len(rows) and np.ptp(rows) < 16 * len(rows):  # otherwise this would take too long
            with self.store.reading() as txn:
                for piece in self.store.codes.pieces(txn, int(rows.min()), int(rows.max()) + 1):
                    unmap(piece)
        return codes

    def subjects_at(self, rows: Rows) -> list[str | None]:
        known = self.moment.counts.subject_names
        if not known:
            return [None] * len(rows)
        numbers = self.subject_numbers()[rows].astype(np.int64)
        names = iter(self.generation.subject_names.take(numbers[numbers != NO_SUBJECT], known))
        return [None if number == NO_SUBJECT else next(names) for number in numbers.tolist()]

    def faces_at(self, rows: Rows) -> list[Face]:
        hosting.claim(4 * _BYTES_AN_ANSWER * len(rows))
        with self.store.reading() as txn:
            metadata = self.store.metadata.take(txn, rows)
            origins = self.store.origins.take(txn, rows)
        # One call parses them several times as fast as a call each.
        places = json.loads(f"[{','.join(origin or 'null' for origin in origins)}]")
        columns = self.ids_at(rows), self.subjects_at(rows), metadata, places
        return [
            Face(id_, subject, json.loads(fields) if fields else {}, _origin(origin))
            for id_, subject, fields, origin in zip(*columns, strict=True)
        ]

    def count_subjects(self) -> int:
        return self.generation.subjects.count(self.moment.counts)


def _origin(place: list[Any] | None) -> Origin | None:
    return None if place is None else Origin(place[0], place[1], Box._make(place[2]))
