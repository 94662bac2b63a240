"""The faces that a search looks at: all of them, or those that a filter admits."""

from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Flags, Rows, Words
from facebits_core.errors import InputError
from facebits_core.filters import Filter
from facebits_indexer import texts
from facebits_indexer.mirror import FieldMirror
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.planes import LANES, lane_mask, planes_of
from facebits_indexer.scan.vectors import WORDS
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT

_COMPARISONS_A_COPY = 100  # copying a code into planes of its own costs about this many
_MAX_SHARE_COPIED = 1 / 16  # of the gallery, which bounds the memory of the filters kept


class Selection:
    """The rows that a filter admits. A snapshot keeps its last few."""

    def __init__(self, flags: Flags, subjects: int) -> None:
        self.faces, self.subjects = int(np.count_nonzero(flags)), subjects
        self.mask = lane_mask(flags)
        self._may_copy = self.faces <= _MAX_SHARE_COPIED * len(flags)
        self._wasted = 0  # comparisons so far with rows that are not admitted
        self._copy: tuple[Rows, Words] | None = None

    def scan(self, snapshot: Snapshot, probes: Codes, ask: Ask, threads: int) -> Found:
        """Scan the gallery under the mask, until that has wasted as much as a copy costs."""
        self._wasted += len(probes) * (self._lanes_touched - self.faces)
        if (
            self._copy is None
            and self._may_copy
            and snapshot.engine.device == "cpu"
            and not snapshot.engine.on_ray
            and self._wasted > _COMPARISONS_A_COPY * self.faces
        ):
            rows = np.flatnonzero(np.unpackbits(self.mask.view(np.uint8), bitorder="little"))
            self._copy = rows, planes_of(snapshot.codes_at(rows))
        if self._copy is None:
            return snapshot.scan(probes, ask, threads, self.mask)
        rows, planes = self._copy
        found = scan(planes, lane_mask(np.ones(len(rows), bool)), probes, ask, threads)
        return found._replace(rows=rows[found.rows])

    @cached_property
    def _lanes_touched(self) -> int:
        return LANES * int(self.mask.reshape(-1, WORDS).any(axis=1).sum())


def select(snapshot: Snapshot, among: Filter | None) -> Selection | None:
    """None stands for every face."""
    if among is None:
        return None
    if not isinstance(among, Filter):
        raise InputError(f"among must be a Filter, not {type(among).__name__}.")

    def compute() -> Selection:
        flags = _admitted(snapshot, among)
        numbers = snapshot.subject_numbers()[flags]
        named = _marks(snapshot.moment.counts.subject_names, numbers)
        return Selection(flags, int(named.sum() + (numbers == NO_SUBJECT).sum()))

    selection: Selection = snapshot.moment.selections.get(among, compute)
    return selection


def _admitted(snapshot: Snapshot, among: Filter) -> Flags:
    flags = snapshot.live_flags()
    if among.ids is not None:
        flags &= _with_ids(snapshot, among.ids)
    if among.subjects is not None:
        numbers = snapshot.subject_numbers()
        wanted = snapshot.find_subjects(list(among.subjects))
        named = _marks(snapshot.moment.counts.subject_names + 1, wanted).take(numbers)
        if (nameless := numbers == NO_SUBJECT).any():  # each of these is its own subject
            named |= nameless & _with_ids(snapshot, among.subjects)
        flags &= named
    for name, value in among.metadata.items():
        mirror = snapshot.generation.fields.get(name, partial(FieldMirror, snapshot.store, name))
        flags &= mirror.equals(value, snapshot.rows)
    return flags


def _with_ids(snapshot: Snapshot, ids: tuple[str, ...]) -> Flags:
    return _marks(snapshot.rows, snapshot.find(texts.pack(ids)))


def _marks(size: int, places: Rows | NDArray[np.int32]) -> Flags:
    flags = np.zeros(size, bool)
    flags[places[places >= 0]] = True
    return flags
