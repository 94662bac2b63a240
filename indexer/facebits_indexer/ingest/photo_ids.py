"""Storing photos' faces, in a gallery that several sources and writers feed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, NamedTuple, Self

import numpy as np

from facebits_core.arrays import Codes, Embeddings
from facebits_core.errors import ExistsError
from facebits_core.filters import Filter
from facebits_core.forms import Embedded
from facebits_core.results import Box, Face, Origin
from facebits_embedder.embedder import Embedder
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.tally import Tally
from facebits_indexer.ledger.naming import face_id, photo_key, split_id, stems

_STRANGERS_MATCHED = 1e-4  # the share of other people who would be taken for a photo's old face


@dataclass(slots=True)
class Sighting:
    """A face as it was just read."""

    embedding: Embeddings
    box: Box
    number: int  # in its photo, which its id ends in unless that is taken
    before: Face | None = None  # the stored face that it is, whose id it keeps
    subject: str | None = None
    metadata: dict[str, Any] | None = None
    id: str = ""  # set as it is stored, and `number` with it

    @classmethod
    def of(cls, embedding: Embeddings, box: Box, number: int, before: Face | None) -> Self:
        if before is None:
            return cls(embedding, box, number)
        return cls(embedding, box, number, before, before.subject, before.metadata)


class Change(NamedTuple):
    """What one photo gives now, in place of what is stored of it."""

    source: str
    path: str
    faces: list[Sighting]
    stored: list[Face]
    id: str | None = None  # of its one face, if the user chose it
    key: int | None = None  # the photo's, if `stored` was all that it had


def stored_faces(gallery: Gallery, keys: Iterable[int]) -> dict[int, list[Face]]:
    """By their photo's key, for the photos that have any."""
    found: dict[int, list[Face]] = {}
    if len(wanted := np.fromiter(keys, np.uint64)):
        for face in gallery.ledger.faces(wanted):
            source, path, _ = origin_of(face)
            found.setdefault(photo_key(source, path, face.id), []).append(face)
    return found


def origin_of(face: Face) -> Origin:
    assert face.origin is not None  # it was found by its origin
    return face.origin


def number_of(id_: str, source: str, path: str) -> int:
    return (split_id(id_, source, path) or ("", 1))[1]


def recognise(gallery: Gallery, embeddings: Embeddings, stored: list[Face]) -> list[Face | None]:
    """The stored face that each embedding shows, if any."""
    if not (stored and len(embeddings)):
        return [None] * len(embeddings)
    embedder, old = gallery.embedder, gallery.codes([face.id for face in stored])
    places = pair_up(embedder, embedder.encode(embeddings), old)
    return [None if place is None else stored[place] for place in places]


def pair_up(embedder: Embedder, codes: Codes, others: Codes) -> list[int | None]:
    """Which of the others shows each code's person, if any. The nearest pairs are joined first."""
    distances = np.array([np.bitwise_count(others ^ code).sum(axis=1) for code in codes])
    radius = embedder.calibration.hamming.distance_for(_STRANGERS_MATCHED, embedder.bits)
    near = np.argwhere(distances <= max(radius, embedder.bits // 16))
    places: list[int | None] = [None] * len(codes)
    for row, column in near[distances[tuple(near.T)].argsort(kind="stable")].tolist():
        if places[row] is None and column not in places:
            places[row] = column
    return places


def store(gallery: Gallery, model: str | None, changes: list[Change], tally: Tally) -> None:
    """New ids go in first and old faces out last, so that a kill in between loses nothing."""
    changes = list(map(_as_first_stored, changes))
    held = {face.id for change in changes for face in change.stored}
    held |= {change.id for change in changes if change.id}

    def add(replace: bool) -> None:
        chosen = [
            (change, face)
            for change in changes
            for face in change.faces
            if (face.id in held) == replace
        ]
        if not chosen:
            return
        embeddings = np.array([face.embedding for _, face in chosen])
        added = gallery.add(
            [face.id for _, face in chosen],
            embeddings=embeddings if model is None else Embedded(embeddings, model),
            subjects=[face.subject for _, face in chosen],
            metadata=[face.metadata or None for _, face in chosen],
            origins=[Origin(change.source, change.path, face.box) for change, face in chosen],
            replace=replace,
        )
        tally.new += added.new
        tally.replaced += added.replaced

    while True:
        lengthened = _name(gallery, changes)
        changes = list(_up_to_date(gallery, changes))
        try:
            add(replace=False)
            break
        except ExistsError:
            continue  # another writer took an id meanwhile
    add(replace=True)
    now = {face.id for change in changes for face in change.faces}
    tally.lengthened += len(lengthened & now)
    if left_over := {face.id for change in changes for face in change.stored} - now:
        tally.removed += gallery.remove(left_over)
    for change in changes:
        tally.remark(*_losses(change))


def known_ids(gallery: Gallery, ids: list[str]) -> set[str]:
    return set(gallery.ids(among=Filter(ids=ids))) if ids else set()


def _as_first_stored(change: Change) -> Change:
    """A photo that another source holds too keeps the source and path that its ids are made of."""
    if change.id or not change.stored:
        return change
    source, path, _ = origin_of(change.stored[0])
    return change._replace(source=source, path=path)


def _up_to_date(gallery: Gallery, changes: list[Change]) -> Iterator[Change]:
    """Give way to what other writers have done to these photos since they were looked up."""
    stored = stored_faces(gallery, (change.key for change in changes if change.key))
    for change in changes:
        if change.key is None:
            yield change
            continue
        now = {face.id: face for face in stored.get(change.key, [])}
        if now.keys() - {face.id for face in change.stored}:
            continue  # another run has read it
        faces = [face for face in change.faces if not face.before or face.before.id in now]
        for face in faces:
            if face.before and (latest := now[face.before.id]) != face.before:
                face.before, face.subject, face.metadata = latest, latest.subject, latest.metadata
        yield change._replace(faces=faces)


def _name(gallery: Gallery, changes: list[Change]) -> set[str]:
    """Give every face its id, and return those that got the source in front."""
    wishes = [
        face_id(stem, face.number)
        for change in changes
        for stem in stems(change.source, change.path)
        for face in change.faces
        if not (change.id or face.before)
    ]
    free = set(wishes) - known_ids(gallery, wishes)
    asked, given = set(wishes), {change.id for change in changes if change.id}

    def is_free(id_: str) -> bool:
        return id_ not in given and (id_ in free if id_ in asked else id_ not in gallery)

    lengthened: set[str] = set()
    for change in changes:
        if change.id:
            for face in change.faces:
                face.id, face.number = change.id, 1
            continue
        stem, long = stems(change.source, change.path)
        if change.stored:
            stem, _ = split_id(change.stored[0].id, change.source, change.path) or (stem, 1)
        elif not all(is_free(face_id(stem, face.number)) for face in change.faces):
            stem = long
            lengthened.update(face_id(stem, face.number) for face in change.faces)
        vacated = {face.id for face in change.stored} - _kept_ids(change)
        for face in change.faces:
            ids = (face_id(stem, number) for number in chain([face.number], count(1)))
            face.id = (
                face.before.id
                if face.before
                else next(id_ for id_ in ids if id_ in vacated or is_free(id_))
            )
            face.number = number_of(face.id, change.source, change.path)
            vacated.discard(face.id)
            given.add(face.id)
    return lengthened


def _kept_ids(change: Change) -> set[str]:
    return {face.before.id for face in change.faces if face.before}


def _losses(change: Change) -> Iterator[Remark]:
    kept, labels = _kept_ids(change), [(face.subject, face.metadata or {}) for face in change.faces]
    for face in change.stored:
        had = face.subject, face.metadata
        if face.id not in kept and any(had) and had not in labels:
            lost = f"subject {face.subject!r}" if face.subject else "metadata"
            reason = f"its photo no longer shows this face, which went with its {lost}."
            yield Remark(face.id, reason, skipped=False)
