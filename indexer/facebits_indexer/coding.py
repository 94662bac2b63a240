"""From the faces that a user gives to codes as one gallery stores them."""

from typing import NamedTuple

import numpy as np

from facebits_core import hosting
from facebits_core.arrays import Codes, Embeddings, Rows
from facebits_core.errors import InputError
from facebits_core.forms import Given
from facebits_core.inputs import as_embeddings
from facebits_embedder.compiled import run_jobs
from facebits_indexer.generation import Generation
from facebits_indexer.handle import Handle
from facebits_indexer.identification import Floats
from facebits_indexer.keyring import Keyring, check_fingerprint
from facebits_indexer.scales import Rescored
from facebits_indexer.snapshot import Snapshot

_FACES_A_JOB = 4096


class Encoded(NamedTuple):
    """Faces after all the slow steps, none of which needs the key or the gallery's lock."""

    codes: Codes
    embeddings: Embeddings | None = None  # unless they came as codes
    fingerprint: str | None = None  # if the codes came protected


class Probes(NamedTuple):
    codes: Codes  # protected as the stored ones are
    floats: Floats | None = None  # if they are to be re-scored
    rows: Rows | None = None  # if they are stored faces


def encode(generation: Generation, faces: Given, handle: Handle) -> Encoded:
    threads = handle.threads
    if faces.form == "images":
        return _from_embeddings(generation, embed(generation, faces, handle), threads)
    if faces.form == "embeddings":
        return _from_embeddings(generation, _checked_embeddings(generation, faces), threads)
    return Encoded(_checked_codes(generation, faces.rows), fingerprint=faces.fingerprint)


def _from_embeddings(generation: Generation, embeddings: Embeddings, threads: int) -> Encoded:
    embedder = generation.embedder
    if len(embeddings) <= _FACES_A_JOB:
        return Encoded(embedder.encode(embeddings), embeddings)
    table = as_embeddings(embeddings)  # as a whole, so that an error names the right row
    jobs = np.split(table, range(_FACES_A_JOB, len(table), _FACES_A_JOB))
    return Encoded(np.concatenate(run_jobs(embedder.binariser.encode, jobs, threads)), embeddings)


def as_probes(generation: Generation, keyring: Keyring, faces: Encoded, rescore: bool) -> Probes:
    if faces.fingerprint is not None:
        check_fingerprint(generation, faces.fingerprint)
        return Probes(faces.codes)
    codes = keyring.protect(generation, faces.codes)
    if faces.embeddings is None or not rescore:
        return Probes(codes)
    binariser, strangers = generation.embedder.binariser, generation.embedder.calibration.rescored
    scale = Rescored(
        strangers, lambda stored: binariser.reconstruct(keyring.unprotect(generation, stored))
    )
    return Probes(codes, Floats(binariser.project(faces.embeddings), scale))


def stored_probes(snapshot: Snapshot, ids: list[str]) -> Probes:
    rows = snapshot.rows_of(ids)
    return Probes(snapshot.codes_at(rows), rows=rows)


def _checked_codes(generation: Generation, codes: Codes) -> Codes:
    bits = generation.store.settings.bits
    if not len(codes):
        return np.empty((0, bits // 8), np.uint8)
    if 8 * codes.shape[1] != bits:
        raise InputError(
            f"The codes have {codes.shape[1]} bytes ({8 * codes.shape[1]} bits), but gallery "
            f'"{generation.name}" holds codes of {bits // 8} bytes ({bits} bits).'
        )
    return codes


def _checked_embeddings(generation: Generation, faces: Given) -> Embeddings:
    embedder, table = generation.embedder, np.asarray(faces.rows)
    if faces.model is None and not generation.store.settings.takes_embeddings:
        raise InputError(
            f'Gallery "{generation.name}" was created without naming an embedder, so it takes '
            "photos and codes: nothing tells which face model made an embedding. If these are "
            'SFace\'s, pass embeddings=Embedded(embeddings, "sface"), or create the gallery with '
            "Embedder.default(). For another model's, create it with Embedder.fit(embeddings)."
        )
    if faces.model not in (None, embedder.model):
        raise InputError(
            f'The embeddings come from {faces.model}, but gallery "{generation.name}" was made for '
            f"{embedder.model or 'an unnamed model'}. Index them into a new gallery."
        )
    if not len(table):
        return np.empty((0, embedder.dimensions), np.float32)
    if table.shape[1] != embedder.dimensions:
        model = f" ({embedder.model})" if embedder.model else ""
        raise InputError(
            f'The embeddings have {table.shape[1]} columns, but gallery "{generation.name}" was '
            f"made for {embedder.dimensions}{model}. Index them into a new gallery."
        )
    return table


def embed(generation: Generation, photos: Given, handle: Handle) -> Embeddings:
    from facebits_embedder.face_models import embed_main_faces, face_model_of

    if not photos.rows:
        return np.empty((0, generation.embedder.dimensions), np.float32)
    with hosting.turn("photos", len(photos.rows)):
        model = face_model_of(generation.embedder, handle.models, handle.engine.device)
        return embed_main_faces(model, photos.rows, handle.threads)
