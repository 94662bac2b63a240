"""Refusing faces that are in a gallery, or in their own batch, as another subject.

The caller holds the gallery's lock from the snapshot until the faces are stored.
"""

from collections.abc import Iterator

import numpy as np

from facebits_core.errors import DuplicateError, ExistsError
from facebits_core.inputs import Demand
from facebits_core.results import Candidate, Conflict, Identification
from facebits_indexer import texts
from facebits_indexer.census import census_of
from facebits_indexer.coding import Probes
from facebits_indexer.identification import identify
from facebits_indexer.pairs import SHORTLIST, Best, Pairs, best_pairs, scale_of
from facebits_indexer.scales import Scale
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.planes import lane_mask, planes_of
from facebits_indexer.searching import Searcher
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.thresholds import chances_among
from facebits_indexer.writing import Labels

_PROBES_AT_ONCE = 4096
_MAX_HITS = 1 << 20  # held at once


class _Joined(Searcher):
    """Sets the threshold as if the batch were stored, since its faces are compared too."""

    def __init__(self, snapshot: Snapshot, names: list[str], threads: int) -> None:
        super().__init__(snapshot, None, threads)
        self._new_subjects = max(0, len(set(names)) - 1)  # other than a probe's own
        self._new_faces = len(names) * self._new_subjects // (self._new_subjects + 1)

    def size(self) -> float:
        return chances_among(self.subjects() + self._new_subjects, self.faces + self._new_faces)


def refuse_duplicates(
    snapshot: Snapshot, labels: Labels, faces: Probes, demand: Demand, threads: int
) -> None:
    ids = list(labels.ids)
    names = [name or id_ for name, id_ in zip(labels.subjects or ids, ids, strict=True)]
    searcher = _Joined(snapshot, names, threads)
    stored = identify(searcher, faces.codes, faces.floats, demand, 2, "auto")
    matches = dict(_within_batch(searcher, ids, names, faces, stored))
    for face, (name, candidates) in enumerate(zip(names, stored.candidates, strict=True)):
        others = [candidate for candidate in candidates if candidate.subject != name]
        if any(each.subject == name and each.distance == 0 for each in candidates):
            matches.pop(face, None)  # a retry, which holds whatever has been stored since
        elif others and others[0].score >= stored.threshold:
            matches[face] = others[0]
    if matches:
        first = min(matches)
        more = f" {len(matches):,} faces are duplicates in all." if len(matches) > 1 else ""
        raise DuplicateError(
            f'Nothing was enrolled in gallery "{snapshot.name}": the face {ids[first]!r}, given as '
            f"{names[first]!r}, matches {matches[first].subject!r} (face {matches[first].id!r}, "
            f"score {matches[first].score:.4f}).{more} Enrol it as that subject, or if they are "
            "two people, add it without this check.",
            [Conflict(ids[face], matches[face]) for face in sorted(matches)],
        )
    _refuse_taken_ids(snapshot, ids, names)


def _within_batch(
    searcher: Searcher, ids: list[str], names: list[str], faces: Probes, stored: Identification
) -> Iterator[tuple[int, Candidate]]:
    """The faces that match an earlier one of another subject."""
    if len(set(names)) < 2 or stored.radius < 0:
        return
    scale = scale_of(searcher.snapshot, faces)
    census = census_of(searcher.snapshot, scale, searcher.threads)
    for best in _best_earlier(names, faces, stored.radius, scale, searcher.threads):
        chances = census.chances(scale.distances_of(best.scores), searcher.size())
        for face, other, *measures in zip(*(c.tolist() for c in (*best, chances)), strict=True):
            if (match := Candidate(names[other], ids[other], *measures)).score >= stored.threshold:
                yield face, match


def _best_earlier(
    names: list[str], faces: Probes, radius: int, scale: Scale, threads: int
) -> Iterator[Best]:
    numbers: dict[str, int] = {}
    subjects = np.array([numbers.setdefault(name, len(numbers)) for name in names])
    depth = int(np.bincount(subjects).max()) + SHORTLIST  # past all of a face's own subject
    planes, step = planes_of(faces.codes), min(_PROBES_AT_ONCE, 1 + _MAX_HITS // depth)
    for start in range(0, len(names), step):
        batch = faces.codes[start : start + step]
        so_far = lane_mask(np.ones(start + len(batch), bool))
        found = scan(planes, so_far, batch, Ask(depth, radius), threads)
        which = np.arange(start, start + len(batch)).repeat(np.diff(found.starts))
        kept = (found.rows < which) & (subjects[found.rows] != subjects[which])
        pairs = Pairs(which[kept], found.rows[kept], found.distances[kept])
        yield best_pairs(faces, faces.codes, pairs, scale)


def _refuse_taken_ids(snapshot: Snapshot, ids: list[str], names: list[str]) -> None:
    rows = snapshot.find(texts.pack(ids))
    known = np.flatnonzero(rows >= 0)
    for face, owner in zip(known.tolist(), snapshot.subjects_at(rows[known]), strict=True):
        if (owner or ids[face]) != names[face]:
            raise ExistsError(
                f'Nothing was enrolled in gallery "{snapshot.name}": the id {ids[face]!r} is a '
                f"face of {owner or ids[face]!r}. Give the new face another id."
            )
