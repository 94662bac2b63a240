"""What a process keeps in memory of one generation, each part loaded when first needed.

The store only grows, so each part catches up by appending, and serves older snapshots as well.
"""

import json
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Flags, Rows, Words
from facebits_core.progress import unstoppable
from facebits_embedder.compiled import kernel, run_jobs
from facebits_indexer import texts
from facebits_indexer.growing import Growing, room_to_grow
from facebits_indexer.names import NameTable
from facebits_indexer.scan.planes import Layout, blocks_for, empty_planes, layout_for, write_codes
from facebits_indexer.store.columns import WINDOW, TextColumn
from facebits_indexer.store.environment import NO_SUBJECT, Counts, Store
from facebits_indexer.store.memory import fill_in_bulk, unmap

_MAX_STRINGS_KEPT = 1 << 15
_ROWS_A_JOB = 16 * WINDOW  # a multiple of a block, so that no two threads write to one


class PlaneMirror:
    """The codes from `first_row` on, in the scan's layout."""

    def __init__(self, store: Store, first_row: int = 0) -> None:
        self._store, self._first, self._lock = store, first_row, threading.Lock()
        self._layout = layout_for(store.settings.bits)
        self._planes, self._rows = empty_planes(self._layout, 0), 0

    def up_to(self, rows: int, threads: int) -> Words:
        rows -= self._first
        if rows > self._rows:
            with self._lock, unstoppable():
                if rows > self._rows:
                    self._load(rows, threads)
        return self._planes

    def _load(self, rows: int, threads: int) -> None:
        loaded = self._rows
        planes = with_room(self._planes, self._layout, loaded, rows)

        def load(job: int) -> None:
            row, end = max(job, loaded), min(job + _ROWS_A_JOB, rows)
            with self._store.reading() as txn:
                for codes in self._store.codes.pieces(txn, self._first + row, self._first + end):
                    write_codes(planes, self._layout, row, codes)
                    row += len(codes)
                    if len(codes) == WINDOW:
                        unmap(codes)

        run_jobs(load, range(loaded - loaded % _ROWS_A_JOB, rows, _ROWS_A_JOB), threads)
        self._planes = planes  # before the count, which readers look at without the lock
        self._rows = rows


def with_room(planes: Words, layout: Layout, loaded: int, rows: int) -> Words:
    """These planes of `loaded` codes, or a copy of them, with room for `rows`."""
    used, needed = blocks_for(loaded) * layout.stride, blocks_for(rows) * layout.stride
    if needed > len(planes):
        room = room_to_grow(needed, np.uint64)
        room = empty_planes(layout, rows + rows // 2) if room is None else room
        room[:used] = planes[:used]
        planes = room
    if (new := planes[used:needed]).nbytes > 1 << 20:
        fill_in_bulk(new)
    return planes


class SubjectMirror:
    """Each row's subject, as a number, and how many subjects there are."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock, self._numbers = store, threading.RLock(), Growing(np.int32)
        self._faces = Growing(np.int32)  # by subject number, as of `_counted`
        self._counted, self._subjects = Counts(), 0

    def up_to(self, rows: int) -> NDArray[np.int32]:
        with self._lock:
            if rows > len(self._numbers):
                with self._store.reading() as txn:
                    for piece in self._store.subjects.pieces(txn, len(self._numbers), rows):
                        self._numbers.extend(piece)
            return self._numbers.values[:rows]

    def count(self, counts: Counts) -> int:
        """Subjects with a live face, as of `counts`. A face with none counts as one."""
        with self._lock:
            if counts != self._counted:
                early, late = sorted([self._counted, counts])
                numbers = self.up_to(late.rows)
                with self._store.reading() as txn:
                    removed = self._store.removed.read(txn, early.removed, late.removed)
                self._faces.extend(
                    np.zeros(max(0, late.subject_names - len(self._faces)), np.int32)
                )
                steps = numbers[early.rows :], numbers[removed]
                change = _tally(self._faces.values, *(steps if counts == late else steps[::-1]))
                self._counted, self._subjects = counts, self._subjects + change
            return self._subjects


class MemberMirror:
    """Each subject's rows, removed ones included, as a chain from its last row to its first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._last = Growing(np.int32)  # by subject number + 1, so that NO_SUBJECT has a chain too
        self._earlier = Growing(np.int32)  # by row; -1 ends a chain
        self._last.extend(np.array([-1]))

    def of(self, wanted: Rows, numbers: NDArray[np.int32]) -> tuple[Rows, Rows]:
        """The wanted subjects' rows among `numbers`, and for each row its place in `wanted`."""
        with self._lock:
            if len(new := numbers[len(self._earlier) :]):
                last, earlier = self._last, self._earlier
                self._forget()  # Ctrl-C must not leave half a step
                last.extend(np.full(max(0, new.max() + 2 - len(last)), -1))
                earlier.extend(_link(last.values, new, len(earlier)))
                self._last, self._earlier = last, earlier
            return _follow(self._last.values, self._earlier.values, wanted, len(numbers))

    def any_without_subject(self) -> bool:
        """Among the rows that `of` has seen."""
        with self._lock:
            return bool(self._last.values[0] >= 0)


class TextMirror:
    """A column of ids or of subject names, by row.

    A short one is kept as Python strings, since reading the store would take longer than the scan.
    """

    def __init__(self, store: Store, column: TextColumn) -> None:
        self._store, self._column = store, column
        self._lock, self._strings = threading.Lock(), Growing(object)

    def take(self, rows: Rows, length: int) -> list[str]:
        """Rows below `length`."""
        if length > _MAX_STRINGS_KEPT:
            with self._store.reading() as txn:
                return self._column.take(txn, rows)
        if length > len(self._strings):
            with self._lock, self._store.reading() as txn:
                for piece in self._column.pieces(txn, len(self._strings), length):
                    self._strings.extend(np.array(texts.unpack(piece), object))
        strings: list[str] = self._strings.values[rows].tolist()
        return strings


class NameMirror:
    """A column of ids or of subject names, by name."""

    def __init__(self, store: Store, column: TextColumn) -> None:
        self._store, self._column = store, column
        self._lock, self._table = threading.Lock(), NameTable()

    def find(self, names: texts.Texts, before: int) -> Rows:
        """Each name's last row below `before`, or -1."""
        with self._lock:
            if before > len(self._table):
                table, self._table = self._table, NameTable()  # Ctrl-C must not leave half a step
                table.reserve(before)
                with self._store.reading() as txn:
                    for piece in self._column.pieces(txn, len(table), before):
                        table.extend(piece)
                self._table = table
            return self._table.find(names, before)


class FieldMirror:
    """One metadata field of every row, as numbers that stand for its values."""

    def __init__(self, store: Store, field: str) -> None:
        self._store, self._field, self._lock = store, field, threading.Lock()
        self._numbers = Growing(np.int32)
        self._known: dict[Hashable, int] = {}

    def equals(self, value: object, rows: int) -> Flags:
        with self._lock:
            with self._store.reading() as txn:
                for piece in self._store.metadata.pieces(txn, len(self._numbers), rows):
                    self._numbers.extend(np.array(self._number(piece), np.int32))
            numbers = self._numbers.values[:rows]
        equal: Flags = numbers == self._known.get(_comparable(value), -2)
        return equal

    def _number(self, piece: texts.Texts) -> list[int]:
        known, field = self._known, self._field
        faces = json.loads(f"[{','.join(text or '{}' for text in texts.unpack(piece))}]")
        return [
            known.setdefault(_comparable(face[field]), len(known)) if field in face else -1
            for face in faces
        ]


@kernel
def _tally(faces: NDArray[np.int32], added: NDArray[np.int32], removed: NDArray[np.int32]) -> int:
    """Update each subject's count of faces, and return the change in the number of subjects."""
    change = 0
    for numbers, step in ((added, 1), (removed, -1)):
        for number in numbers:
            if number == NO_SUBJECT:
                change += step
            else:
                change -= faces[number] > 0
                faces[number] += step
                change += faces[number] > 0
    return change


@kernel
def _link(last: NDArray[np.int32], numbers: NDArray[np.int32], first_row: int) -> NDArray[np.int32]:
    earlier = np.empty(len(numbers), np.int32)
    for place, number in enumerate(numbers):
        earlier[place] = last[number + 1]
        last[number + 1] = first_row + place
    return earlier


@kernel
def _follow(
    last: NDArray[np.int32], earlier: NDArray[np.int32], wanted: Rows, before: int
) -> tuple[Rows, Rows]:
    rows, places = [], []
    for place, number in enumerate(wanted):
        row = last[number + 1] if 0 <= number < len(last) - 1 else -1
        while row >= 0:
            if row < before:
                rows.append(np.int64(row))
                places.append(place)
            row = earlier[row]
    return np.array(rows), np.array(places)


def _comparable(value: Any) -> Hashable:
    """Equal just where JSON values are: 1 is 1.0 but not true, and members have no order."""
    if isinstance(value, dict):
        return frozenset((name, _comparable(member)) for name, member in value.items())
    if isinstance(value, list):
        return tuple(map(_comparable, value))
    return (bool, value) if isinstance(value, bool) else value
