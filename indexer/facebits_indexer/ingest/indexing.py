"""Filling a gallery from a folder of photos, a manifest or an array file."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from facebits_core import inputs, limits
from facebits_core.errors import InputError
from facebits_core.ledger import Entries
from facebits_core.progress import Listener, report, watching
from facebits_core.ray_address import as_ray_address
from facebits_embedder.face_models import FaceModel, face_model_of
from facebits_indexer.gallery import Gallery, StrPath
from facebits_indexer.ingest import upkeep
from facebits_indexer.ingest.adding import add_photo_rows, require_compatible
from facebits_indexer.ingest.array_files import ArraySource, is_array_file, is_manifest
from facebits_indexer.ingest.batches import Batch, Remark, Source
from facebits_indexer.ingest.bulk import add_rows
from facebits_indexer.ingest.listing import FolderListing, Listing
from facebits_indexer.ingest.manifests import ManifestListing
from facebits_indexer.ingest.photo_batches import PlannedPhotos, ReadBatch
from facebits_indexer.ingest.photos import Faces
from facebits_indexer.ingest.planning import Plan, Wishes
from facebits_indexer.ingest.tally import Tally
from facebits_indexer.ingest.updating import Updater
from facebits_indexer.ingest.walking import shortened
from facebits_indexer.ledger.entries import as_table
from facebits_indexer.places import with_embedder


@dataclass(frozen=True, slots=True)
class Indexed:
    """What `index` did. The first four count faces."""

    new: int
    replaced: int
    removed: int
    relabelled: int
    unchanged: int  # photos or rows that needed no work
    skipped: list[Remark]  # what could not be used
    notes: list[Remark]  # also each file that is no photo


class Target(Protocol):
    @property
    def gallery(self) -> Gallery | None:
        """None while it is still to be created."""

    def prepare(self, source: Source, batches: Iterable[Batch]) -> tuple[Gallery, Iterable[Batch]]:
        """The gallery, if it suits the source, and the batches again."""


def index(
    source: StrPath,
    gallery: Gallery,
    *,
    subjects: Literal["folders"] | None = None,
    faces: Faces | None = None,
    prune: bool = False,
    retry: bool = False,
    again: bool = False,
    models: StrPath | None = None,
    threads: int | None = None,
    ray: str | None = None,
    progress: Listener | None = None,
) -> Indexed:
    """Add what is new or changed in a folder of photos, a photo, a manifest or an array file.

    It commits as it goes, so a call that is stopped can be made again. The gallery may be on a
    server. The keywords are the options of `facebits index`.
    """
    path = inputs.as_path(source, "source")
    if isinstance(gallery, str | os.PathLike) or not hasattr(gallery, "ledger"):
        raise InputError(f"gallery must be an open gallery, not {type(gallery).__name__}.")
    if subjects not in (None, "folders") or faces not in (None, "main", "all"):
        raise InputError('subjects must be "folders" or None, and faces "main", "all" or None.')
    wishes = Wishes(subjects is not None, faces, bool(prune), bool(retry), bool(again))
    if isinstance(gallery, Gallery):
        handle = gallery._handle
        models, threads = models or handle.models, handle.threads if threads is None else threads
        ray = ray or ("auto" if handle.engine.on_ray else "none")
    ray = as_ray_address(ray)
    device = gallery._handle.engine.device if isinstance(gallery, Gallery) else None
    threads = limits.THREADS if threads is None else inputs.as_whole(threads, "threads", 1)
    if fault := misuse(path, wishes):
        raise InputError(fault)

    gallery = with_embedder(gallery)
    remarks: list[Remark] = []
    tally, target = Tally(listener=remarks.append), _Existing(gallery)
    with watching(progress):
        if is_array_file(path):
            index_rows(ArraySource(path, threads=threads), target, tally)
        else:
            plan = plan_photos(path, gallery, wishes, tally, verbose=True)
            index_photos(
                plan,
                target,
                lambda: face_model_of(gallery.embedder, models, device),
                threads,
                ray,
                tally,
            )
    skipped, notes = ([r for r in remarks if r.skipped == kind] for kind in (True, False))
    counts = tally.new, tally.replaced, tally.removed, tally.relabelled, tally.unchanged
    return Indexed(*counts, skipped, notes)


def misuse(path: Path, wishes: Wishes) -> str | None:
    """Why the options do not go with this kind of source."""
    if wishes == Wishes():
        return None
    if is_array_file(path):
        return (
            "--subjects, --faces, --prune, --retry and --again are for photos. A file of "
            "embeddings or codes brings its own subjects."
        )
    if is_manifest(path):
        return "A manifest brings its own subjects." if wishes.folder_subjects else None
    return "--prune is for a folder or a manifest." if wishes.prune and path.is_file() else None


def index_rows(source: ArraySource, target: Target, tally: Tally) -> None:
    def batches() -> Iterator[Batch]:
        done = 0
        for batch in source.batches():
            tally.remark(*batch.remarks)
            yield batch
            done += batch.items
            report("Reading rows", min(done, source.items), source.items)

    gallery, unread = target.prepare(source, batches())
    if source.has_origins and not source.holds_codes:
        add_photo_rows(gallery, unread, tally)
    else:
        add_rows(gallery, source, unread, tally)
    _note_long_ids(source.name, tally)


def plan_photos(
    path: Path, gallery: Gallery | None, wishes: Wishes, tally: Tally, verbose: bool
) -> Plan:
    """Unless `verbose`, only the first few files of each kind that is no photo are remarked on."""
    listing: Listing = (
        ManifestListing(path) if is_manifest(path) else FolderListing(path, wishes.folder_subjects)
    )
    ledger: Entries = as_table([]) if gallery is None else gallery.ledger.read()
    try:
        return Plan(listing, ledger, wishes)
    except InputError as error:
        raise type(error)(f"{error} Nothing was pruned." if wishes.prune else str(error)) from None
    finally:
        tally.remark(*listing.remarks)
        tally.remark(*(listing.left_out if verbose else shortened(listing.left_out, path)))


def index_photos(
    plan: Plan,
    target: Target,
    load_model: Callable[[], FaceModel],
    threads: int,
    ray: str | None,
    tally: Tally,
    check_model: bool = False,
) -> None:
    """The face model is loaded only if a photo has to be read, or if it is to be checked."""
    gallery, name = target.gallery, str(plan.listing.name)
    if gallery is not None:
        upkeep.record(gallery, plan.spare_touched(threads))
    tally.unchanged += plan.unchanged
    if plan.to_read or check_model or gallery is None:
        photos = PlannedPhotos(plan, load_model(), threads, ray)
        gallery, batches = target.prepare(photos, photos.batches())
        updater = Updater(gallery, plan, photos, tally)
        for batch in batches:
            assert isinstance(batch, ReadBatch)
            updater.store(batch.photos)
    upkeep.relabel(gallery, plan, tally)
    upkeep.prune(gallery, plan, tally)
    _note_long_ids(name, tally)
    if plan.failed:
        reason = (
            f"photos skipped before and not changed since: {plan.failed:,}. --retry lists them."
        )
        tally.remark(Remark(name, reason, skipped=False))


class _Existing(NamedTuple):
    gallery: Gallery

    def prepare(self, source: Source, batches: Iterable[Batch]) -> tuple[Gallery, Iterable[Batch]]:
        require_compatible(source, self.gallery)
        return self.gallery, batches


def _note_long_ids(name: str, tally: Tally) -> None:
    if tally.lengthened:
        reason = (
            "ids that got the source folder in front, because faces from elsewhere have the same "
            f"relative path: {tally.lengthened:,}."
        )
        tally.remark(Remark(name, reason, skipped=False))
