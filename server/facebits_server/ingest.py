"""Gathering the stream of one add, so that it can be stored whole or not at all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from facebits_core import limits
from facebits_core.arrays import Bytes
from facebits_core.errors import InputError, LimitError
from facebits_core.inputs import require_count
from facebits_core.results import Added, Origin
from facebits_indexer.gallery import Gallery
from facebits_proto import gallery_pb2 as pb
from facebits_proto.arguments import read_batch, read_metadata, read_origin
from facebits_proto.statuses import UncommittedError

Value = TypeVar("Value")


def add_stream(gallery: Gallery, requests: Iterable[pb.AddFacesRequest]) -> Added:
    gathered = _Gathered()
    size, committed = 0, False
    for request in requests:
        if committed:
            raise InputError("Only the last message of an add may set commit.")
        size += request.ByteSize()
        if size > limits.MAX_ADD_BYTES:
            raise LimitError(
                f"One add may send {limits.MAX_ADD_BYTES:,} bytes (FACEBITS_MAX_ADD_BYTES on the "
                "server). Add the faces in several calls."
            )
        if any(field.name not in ("gallery", "commit") for field, _ in request.ListFields()):
            gathered.extend(request)
        committed = request.commit
    if not committed:
        raise UncommittedError("Nothing was added: set commit on the stream's last message.")
    return gathered.add_to(gallery)


@dataclass
class _Gathered:
    form: str = "codes"
    width: int = 0  # of a row of embeddings or codes
    rows: bytearray = field(default_factory=bytearray)  # grows in place, unlike an array
    photos: list[bytes | Bytes] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    # These three stay empty until a message has some.
    subjects: list[str | None] = field(default_factory=list)
    metadata: list[dict[str, Any] | None] = field(default_factory=list)
    origins: list[Origin | None] = field(default_factory=list)

    def extend(self, request: pb.AddFacesRequest) -> None:
        batch, form = read_batch(request.faces), str(request.faces.WhichOneof("form"))
        faces, ids = getattr(batch, form), request.ids[:]
        require_count(faces, "faces", len(ids))
        width = 0 if form == "images" else faces.shape[1]
        if self.ids and (form, width) != (self.form, self.width):
            raise InputError("All messages of an add must give faces of one form and width.")
        self.form, self.width = form, width
        if form == "images":
            self.photos += faces
        else:
            self.rows += faces.data

        subjects = [subject or None for subject in request.subjects[:]]
        self._append(self.subjects, subjects, "subjects", len(ids))
        self._append(self.metadata, read_metadata(request.metadata_json[:]), "metadata", len(ids))
        self._append(self.origins, list(map(read_origin, request.origins)), "origins", len(ids))
        self.ids += ids

    def add_to(self, gallery: Gallery) -> Added:
        return gallery.add(
            self.ids,
            images=self.photos if self.form == "images" else None,
            embeddings=self._table("<f4") if self.form == "embeddings" else None,
            codes=self._table("u1") if self.form == "codes" else None,
            subjects=self._padded(self.subjects) if self.subjects else None,
            metadata=self._padded(self.metadata) if self.metadata else None,
            origins=self._padded(self.origins) if self.origins else None,
        )

    def _table(self, element: str) -> NDArray[Any]:
        return np.frombuffer(self.rows, element).reshape(len(self.ids), self.width)

    def _append(
        self, column: list[Value | None], values: Sequence[Value | None], what: str, ids: int
    ) -> None:
        if values:
            require_count(values, what, ids)
            self._padded(column).extend(values)

    def _padded(self, column: list[Value | None]) -> list[Value | None]:
        column += [None] * (len(self.ids) - len(column))
        return column
