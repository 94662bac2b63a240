"""What a gallery returns, in process and over gRPC alike."""

from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Distances


class Box(NamedTuple):
    """Where a face is, in pixels of the upright photo."""

    x: int
    y: int
    width: int
    height: int


class Origin(NamedTuple):
    """The photo that a stored face came from."""

    source: str  # the indexed folder, absolute
    path: str  # the photo, relative to `source`
    box: Box


@dataclass(frozen=True, slots=True)
class Face:
    """What a gallery knows of a face, besides its code."""

    id: str
    subject: str | None
    metadata: dict[str, Any]
    origin: Origin | None


@dataclass(frozen=True, slots=True)
class Added:
    """How many ids of an `add` were new, and how many took the place of a stored face."""

    new: int
    replaced: int


@dataclass(frozen=True, slots=True, eq=False)
class Neighbours:
    """Each probe's nearest faces, nearest first; ties go to the face stored earlier."""

    ids: list[list[str]]
    distances: Distances  # [probes, min(k, faces searched)]


@dataclass(frozen=True, slots=True, eq=False)
class Matches:
    """Each probe's faces within a radius, ordered as in `Neighbours`."""

    ids: list[list[str]]
    distances: list[Distances]


class Candidate(NamedTuple):
    """A subject whom a probe may show, by that subject's best face."""

    subject: str
    id: str
    distance: int  # Hamming
    score: float  # a cosine if re-scored, or else 1 - 2 * distance / bits
    chance: float  # that a stranger's best candidate in the same search scores as high


@dataclass(frozen=True, slots=True)
class Identification:
    """Who each probe shows."""

    subjects: list[str | None]  # None: nobody passed the threshold
    # Best first, passed or not. Past the radius, only "exact" is sure to list the nearest.
    candidates: list[list[Candidate]]
    threshold: float  # the least score that passes
    # The largest Hamming distance that passes, or if re-scored, that was searched in full.
    radius: int
    rescored: bool  # photos and embeddings are, unless a radius decides
    method: str  # the search method that ran


class TurnedAway(NamedTuple):
    """A face that is too poor to be identified."""

    box: Box
    reason: str


@dataclass(frozen=True, slots=True)
class GroupPhoto(Identification):
    """Who is in a photo. Each box is a probe, the most prominent first."""

    boxes: list[Box]
    turned_away: list[TurnedAway]
    picture: bytes | None = field(repr=False)  # a JPEG file, if one was asked for

    @classmethod
    def of(
        cls, who: Identification, boxes: list[Box], poor: list[TurnedAway], picture: bytes | None
    ) -> Self:
        inherited = {each.name: getattr(who, each.name) for each in fields(who)}
        return cls(**inherited, boxes=boxes, turned_away=poor, picture=picture)


@dataclass(frozen=True, slots=True)
class Verification:
    """Whether each probe shows whom it claims to. It is true if there are probes, and all do."""

    matches: list[bool]
    candidates: list[Candidate]  # the subjects claimed
    thresholds: list[float]  # the least score that passes, which rises with a subject's faces
    rescored: bool

    def __bool__(self) -> bool:
        return bool(self.matches) and all(self.matches)


class Conflict(NamedTuple):
    """A face that was not enrolled, and the other subject whom it shows."""

    id: str
    match: Candidate


@dataclass(frozen=True, slots=True, eq=False)
class Clusters:
    """Every face once. Faces with one label are one person, and a loner has its own."""

    ids: list[str]
    labels: NDArray[np.int64]  # cluster ids, which later runs keep; at first, 0 is the largest
    # 1 - 2 * distance / bits, on average, to the rest of the face's cluster. NaN for a loner.
    fits: NDArray[np.float32]
    names: dict[int, str]  # of the clusters whose faces have a subject
    rescored: bool  # it was grouped by decoded codes, which takes the key if there is one


class Duplicate(NamedTuple):
    """One finding of `duplicates`: the face `id`, and the face that shows what is wrong with it.

    Where two galleries are compared, `other_id` is in the other one.
    """

    kind: str  # one of `duplicate_kinds.KINDS`
    group: int  # the same for all findings about one photo, or one person
    confidence: float  # the estimated chance that the finding is right
    id: str
    subject: str | None
    other_id: str
    other_subject: str | None
    distance: int  # Hamming, between the two faces


@dataclass(frozen=True, slots=True)
class IndexInfo:
    """An approximate index and how its tuning came out."""

    kind: str
    faces: int  # when it was built
    target_recall: float
    measured_recall: float
    effort: int  # lists visited (ivf), or candidates kept (hnsw)


@dataclass(frozen=True, slots=True)
class GalleryInfo:
    faces: int
    subjects: int  # a face with no subject counts as one
    removed: int  # faces removed or replaced, and not yet purged
    bits: int
    dimensions: int  # of the embeddings that the embedder takes
    model: str | None  # None: the embedder is for no known face model, so it takes no photos
    takes_embeddings: bool
    key_fingerprint: str | None
    key_salt: str | None  # of a key made from a password
    format_version: int
    disk_bytes: int
    indexes: tuple[IndexInfo, ...]
