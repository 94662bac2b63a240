"""Gathering the stream of one add, so that it can be stored whole or not at all."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from facebits_core.arrays import Bytes
from facebits_core.errors import InputError
from facebits_core.forms import Given
from facebits_core.inputs import as_metadata, as_names, require_count
from facebits_core.results import Origin
from facebits_indexer import texts
from facebits_indexer.growing import Growing
from facebits_indexer.ids import Packed
from facebits_indexer.writing import CheckedMetadata
from facebits_proto import pb
from facebits_proto.arguments import as_argument, read_batch, read_metadata, read_origin
from facebits_proto.statuses import UncommittedError

Value = TypeVar("Value")

_NOT_FACES = "gallery", "commit", "request_id", "only_new"
_NO_FACES = Given("codes", None)


def gather(requests: Iterable[pb.AddFacesRequest]) -> dict[str, Any]:
    """The arguments of `add` or `enrol`."""
    gathered = _Gathered()
    committed = False
    for request in requests:
        if committed:
            raise InputError("Only the last message of an add may set commit.")
        if any(field.name not in _NOT_FACES for field, _ in request.ListFields()):
            gathered.extend(request)
        committed = request.commit
    if not committed:
        raise UncommittedError("Nothing was added: set commit on the stream's last message.")
    return gathered.arguments()


class _Gathered:
    """What can be checked and packed is, message by message, while the client makes the next."""

    def __init__(self) -> None:
        self.kind = _NO_FACES  # all but the rows
        self.faces = self.width = 0  # the second, of a row of embeddings or codes
        self.rows, self.ids = Growing(np.uint8), Growing(np.uint8)
        self.photos: list[bytes | Bytes] = []
        # These three stay empty until a message has some.
        self.subjects: list[str | None] = []
        self.origins: list[Origin | None] = []
        self.metadata, self.with_metadata = Growing(np.uint8), 0

    def extend(self, request: pb.AddFacesRequest) -> None:
        faces, ids = read_batch(request.faces), request.ids[:]
        require_count(faces.rows, "faces", len(ids))
        kind, width = (
            faces._replace(rows=None),
            0 if faces.form == "images" else faces.rows.shape[1],
        )
        if self.faces and (kind, width) != (self.kind, self.width):
            raise InputError(
                "All messages of an add must give faces of one form and width, and of one model or "
                "key."
            )
        self.kind, self.width = kind, width
        if faces.form == "images":
            self.photos += faces.rows
        else:
            self.rows.extend(faces.rows.reshape(-1).view(np.uint8))

        if packed := Packed.of(ids):
            self.ids.extend(packed.packed)
        else:  # there are none, or this names the bad one by its place in the whole add
            as_names(["-"] * self.faces * bool(ids) + ids, "ids")
        subjects = [subject or None for subject in request.subjects[:]]
        self._append(self.subjects, subjects, "subjects", len(ids))
        self._append(self.origins, list(map(read_origin, request.origins)), "origins", len(ids))
        if request.metadata_json:
            self._append_metadata(read_metadata(request.metadata_json[:]), len(ids))
        self.faces += len(ids)

    def arguments(self) -> dict[str, Any]:
        element = "<f4" if self.kind.form == "embeddings" else "u1"
        table = self.rows.values.view(element).reshape(self.faces, self.width)
        faces = self.kind._replace(rows=self.photos if self.kind.form == "images" else table)
        columns: dict[str, list[Any]] = {"subjects": self.subjects, "origins": self.origins}
        given: dict[str, Any] = {name: self._padded(of) for name, of in columns.items() if of}
        if self.with_metadata:
            self._append_metadata([], 0)
            given["metadata"] = CheckedMetadata(self.metadata.values)
        return {"ids": Packed(self.ids.values, self.faces), **as_argument(faces), **given}

    def _append(
        self, column: list[Value | None], values: Sequence[Value | None], what: str, ids: int
    ) -> None:
        if values:
            require_count(values, what, ids)
            self._padded(column).extend(values)

    def _padded(self, column: list[Value | None]) -> list[Value | None]:
        column += [None] * (self.faces - len(column))
        return column

    def _append_metadata(self, metadata: list[dict[str, Any] | None], ids: int) -> None:
        require_count(metadata, "metadata", ids)
        try:
            checked = as_metadata(metadata, ids)
        except InputError:  # again, for its place in the whole add
            as_metadata([None] * self.faces + metadata, self.faces + ids)
            raise
        self.metadata.extend(texts.pack([""] * (self.faces - self.with_metadata) + checked))
        self.with_metadata = self.faces + ids
