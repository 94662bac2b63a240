"""From the faces that a user gives to codes as one gallery stores them."""

from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from facebits_core import inputs
from facebits_core.arrays import Codes, Embeddings
from facebits_core.errors import InputError, WrongKeyError
from facebits_core.keys import Key
from facebits_indexer.generation import Generation
from facebits_indexer.identification import Floats
from facebits_indexer.scales import Rescored


class Plain(NamedTuple):
    """Faces before the key."""

    codes: Codes
    embeddings: Embeddings | None  # unless they came as codes


def plain_faces(
    generation: Generation,
    images: inputs.Photos | None,
    embeddings: ArrayLike | None,
    codes: ArrayLike | None,
    models: Path | None,
    threads: int,
) -> Plain:
    inputs.require_one_form(images, embeddings, codes)
    if codes is not None:
        return Plain(_from_codes(generation, inputs.as_codes(codes)), None)
    if images is not None:
        table = _from_photos(generation, inputs.as_photos(images), models, threads)
    else:
        table = _from_embeddings(generation, cast(ArrayLike, embeddings))
    return Plain(generation.embedder.encode(table), table)


def floats_of(generation: Generation, key: Key | None, faces: Plain) -> Floats | None:
    if faces.embeddings is None:
        return None
    binariser, strangers = generation.embedder.binariser, generation.embedder.calibration.rescored
    scale = Rescored(
        strangers, lambda stored: binariser.reconstruct(unprotect(generation, key, stored))
    )
    return Floats(binariser.project(faces.embeddings), scale)


def fingerprint(key: Key | None) -> str | None:
    return None if key is None else key.fingerprint


def check_key(generation: Generation, key: Key | None, needed: bool = True) -> None:
    own = generation.store.settings.key_fingerprint
    if key is None:
        if needed and own is not None:
            raise WrongKeyError(f"{_name(generation)} needs its key for this ({own}).")
    elif key.fingerprint != own:
        has = "has no key" if own is None else f"has the key {own}"
        raise WrongKeyError(f"{_name(generation)} {has}, but the key {key.fingerprint} was given.")


def protect(generation: Generation, key: Key | None, codes: Codes) -> Codes:
    check_key(generation, key)
    return codes if key is None else key.protect(codes)


def unprotect(generation: Generation, key: Key | None, codes: Codes) -> Codes:
    check_key(generation, key)
    return codes if key is None else key.unprotect(codes)


def _from_codes(generation: Generation, codes: Codes) -> Codes:
    bits = generation.store.settings.bits
    if not len(codes):
        return np.empty((0, bits // 8), np.uint8)
    if 8 * codes.shape[1] != bits:
        raise InputError(
            f"The codes have {codes.shape[1]} bytes ({8 * codes.shape[1]} bits), but "
            f"{_name(generation, 'gallery')} holds codes of {bits // 8} bytes ({bits} bits)."
        )
    return codes


def _from_embeddings(generation: Generation, embeddings: ArrayLike) -> Embeddings:
    embedder = generation.embedder
    if not generation.store.settings.takes_embeddings:
        raise InputError(
            f"{_name(generation)} was created without naming an embedder, so it takes photos and "
            "codes: nothing tells which face model made an embedding. If these are SFace's, pass "
            "codes=gallery.embedder.encode(embeddings), or create the gallery with "
            "Embedder.default(). For another model's, create it with Embedder.fit(embeddings)."
        )
    table = inputs.as_float_table(embeddings)
    if not len(table):
        return np.empty((0, embedder.dimensions), np.float32)
    if table.shape[1] != embedder.dimensions:
        model = f" ({embedder.model})" if embedder.model else ""
        raise InputError(
            f"The embeddings have {table.shape[1]} columns, but {_name(generation, 'gallery')} "
            f"was made for {embedder.dimensions}{model}. Index them into a new gallery."
        )
    return table


def _from_photos(
    generation: Generation, photos: list[inputs.Photo], models: Path | None, threads: int
) -> Embeddings:
    from facebits_embedder.face_models import embed_main_faces, face_model_of  # loads OpenCV

    embedder = generation.embedder
    if embedder.model is None:
        raise InputError(
            f"{_name(generation)} has an embedder for no known face model, so it takes no photos. "
            "Give embeddings from the model that it was fitted on."
        )
    if not photos:
        return np.empty((0, embedder.dimensions), np.float32)
    model = face_model_of(embedder, models)
    return embed_main_faces(model, photos, threads)


def _name(generation: Generation, noun: str = "Gallery") -> str:
    return f'{noun} "{generation.store.folder.parent.name}"'
