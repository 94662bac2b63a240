"""Gathering the stream of one add, so that it can be stored whole or not at all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from facebits_core import limits
from facebits_core.arrays import Bytes
from facebits_core.errors import InputError, LimitError
from facebits_core.forms import Given
from facebits_core.inputs import require_count
from facebits_core.results import Origin
from facebits_proto import pb
from facebits_proto.arguments import as_argument, read_batch, read_metadata, read_origin
from facebits_proto.statuses import UncommittedError

Value = TypeVar("Value")

_NOT_FACES = "gallery", "commit", "request_id", "only_new"
_NO_FACES = Given("codes", None)


def gather(requests: Iterable[pb.AddFacesRequest]) -> dict[str, Any]:
    """The arguments of `add` or `enrol`."""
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
        if any(field.name not in _NOT_FACES for field, _ in request.ListFields()):
            gathered.extend(request)
        committed = request.commit
    if not committed:
        raise UncommittedError("Nothing was added: set commit on the stream's last message.")
    return gathered.arguments()


@dataclass
class _Gathered:
    kind: Given = _NO_FACES  # all but the rows
    width: int = 0  # of a row of embeddings or codes
    rows: bytearray = field(default_factory=bytearray)  # grows in place, unlike an array
    photos: list[bytes | Bytes] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    # These three stay empty until a message has some.
    subjects: list[str | None] = field(default_factory=list)
    metadata: list[dict[str, Any] | None] = field(default_factory=list)
    origins: list[Origin | None] = field(default_factory=list)

    def extend(self, request: pb.AddFacesRequest) -> None:
        faces, ids = read_batch(request.faces), request.ids[:]
        require_count(faces.rows, "faces", len(ids))
        kind, width = (
            faces._replace(rows=None),
            0 if faces.form == "images" else faces.rows.shape[1],
        )
        if self.ids and (kind, width) != (self.kind, self.width):
            raise InputError(
                "All messages of an add must give faces of one form and width, and of one model or "
                "key."
            )
        self.kind, self.width = kind, width
        if faces.form == "images":
            self.photos += faces.rows
        else:
            self.rows += faces.rows.data

        subjects = [subject or None for subject in request.subjects[:]]
        self._append(self.subjects, subjects, "subjects", len(ids))
        self._append(self.metadata, read_metadata(request.metadata_json[:]), "metadata", len(ids))
        self._append(self.origins, list(map(read_origin, request.origins)), "origins", len(ids))
        self.ids += ids

    def arguments(self) -> dict[str, Any]:
        element = "<f4" if self.kind.form == "embeddings" else "u1"
        table = np.frombuffer(self.rows, element).reshape(len(self.ids), self.width)
        faces = self.kind._replace(rows=self.photos if self.kind.form == "images" else table)
        columns: dict[str, list[Any]] = {
            "subjects": self.subjects,
            "metadata": self.metadata,
            "origins": self.origins,
        }
        given = {name: self._padded(column) for name, column in columns.items() if column}
        return {"ids": self.ids, **as_argument(faces), **given}

    def _append(
        self, column: list[Value | None], values: Sequence[Value | None], what: str, ids: int
    ) -> None:
        if values:
            require_count(values, what, ids)
            self._padded(column).extend(values)

    def _padded(self, column: list[Value | None]) -> list[Value | None]:
        column += [None] * (len(self.ids) - len(column))
        return column
