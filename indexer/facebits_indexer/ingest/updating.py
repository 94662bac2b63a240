"""From photos that were just read to changes in a gallery and entries in its ledger."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from facebits_core.errors import InputError, LimitError, UnreadPhotoError
from facebits_core.results import Face
from facebits_embedder.face_models import PhotoFaces
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest import photo_ids
from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.listing import Listed
from facebits_indexer.ingest.photo_batches import PlannedPhotos, Read
from facebits_indexer.ingest.photo_ids import Change, Sighting, recognise, stored_faces
from facebits_indexer.ingest.photos import check_path, remarks_on
from facebits_indexer.ingest.planning import Plan, Task, relabelled
from facebits_indexer.ingest.tally import Tally
from facebits_indexer.ingest.upkeep import labelled_face, record
from facebits_indexer.ingest.walking import shown
from facebits_indexer.ledger.entries import ALL_FACES, FAILED, GAVE_FACES, Entry
from facebits_indexer.ledger.naming import digest


class _Past(NamedTuple):
    """What the gallery has of a photo, perhaps from before it was moved."""

    entry: Entry
    faces: list[Face]
    same: bool  # it was this very picture, so a face that is missing was removed on purpose
    moved: bool = False


class _Outcome(NamedTuple):
    entry: Entry | None  # None: there is nothing to remember
    change: Change | None = None
    labelled: Sighting | None = None  # its number goes into the entry once it is stored
    meanwhile: Entry | None = None


class Updater:
    """A photo's entry is stale while its faces change, so after a kill it is read or pruned."""

    def __init__(self, gallery: Gallery, plan: Plan, photos: PlannedPhotos, tally: Tally) -> None:
        self._gallery, self._plan, self._photos, self._tally = gallery, plan, photos, tally
        self._model = gallery.embedder.model

    def store(self, photos: list[Read]) -> None:
        keys = [read.task.photo.key for read in photos]
        keys += [self._vanished[r.content].key for r in photos if r.content in self._vanished]
        stored = stored_faces(self._gallery, keys)
        outcomes = [self._attempt(read, stored) for read in photos]
        changes = [outcome.change for outcome in outcomes if outcome.change]
        record(self._gallery, (outcome.meanwhile for outcome in outcomes if outcome.meanwhile))
        photo_ids.store(self._gallery, self._model, changes, self._tally)
        entries = []
        for read, (entry, _, face, _) in zip(photos, outcomes, strict=True):
            photo, before, _ = read.task
            if entry:
                entry = entry.labelling(face.number) if face else entry
                entry = entry if entry.labelled or not entry.key else relabelled(photo, entry)
                entries.append(entry)
            self._plan.check_labels(photo, entry or before)
        record(self._gallery, entries)

    @cached_property
    def _vanished(self) -> dict[int, Entry]:
        return {entry.content: entry for entry in self._plan.vanished() if entry.content}

    @cached_property
    def _blind(self) -> dict[int, Entry]:
        return {entry.picture: entry for entry in self._plan.blind()}

    def _attempt(self, read: Read, stored: dict[int, list[Face]]) -> _Outcome:
        photo, before, all_faces = read.task
        entry = before._replace(
            key=photo.key,
            source=before.source if before.stamp and before.key else self._plan.listing.source,
            stamp=photo.stamp,
            content=read.content,
        )
        if not before.has(GAVE_FACES):
            entry = entry._replace(state=ALL_FACES * all_faces)
        try:
            return self._outcome(read.task, _or_raise(read.faces), entry, stored)
        except InputError as error:
            self._tally.remark(Remark(self._item(photo), str(error)))
            passing = not read.content or isinstance(error, UnreadPhotoError | LimitError)
            return _Outcome(None if passing else entry._replace(state=entry.state | FAILED))

    def _outcome(
        self, task: Task, faces: PhotoFaces, entry: Entry, stored: dict[int, list[Face]]
    ) -> _Outcome:
        photo, wishes = task.photo, self._plan.wishes
        check_path(self._plan.listing.root, photo.path, len(faces.boxes))
        past = self._past(task, faces, entry.content, stored)
        if past.same and not past.moved and task.all_faces <= past.entry.has(ALL_FACES):
            self._tally.unchanged += 1  # only its tags were edited
            entry = entry._replace(picture=past.entry.picture, state=past.entry.state & ~FAILED)
            return _Outcome(entry if past.entry.key else entry.blind())

        wants_subject = wishes.folder_subjects and photo.subject is None
        main_matters = bool(photo.subject) or not task.all_faces
        remarks = list(remarks_on(self._item(photo), faces, main_matters, wants_subject))
        self._tally.remark(*remarks)
        failed = FAILED * any(remark.skipped for remark in remarks)
        if failed and past.faces and not past.moved:
            return _Outcome(entry._replace(state=entry.state | FAILED))

        all_faces = task.all_faces or (past.moved and past.entry.has(ALL_FACES) and not photo.id)
        matches = recognise(self._gallery, faces.embeddings, past.faces)
        missing = len(past.faces) > sum(match is not None for match in matches)
        if (all_faces or missing) and not (task.all_faces or photo.id):
            faces = _or_raise(self._photos.in_full(task))  # they may be there beside the main one
            matches = recognise(self._gallery, faces.embeddings, past.faces)
        sightings, labelled = _sightings(faces, matches, past, all_faces)

        meanwhile = entry.stale()._replace(state=entry.state | GAVE_FACES)
        entry = entry._replace(
            picture=self._picture(photo, faces, all_faces),
            subject=past.entry.subject,
            metadata=past.entry.metadata,
            state=GAVE_FACES * (bool(sightings) or past.same) | ALL_FACES * all_faces | failed,
        )
        if labelled and labelled.before is None:
            labelled.subject, labelled.metadata = photo.subject or None, photo.metadata
            entry = relabelled(photo, entry)
        if past.moved:
            for sighting in sightings:
                sighting.before = None  # the names come along, but the ids are the old path's
        own = [] if past.moved else past.faces
        change = Change(self._plan.listing.root, photo.path, sightings, own, photo.id, photo.key)
        return _Outcome(entry, change, labelled, meanwhile if sightings or own else None)

    def _past(
        self, task: Task, faces: PhotoFaces, content: int, stored: dict[int, list[Face]]
    ) -> _Past:
        photo, before, all_faces = task
        own, again = stored.get(photo.key, []), self._plan.wishes.again
        if not own and (twin := self._vanished.get(content)) and twin.key in stored:
            return _Past(twin, stored[twin.key], same=not again, moved=True)
        if self._blind and not before.has(GAVE_FACES):
            pictures = (self._picture(photo, faces, every) for every in (all_faces, False))
            before = next((self._blind[each] for each in pictures if each in self._blind), before)
        same = before.picture and before.picture == self._picture(
            photo, faces, before.has(ALL_FACES)
        )
        return _Past(before, own, bool(same) and not again)

    def _picture(self, photo: Listed, faces: PhotoFaces, all_faces: bool) -> int:
        """The signs of the embeddings tell faces with one box apart, and seldom feel rounding."""
        count = len(faces.boxes) if all_faces else int(faces.has_main_face)
        signs = np.packbits(faces.embeddings[:count] > 0).tobytes().hex()
        boxes = [tuple(box) for box in faces.boxes[:count]]
        return count and digest(f"{photo.key} {self._plan.file_of(photo)} {boxes} {signs}")

    def _item(self, photo: Listed) -> str:
        return shown(self._plan.listing.folder, photo.path)


def _sightings(
    faces: PhotoFaces, matches: list[Face | None], past: _Past, all_faces: bool
) -> tuple[list[Sighting], Sighting | None]:
    """The faces to store, and the one of them that the source's subject and metadata are for."""
    labelled = 0 if faces.has_main_face else None
    earlier = labelled_face(past.faces, past.entry)
    if earlier and earlier in matches and (earlier.subject or earlier.metadata or not all_faces):
        labelled = matches.index(earlier)  # a name follows its face, even off the centre
    kept: dict[int, Sighting] = {}
    for place, match in enumerate(matches):
        was_main = place == 0 and faces.has_main_face
        removed = past.same and (was_main or past.entry.has(ALL_FACES))
        if match or ((all_faces or place == labelled) and not removed):
            number = 1 + (place if all_faces else len(kept))
            kept[place] = Sighting.of(faces.embeddings[place], faces.boxes[place], number, match)
    return list(kept.values()), None if labelled is None else kept.get(labelled)


def _or_raise(faces: PhotoFaces | InputError) -> PhotoFaces:
    if isinstance(faces, InputError):
        raise faces
    return faces
