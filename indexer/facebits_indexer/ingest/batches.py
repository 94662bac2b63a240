"""What every source of faces yields."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from facebits_core.arrays import Codes, Embeddings
from facebits_core.forms import Embedded
from facebits_core.results import Origin
from facebits_embedder.embedder import Embedder


class Remark(NamedTuple):
    """Something that the user should know about one photo, row or folder."""

    item: str
    reason: str
    skipped: bool = True  # False: the item was read as asked


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """The usable faces of some items, which go into a gallery together or not at all."""

    items: int  # photos or rows read, the skipped ones too
    ids: list[str]
    values: Embeddings | Codes
    subjects: list[str | None] | None = None
    origins: list[Origin] | None = None
    remarks: list[Remark] = field(default_factory=list)
    metadata: list[dict[str, Any] | None] | None = None

    def codes(self, embedder: Embedder) -> Codes:
        if self.values.dtype.kind == "f":
            return embedder.encode(self.values)
        return self.values.astype("uint8", copy=False)


class Source(Protocol):
    name: str  # for messages
    item: str  # what it is made of: "photo" or "row"
    items: int
    model: str | None  # the face model behind its embeddings, where that is known
    holds_codes: bool
    columns: int
    numbered: bool  # its ids are only row numbers, since it gave none

    def batches(self) -> Iterator[Batch]: ...


def as_argument(source: Source, values: Embeddings | Codes) -> dict[str, Any]:
    """Some of a source's faces, as a gallery's methods take them."""
    if source.holds_codes:
        return {"codes": values}
    return {"embeddings": values if source.model is None else Embedded(values, source.model)}
