"""The steps behind those methods of `Gallery` that take several. Arguments come checked."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from facebits_core import inputs
from facebits_core.errors import InputError, StateError
from facebits_core.filters import Filter
from facebits_core.forms import Given
from facebits_core.keys import Key, KeyChange, KeyLabel
from facebits_core.progress import unstoppable
from facebits_core.results import Added, GalleryInfo, GroupPhoto, Identification, IndexInfo
from facebits_embedder.embedder import Embedder
from facebits_indexer import coding, enrolment, identification, indexes, rewriting, writing
from facebits_indexer.census import census_of
from facebits_indexer.handle import Handle
from facebits_indexer.pairs import scale_of
from facebits_indexer.searching import Searcher
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import Settings, Store
from facebits_indexer.store.folder import FORMAT_VERSION, Folder

_WORTH_A_THREAD = 1 << 13  # codes to protect


def create(path: Path, named: Embedder | None, bits: int | None, key: KeyLabel | None) -> None:
    embedder = named or (Embedder.default() if bits is None else Embedder.default(bits))
    if bits not in (None, embedder.bits):
        raise InputError(f"The embedder makes {embedder.bits:,} bits. Leave out bits=.")
    settings, folder = Settings(embedder.bits, named is not None).under(key), Folder(path)
    with folder.claimed(), folder.next_generation() as generation:
        Store(generation, (settings, embedder.to_bytes())).close()


def add(handle: Handle, labels: writing.Labels, faces: Given, replace: bool) -> Added:
    encoded = _encode_labelled(handle, labels, faces)
    with handle.writing() as snapshot:
        protecting = snapshot.generation, handle.keyring, encoded(snapshot), False
        if len(labels.ids) < _WORTH_A_THREAD or handle.threads == 1:
            codes = coding.as_probes(*protecting).codes
            return writing.add(snapshot, labels, lambda: codes, replace)
        with ThreadPoolExecutor(1) as beside:
            protected = beside.submit(coding.as_probes, *protecting)
            return writing.add(snapshot, labels, lambda: protected.result().codes, replace)


def enrol(handle: Handle, labels: writing.Labels, faces: Given, demand: inputs.Demand) -> Added:
    encoded = _encode_labelled(handle, labels, faces)

    def newcomers_of(snapshot: Snapshot) -> coding.Probes:
        generation = snapshot.generation
        return coding.as_probes(generation, handle.keyring, encoded(snapshot), demand.rescores)

    # Under the lock, a new census would hold up other writers, and its survey could not be kept.
    snapshot = handle.snapshot()
    census_of(snapshot, scale_of(snapshot, newcomers_of(snapshot)), handle.threads)
    with handle.writing() as snapshot:
        newcomers = newcomers_of(snapshot)
        enrolment.refuse_duplicates(snapshot, labels, newcomers, demand, handle.threads)
        return writing.add(snapshot, labels, lambda: newcomers.codes)


def embedded(handle: Handle, photos: Given) -> Given:
    """Photos as the embeddings that the gallery would make of them."""
    generation = handle.generation()
    checked = photos._replace(rows=inputs.as_photos(photos.rows))
    embeddings = coding.embed(generation, checked, handle)
    return Given("embeddings", embeddings, generation.embedder.model)


def probes(handle: Handle, faces: Given, rescore: bool) -> tuple[Snapshot, coding.Probes]:
    snapshot = handle.snapshot()
    if faces.form == "stored":
        return snapshot, coding.stored_probes(snapshot, faces.rows)
    encoded = coding.encode(snapshot.generation, faces, handle)
    return snapshot, coding.as_probes(snapshot.generation, handle.keyring, encoded, rescore)


def identify(
    handle: Handle, faces: Given, demand: inputs.Demand, k: int, method: str, among: Filter | None
) -> Identification:
    snapshot, (codes, floats, rows) = probes(handle, faces, demand.rescores)
    searcher = Searcher(snapshot, among, handle.threads)
    return identification.identify(searcher, codes, floats, demand, k, method, rows)


def identify_group(
    handle: Handle,
    photo: inputs.Photo,
    demand: inputs.Demand,
    k: int,
    method: str,
    among: Filter | None,
    annotate: bool,
) -> GroupPhoto:
    from facebits_indexer import group_photos  # loads OpenCV

    embedder = handle.generation().embedder
    found = group_photos.find_faces(embedder, photo, handle.models, handle.engine.device)
    faces = Given("embeddings", found.embeddings, embedder.model)
    result = identify(handle, faces, demand, k, method, among)
    return group_photos.describe(photo, found, result, annotate)


def build_index(handle: Handle, kind: str, recall: float) -> IndexInfo:
    while not (entry := indexes.build(handle.snapshot(), kind, recall, handle.threads)):
        pass  # a purge or a rotation got in between
    return entry.info(kind)


def purge(handle: Handle) -> None:
    with handle.writing() as snapshot:
        rewriting.purge(handle.folder, snapshot)
    indexes.renew(handle.snapshot(), handle.threads)


def rotate_key(handle: Handle, new: Key | KeyChange | None) -> None:
    with handle.writing() as snapshot:
        shuffle, label = handle.keyring.rotation(snapshot.generation, new)
        with handle.keyring.changing(snapshot.generation, new if isinstance(new, Key) else None):
            rewriting.rotate(handle.folder, snapshot, shuffle, label)
    with unstoppable():  # or the caller would believe that the old key still held
        indexes.renew(handle.snapshot(), handle.threads)


def describe(handle: Handle) -> GalleryInfo:
    snapshot = handle.snapshot()
    embedder, settings = snapshot.generation.embedder, snapshot.store.settings
    return GalleryInfo(
        faces=snapshot.faces,
        subjects=snapshot.count_subjects(),
        removed=snapshot.moment.counts.removed,
        bits=settings.bits,
        dimensions=embedder.dimensions,
        model=embedder.model,
        takes_embeddings=settings.takes_embeddings,
        key_fingerprint=settings.key_fingerprint,
        key_salt=settings.key_salt,
        format_version=FORMAT_VERSION,
        disk_bytes=handle.folder.disk_bytes(),
        indexes=tuple(entry.info(kind) for kind, entry in indexes.entries(snapshot).items()),
    )


def _encode_labelled(
    handle: Handle, labels: writing.Labels, faces: Given
) -> Callable[[Snapshot], coding.Encoded]:
    """Encode now, outside the lock. A snapshot gets that, unless it was re-embedded since."""
    inputs.require_count(faces.rows, "faces", len(labels.ids))
    first = handle.generation()
    encoded = coding.encode(first, faces, handle)

    def for_snapshot(snapshot: Snapshot) -> coding.Encoded:
        now = snapshot.generation
        if now is first or now.store.embedder_bytes() == first.store.embedder_bytes():
            return encoded
        if encoded.embeddings is None:
            raise StateError(
                f'Gallery "{now.name}" got another embedder during this call, so nothing was '
                "added. Make the codes with the new one."
            )
        return coding.encode(now, faces, handle)

    return for_snapshot
