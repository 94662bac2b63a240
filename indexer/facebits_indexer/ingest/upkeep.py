"""What a source changes without a photo being read: labels, and the faces of vanished photos."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeVar

from facebits_core.progress import report
from facebits_core.results import Face
from facebits_indexer.gallery import Gallery
from facebits_indexer.ingest.batches import Remark
from facebits_indexer.ingest.listing import Listed, metadata_digest
from facebits_indexer.ingest.photo_ids import number_of, origin_of, stored_faces
from facebits_indexer.ingest.planning import Plan, relabelled
from facebits_indexer.ingest.tally import Tally
from facebits_indexer.ingest.walking import shown
from facebits_indexer.ledger.entries import Entry, as_table
from facebits_indexer.ledger.naming import full_path

_Item = TypeVar("_Item")

_PHOTOS_A_COMMIT = 1 << 12


def record(gallery: Gallery, entries: Iterable[Entry]) -> None:
    for some in _commits(entries):
        gallery.ledger.write(as_table(some))


def relabel(gallery: Gallery, plan: Plan, tally: Tally) -> None:
    """Apply only what the source has changed, so that a name given since stays."""
    done = 0
    for tasks in _commits(plan.to_relabel):
        report("Relabelling", done, len(plan.to_relabel))
        stored = stored_faces(gallery, (task.photo.key for task in tasks))
        changed = []
        for photo, before, _ in tasks:
            if face := labelled_face(stored.get(photo.key, []), before):
                if (now := _with_labels(face, photo, before)) != face:
                    changed.append(now)
            elif photo.subject and relabelled(photo, before).subject != before.subject:
                reason = "the gallery holds no main face of it to give its subject to."
                tally.remark(Remark(shown(plan.listing.folder, photo.path), reason, skipped=False))
        if ids := [face.id for face in changed]:
            gallery.add(
                ids,
                codes=gallery.codes(ids),
                subjects=[face.subject for face in changed],
                metadata=[face.metadata or None for face in changed],
                origins=[face.origin for face in changed],
            )
            tally.relabelled += len(ids)
        record(gallery, (relabelled(photo, before) for photo, before, _ in tasks))
        done += len(tasks)


def labelled_face(faces: list[Face], entry: Entry) -> Face | None:
    """The one of a photo's faces that its subject and metadata are for."""
    numbered = {number_of(face.id, *origin_of(face)[:2]): face for face in faces}
    return numbered.get(entry.labelled)


def prune(gallery: Gallery, plan: Plan, tally: Tally) -> None:
    """Remove the faces of the photos that are gone, or unless that was asked for, count them."""
    listing, photos, spared = plan.listing, 0, 0
    for entries in _commits(plan.vanished()):
        stored = stored_faces(gallery, (entry.key for entry in entries))
        gone = [
            entry
            for entry in entries
            if entry.key in stored and not listing.may_hold(_path_in(plan, stored[entry.key][0]))
        ]
        photos, spared = photos + len(gone), spared + len(stored) - len(gone)
        if plan.wishes.prune and gone:
            report("Pruning")
            faces = [face for entry in gone for face in stored[entry.key]]
            record(gallery, (entry.stale() for entry in gone))  # so that it may come back
            tally.removed += gallery.remove([face.id for face in faces])
            record(gallery, (entry.stale()._replace(state=0) for entry in gone))
    name = str(listing.name)
    if photos and not plan.wishes.prune:
        reason = f"photos that are gone: {photos:,}. Their faces stay until you add --prune."
        tally.remark(Remark(name, reason, skipped=False))
    if spared and plan.wishes.prune:
        reason = f"photos not pruned, as they may be in what could not be read: {spared:,}."
        tally.remark(Remark(name, reason, skipped=False))


def _path_in(plan: Plan, face: Face) -> str:
    """A face may have come from a source inside or around this one."""
    source, path, _ = origin_of(face)
    return full_path(source, path).removeprefix(plan.listing.root).lstrip("/")


def _with_labels(face: Face, photo: Listed, before: Entry) -> Face:
    now = relabelled(photo, before)
    if now.subject != before.subject and (photo.subject or before.subject):
        face = replace(face, subject=photo.subject or None)
    if now.metadata != before.metadata:
        untouched = metadata_digest(face.metadata) == before.metadata
        face = replace(face, metadata=({} if untouched else face.metadata) | (photo.metadata or {}))
    return face


def _commits(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while some := list(islice(remaining, _PHOTOS_A_COMMIT)):
        yield some
