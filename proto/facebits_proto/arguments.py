"""A gallery's arguments as messages, and back."""

import json
import os
from collections.abc import Iterable, Sequence
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from facebits_core.arrays import Bytes, Codes, Embeddings
from facebits_core.errors import InputError
from facebits_core.filters import Filter
from facebits_core.keys import Key
from facebits_core.results import Box, Origin
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arrays import pack, unpack


class FaceBatch(NamedTuple):
    """Faces in exactly one form. A photo is a file's bytes or pixels, and never a path."""

    images: Sequence[bytes | Bytes] | None = None
    embeddings: Embeddings | None = None
    codes: Codes | None = None


def write_photos(photos: Iterable[bytes | Bytes], into: pb.Photos) -> None:
    into.SetInParent()  # so that no photos are still a form
    for photo in photos:
        if isinstance(photo, bytes):
            into.photos.add().file = photo
        else:
            pack(photo, into.photos.add().pixels)


def read_batch(message: pb.FaceBatch) -> FaceBatch:
    match message.WhichOneof("form"):
        case "embeddings":
            return FaceBatch(embeddings=unpack(message.embeddings, np.float32, 2, "embeddings"))
        case "codes":
            return FaceBatch(codes=unpack(message.codes, np.uint8, 2, "codes"))
        case "images":
            return FaceBatch(images=[_read_photo(photo) for photo in message.images.photos])
    raise InputError("Give the faces as one of images, embeddings and codes.")


def _read_photo(photo: pb.Photo) -> bytes | Bytes:
    return unpack(photo.pixels, np.uint8, 3, "pixels") if photo.HasField("pixels") else photo.file


def write_key(key: Key | None) -> bytes:
    if key is not None and not isinstance(key, Key):
        raise InputError(f"key must be a Key, not {type(key).__name__}. See Key.load.")
    return b"" if key is None else key.secret


def read_key(secret: bytes) -> Key | None:
    return Key(secret) if secret else None


def write_filter(among: Filter | None) -> pb.Filter | None:
    if among is None:
        return None
    if not isinstance(among, Filter):
        raise InputError(f"among must be a Filter, not {type(among).__name__}.")
    return pb.Filter(
        subjects=None if among.subjects is None else pb.Names(names=among.subjects),
        ids=None if among.ids is None else pb.Names(names=among.ids),
        metadata_json=among.metadata_json,
    )


def read_filter(message: pb.Filter) -> Filter | None:
    given = message.HasField
    if not message.ListFields():
        return None
    return Filter(
        subjects=message.subjects.names[:] if given("subjects") else None,
        ids=message.ids.names[:] if given("ids") else None,
        metadata=read_metadata([message.metadata_json])[0],
    )


def read_metadata(texts: list[str]) -> list[dict[str, Any] | None]:
    """Parsed as one JSON array, which is several times faster than each text alone."""
    try:
        parsed = json.loads(f"[{','.join([text or 'null' for text in texts])}]")
        if len(parsed) == len(texts) and set(map(type, parsed)) <= {dict, NoneType}:
            return list(parsed)
    except (ValueError, RecursionError):
        pass
    raise InputError('metadata_json must be a JSON object, such as {"site": "Oslo"}.')


def write_origin(origin: Origin | None) -> pb.Origin:
    if origin is None:
        return pb.Origin()
    x, y, width, height = origin.box
    try:
        box = pb.Box(x=x, y=y, width=width, height=height)
        return pb.Origin(source=os.fsencode(origin.source), path=os.fsencode(origin.path), box=box)
    except ValueError:
        raise InputError(f"{origin!r} has a path or a box that no photo can have.") from None


def read_origin(message: pb.Origin) -> Origin | None:
    if not message.HasField("box"):
        return None
    box = Box(message.box.x, message.box.y, message.box.width, message.box.height)
    return Origin(os.fsdecode(message.source), os.fsdecode(message.path), box)
