"""Gathering the stream of one add, so that it can be stored whole or not at all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from facebits_core import limits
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
    form: str | None = None
    blocks: list[Any] = field(default_factory=list)  # each message's faces, in that form
    ids: list[str] = field(default_factory=list)
    # These three stay empty until a message has some.
    subjects: list[str | None] = field(default_factory=list)
    metadata: list[dict[str, Any] | None] = field(default_factory=list)
    origins: list[Origin | None] = field(default_factory=list)

    def extend(self, request: pb.AddFacesRequest) -> None:
        batch, form = read_batch(request.faces), str(request.faces.WhichOneof("form"))
        block, ids = getattr(batch, form), request.ids[:]
        require_count(block, "faces", len(ids))
        if self.blocks and (form, _width(block)) != (self.form, _width(self.blocks[0])):
            raise InputError("All messages of an add must give faces of one form and width.")
        self.form = form
        self.blocks.append(block)

        subjects = [subject or None for subject in request.subjects[:]]
        metadata = [read_metadata(text) if text else None for text in request.metadata_json[:]]
        origins = list(map(read_origin, request.origins))
        self._append(self.subjects, subjects, "subjects", len(ids))
        self._append(self.metadata, metadata, "metadata", len(ids))
        self._append(self.origins, origins, "origins", len(ids))
        self.ids += ids

    def add_to(self, gallery: Gallery) -> Added:
        if self.form in (None, "images"):
            faces: Any = [photo for block in self.blocks for photo in block]
        else:
            faces = np.concatenate(self.blocks)
        self.blocks.clear()
        return gallery.add(
            self.ids,
            images=faces if self.form == "images" else None,
            embeddings=faces if self.form == "embeddings" else None,
            codes=faces if self.form in (None, "codes") else None,
            subjects=self._padded(self.subjects) if self.subjects else None,
            metadata=self._padded(self.metadata) if self.metadata else None,
            origins=self._padded(self.origins) if self.origins else None,
        )

    def _append(
        self, column: list[Value | None], values: Sequence[Value | None], what: str, ids: int
    ) -> None:
        if values:
            require_count(values, what, ids)
            self._padded(column).extend(values)

    def _padded(self, column: list[Value | None]) -> list[Value | None]:
        column += [None] * (len(self.ids) - len(column))
        return column


def _width(block: object) -> int | None:
    return block.shape[1] if isinstance(block, np.ndarray) else None
