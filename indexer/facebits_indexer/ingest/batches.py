"""What every source of faces yields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

from facebits_core.arrays import Codes, Embeddings, Rows
from facebits_core.forms import Embedded
from facebits_core.keys import Protected
from facebits_core.results import Origin
from facebits_embedder.embedder import Embedder
from facebits_indexer.exchange.stamps import Stamp


class Remark(NamedTuple):
    """Something that the user should know about one photo, row or folder."""

    item: str
    reason: str
    skipped: bool = True  # False: the item was read as asked


@dataclass(frozen=True, slots=True, eq=False)
class Batch:
    """The usable faces of some items, which go into a gallery together or not at all."""

    items: int  # photos or rows read, the skipped ones too
    ids: Sequence[str]
    values: Embeddings | Codes
    subjects: list[str | None] | None = None
    origins: list[Origin] | None = None
    remarks: list[Remark] = field(default_factory=list)
    metadata: list[dict[str, Any] | None] | None = None

    def codes(self, embedder: Embedder) -> Codes:
        if self.values.dtype.kind == "f":
            return embedder.encode(self.values)
        return self.values.astype("uint8", copy=False)

    def take(self, rows: Rows) -> Self:
        """Those faces alone."""
        columns = {name: getattr(self, name) for name in ("ids", "subjects", "origins", "metadata")}
        kept = rows.tolist()
        taken: dict[str, Any] = {
            name: cells and [cells[row] for row in kept] for name, cells in columns.items()
        }
        return replace(self, values=self.values[rows], **taken)


class Source(Protocol):
    name: str  # for messages
    item: str  # what it is made of: "photo" or "row"
    items: int
    model: str | None  # the face model behind its embeddings, where that is known
    holds_codes: bool
    columns: int
    numbered: bool  # its ids are only row numbers, since it gave none

    def batches(self) -> Iterator[Batch]: ...


def stamp_of(source: Source) -> Stamp | None:
    """Only an export has one."""
    return getattr(source, "stamp", None)


def as_argument(source: Source, values: Embeddings | Codes) -> dict[str, Any]:
    """Some of a source's faces, as a gallery's methods take them."""
    if (stamp := stamp_of(source)) and stamp.key:
        return {"protected": Protected(values.view("uint8"), stamp.key.fingerprint)}
    if source.holds_codes:
        return {"codes": values}
    return {"embeddings": values if source.model is None else Embedded(values, source.model)}
