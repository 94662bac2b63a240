"""Listing, renaming, merging and removing subjects. A face with none is its own, named by its id.

The store only grows, so a face changes its subject by being stored again. The caller of a change
holds the gallery's lock and took the snapshot under it.
"""

from collections import Counter
from operator import itemgetter

import numpy as np

from facebits_core.arrays import Rows
from facebits_core.errors import ExistsError, NotFoundError
from facebits_indexer import texts, writing
from facebits_indexer.scan.planes import marked
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT


def count_faces(snapshot: Snapshot) -> dict[str, int]:
    """By subject, sorted by name."""
    live = snapshot.live_rows()
    numbers = snapshot.subject_numbers()[live]
    counts = np.bincount(numbers[numbers != NO_SUBJECT])
    present = np.flatnonzero(counts)
    names = snapshot.generation.subject_names.take(present, snapshot.moment.counts.subject_names)
    faces = Counter(dict(zip(names, counts[present].tolist(), strict=True)))
    faces.update(snapshot.ids_at(live[numbers == NO_SUBJECT]))
    return dict(sorted(faces.items(), key=itemgetter(0)))


def faces_of(snapshot: Snapshot, subjects: list[str]) -> tuple[Rows, Rows]:
    """The rows of those subjects' faces, and for each row its subject's place in the list."""
    numbers, members = snapshot.subject_numbers(), snapshot.generation.members
    rows, places = members.of(snapshot.find_subjects(subjects), numbers)
    live = marked(snapshot.moment.live, rows)
    rows, places = rows[live], places[live]
    if members.any_without_subject():
        by_id = snapshot.find(texts.pack(subjects))
        own = np.flatnonzero(by_id >= 0)
        own = own[numbers[by_id[own]] == NO_SUBJECT]
        rows, places = np.concatenate([rows, by_id[own]]), np.concatenate([places, own])
    return rows, places


def faces_of_known(snapshot: Snapshot, subjects: list[str]) -> tuple[Rows, Rows]:
    rows, places = faces_of(snapshot, subjects)
    for unknown in np.flatnonzero(np.bincount(places, minlength=len(subjects)) == 0):
        raise NotFoundError(f'Gallery "{snapshot.name}" has no subject {subjects[unknown]!r}.')
    return rows, places


def rename(snapshot: Snapshot, subject: str, new_name: str) -> int:
    rows, _ = faces_of_known(snapshot, [subject])
    if new_name == subject:
        return 0
    if len(faces_of(snapshot, [new_name])[0]):
        raise ExistsError(
            f'Gallery "{snapshot.name}" has a subject {new_name!r} already. If {subject!r} is the '
            "same person, merge the two."
        )
    return writing.relabel(snapshot, np.sort(rows), new_name)


def merge(snapshot: Snapshot, subjects: list[str], into: str) -> int:
    rows, places = faces_of_known(snapshot, list(dict.fromkeys([into, *subjects])))
    return writing.relabel(snapshot, np.sort(rows[places > 0]), into)


def remove(snapshot: Snapshot, subjects: list[str]) -> int:
    return writing.remove(snapshot, faces_of(snapshot, list(set(subjects)))[0])
