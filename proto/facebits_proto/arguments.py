"""A gallery's arguments as messages, and back."""

import json
import os
from collections.abc import Iterable
from types import NoneType
from typing import Any

import numpy as np

from facebits_core.arrays import Bytes
from facebits_core.errors import InputError
from facebits_core.filters import Filter
from facebits_core.forms import Embedded, Given
from facebits_core.inputs import Demand
from facebits_core.keys import Key, KeyChange, KeyLabel, Protected, require_key
from facebits_core.results import Box, Origin
from facebits_core.shuffles import Shuffle
from facebits_proto import pb
from facebits_proto.arrays import pack, unpack

_FARTHEST = 2**63 - 1  # the schema's largest distance, and as good as any larger one


def write_batch(faces: Given, into: pb.FaceBatch) -> None:
    """A photo is a file's bytes or pixels here, and never a path."""
    match faces.form:
        case "images":
            _write_photos(faces.rows, into.images)
        case "stored":
            into.stored.CopyFrom(pb.Names(names=faces.rows))
        case "protected":
            pack(faces.rows, into.protected.codes)
            into.protected.fingerprint = faces.fingerprint or ""
        case _:
            pack(faces.rows, getattr(into, faces.form))
    if faces.model is not None:
        into.model = faces.model


def read_batch(message: pb.FaceBatch, *, may_be_stored: bool = False) -> Given:
    match message.WhichOneof("form"):
        case "embeddings":
            model = message.model if message.HasField("model") else None
            return Given(
                "embeddings", unpack(message.embeddings, np.float32, 2, "embeddings"), model
            )
        case "codes":
            return Given("codes", unpack(message.codes, np.uint8, 2, "codes"))
        case "protected":
            codes = unpack(message.protected.codes, np.uint8, 2, "codes")
            return Given("protected", codes, fingerprint=message.protected.fingerprint)
        case "images":
            return Given("images", [read_photo(photo) for photo in message.images.photos])
        case "stored" if may_be_stored:
            return Given("stored", message.stored.names[:])
    raise InputError("Give the faces as one of images, embeddings, codes and protected.")


def as_argument(faces: Given) -> dict[str, Any]:
    """As a gallery's methods take them."""
    if faces.fingerprint is not None:
        return {faces.form: Protected(faces.rows, faces.fingerprint)}
    return {faces.form: faces.rows if faces.model is None else Embedded(faces.rows, faces.model)}


def write_photo(photo: bytes | Bytes, into: pb.Photo) -> None:
    if isinstance(photo, bytes):
        into.file = photo
    else:
        pack(photo, into.pixels)


def read_photo(photo: pb.Photo) -> bytes | Bytes:
    return unpack(photo.pixels, np.uint8, 3, "pixels") if photo.HasField("pixels") else photo.file


def _write_photos(photos: Iterable[bytes | Bytes], into: pb.Photos) -> None:
    into.SetInParent()  # so that no photos are still a form
    for photo in photos:
        write_photo(photo, into.photos.add())


def write_radius(radius: int) -> int:
    return min(radius, _FARTHEST)


def write_demand(demand: Demand) -> pb.Demand:
    if demand.radius is not None:
        return pb.Demand(radius=write_radius(demand.radius))
    return (
        pb.Demand(rate=demand.fpir)
        if demand.threshold is None
        else pb.Demand(threshold=demand.threshold)
    )


def read_demand(message: pb.Demand, rate: str = "fpir") -> dict[str, Any]:
    """As the argument of a method whose rate has that name."""
    by = message.WhichOneof("by")
    return {} if by is None else {rate if by == "rate" else by: getattr(message, by)}


def write_key(key: Key | None) -> bytes:
    return b"" if key is None else require_key(key).secret


def read_key(secret: bytes) -> Key | None:
    return Key(secret) if secret else None


def write_label(label: KeyLabel) -> pb.KeyLabel:
    return pb.KeyLabel(fingerprint=label.fingerprint, salt=label.salt)


def read_label(message: pb.KeyLabel) -> KeyLabel:
    return KeyLabel(message.fingerprint, message.salt if message.HasField("salt") else None)


def read_labelled_key(secret: bytes, message: pb.KeyLabel) -> Key | None:
    if not message.ListFields():
        return read_key(secret)
    label = read_label(message)
    key = Key(secret, label.salt)
    if key.label != label:
        raise InputError(f"The label is of the key {label.fingerprint}, not of {key.fingerprint}.")
    return key


def write_rotation(key: Key | KeyChange | None, gallery: pb.GalleryRef) -> pb.RotateKeyRequest:
    if isinstance(key, KeyChange):
        order, mask = key.shuffle.order.tolist(), key.shuffle.mask.tobytes()
        change = pb.KeyChange(old_fingerprint=key.old_fingerprint, order=order, mask=mask)
        return pb.RotateKeyRequest(gallery=gallery, change=change, new_label=write_label(key.new))
    secret = write_key(key)
    label = None if key is None else write_label(key.label)
    return pb.RotateKeyRequest(gallery=gallery, new_key=secret, new_label=label)


def read_rotation(request: pb.RotateKeyRequest) -> Key | KeyChange | None:
    match request.WhichOneof("new"):
        case "new_key":
            return read_labelled_key(request.new_key, request.new_label)
        case "change":
            change = request.change
            shuffle = Shuffle(
                np.array(change.order, np.int64), np.frombuffer(change.mask, np.uint8)
            )
            return KeyChange(change.old_fingerprint, read_label(request.new_label), shuffle)
    raise InputError("Set new_key or change. To store plain codes, set new_key to no bytes.")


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
    try:
        source, path = os.fsencode(origin.source), os.fsencode(origin.path)
        return pb.Origin(source=source, path=path, box=write_box(origin.box))
    except ValueError:
        raise InputError(f"{origin!r} has a path or a box that no photo can have.") from None


def read_origin(message: pb.Origin) -> Origin | None:
    if not message.HasField("box"):
        return None
    return Origin(os.fsdecode(message.source), os.fsdecode(message.path), read_box(message.box))


def write_box(box: Box) -> pb.Box:
    return pb.Box(x=box.x, y=box.y, width=box.width, height=box.height)


def read_box(message: pb.Box) -> Box:
    return Box(message.x, message.y, message.width, message.height)
