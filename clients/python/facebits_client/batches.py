"""A caller's faces, checked, and written into messages a run of rows at a time."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import numpy as np

from facebits_core.arrays import Bytes
from facebits_core.errors import InputError
from facebits_core.forms import Claims, Given
from facebits_core.inputs import Photo, as_embeddings, photo_name
from facebits_core.photo_files import checked_size, reading_photo
from facebits_proto import pb
from facebits_proto.arguments import write_batch, write_photo
from facebits_proto.arrays import row_sizes
from facebits_proto.parts import FIELD_BYTES, Part, Sizes, cut_into_calls, text_sizes

Query = TypeVar(
    "Query", pb.SearchRequest, pb.RangeSearchRequest, pb.IdentifyRequest, pb.VerifyRequest
)

_PHOTO_POSITION = re.compile(r"images\[(\d+)\]")


class Batch:
    def __init__(self, faces: Given) -> None:
        self._faces = faces
        self.rows = as_embeddings(faces.rows) if faces.form == "embeddings" else faces.rows
        self._first_row = 0  # of the call under way

    def sizes(self) -> Sizes:
        if self._faces.form == "stored":
            return text_sizes(self._faces.rows)
        if self._faces.form == "images":
            return 4 * FIELD_BYTES + np.array(list(map(_size, self.rows)), np.int64)
        return row_sizes(self.rows)

    def write(self, run: slice, message: pb.FaceBatch) -> None:
        """Fills a request's own field, since handing it a finished message would copy the faces."""
        rows = map(_content, self.rows[run]) if self._faces.form == "images" else self.rows[run]
        write_batch(self._faces._replace(rows=rows), message)

    def write_photo(self, message: pb.Photo) -> None:
        """For a batch of one photo."""
        _size(self.rows[0])  # refuses what must not be read
        write_photo(_content(self.rows[0]), message)

    def ask(
        self, gather: Callable[[Query], Part], query: Query, claims: Claims | None = None
    ) -> Iterator[Part]:
        """Probe with these faces, in as few calls as the message limit allows."""
        sizes = self.sizes() + (0 if claims is None else text_sizes(claims.names))
        for run in cut_into_calls(sizes, besides=query.ByteSize()):
            request = type(query)()  # a new one, as a message never frees what it has held
            request.CopyFrom(query)
            self.write(run, request.probes)
            if claims is not None:
                getattr(request, claims.kind).CopyFrom(pb.Names(names=claims.names[run]))
            self._first_row = run.start
            yield gather(request)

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
            name = photo_name(self.rows[row], row)
            raise type(error)(f"{name}{str(error)[place.end() :]}") from None


def _size(photo: Photo) -> int:
    if isinstance(photo, bytes | np.ndarray):
        return len(photo) if isinstance(photo, bytes) else photo.nbytes
    with _named(photo):
        return checked_size(photo)


def _content(photo: Photo) -> bytes | Bytes:
    if isinstance(photo, bytes | np.ndarray):
        return photo
    with _named(photo), reading_photo():
        return Path(photo).read_bytes()


@contextmanager
def _named(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from None
