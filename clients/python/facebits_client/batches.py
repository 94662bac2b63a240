"""A caller's faces, checked, and written into messages a run of rows at a time."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from facebits_core.arrays import Bytes, Codes, Embeddings
from facebits_core.errors import InputError
from facebits_core.inputs import (
    Photo,
    Photos,
    as_codes,
    as_embeddings,
    as_photos,
    require_one_form,
)
from facebits_core.photo_files import checked_size, reading_photo
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import write_photos
from facebits_proto.arrays import pack
from facebits_proto.parts import FIELD_BYTES, Part, Sizes, cut_into_calls

Query = TypeVar("Query", pb.SearchRequest, pb.RangeSearchRequest, pb.IdentifyRequest)

_PHOTO_POSITION = re.compile(r"images\[(\d+)\]")


class Batch:
    def __init__(
        self, images: Photos | None, embeddings: ArrayLike | None, codes: ArrayLike | None
    ) -> None:
        require_one_form(images, embeddings, codes)
        self._first_row = 0  # of the call under way
        self.rows: list[Photo] | Embeddings | Codes
        if images is not None:
            self._form, self.rows = "images", as_photos(images)
        elif embeddings is not None:
            self._form, self.rows = "embeddings", as_embeddings(embeddings)
        elif codes is not None:
            self._form, self.rows = "codes", as_codes(codes)

    def sizes(self) -> Sizes:
        if isinstance(self.rows, np.ndarray):
            return np.full(len(self.rows), self.rows[:1].nbytes)
        return 4 * FIELD_BYTES + np.array(list(map(_size, self.rows)), np.int64)

    def write(self, run: slice, message: pb.FaceBatch) -> None:
        """Fills a request's own field, since handing it a finished message would copy the faces."""
        if isinstance(self.rows, np.ndarray):
            pack(self.rows[run], getattr(message, self._form))
        else:
            write_photos(map(_content, self.rows[run]), message.images)

    def ask(self, method: Callable[[Query], Iterator[Part]], query: Query) -> Iterator[Part]:
        """Probe with these faces, in as few calls as the message limit allows."""
        for run in cut_into_calls(self.sizes(), besides=query.ByteSize()):
            request = type(query)()  # a new one, as a message never frees what it has held
            request.CopyFrom(query)
            self.write(run, request.probes)
            self._first_row = run.start
            yield from method(request)

    @contextmanager
    def naming_photos(self) -> Iterator[None]:
        """The server knows a photo only by its place in a call; the caller knows its path."""
        try:
            yield
        except InputError as error:
            place = _PHOTO_POSITION.match(str(error))
            if place is None:
                raise
            row = self._first_row + int(place[1])
            photo = self.rows[row]
            name = photo if isinstance(photo, str | os.PathLike) else f"images[{row}]"
            raise type(error)(f"{name}{str(error)[place.end() :]}") from None


def _size(photo: Photo) -> int:
    if isinstance(photo, bytes | np.ndarray):
        return len(photo) if isinstance(photo, bytes) else photo.nbytes
    with _naming(photo):
        return checked_size(photo)


def _content(photo: Photo) -> bytes | Bytes:
    if isinstance(photo, bytes | np.ndarray):
        return photo
    with _naming(photo), reading_photo():
        return Path(photo).read_bytes()


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
