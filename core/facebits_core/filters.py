"""Narrowing a search to part of a gallery."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from facebits_core.inputs import Names, as_names, metadata_json


@dataclass(frozen=True, init=False)
class Filter:
    """The faces that meet every condition given. An empty list admits no face.

    `metadata` maps top-level fields to the values that they must equal.
    """

    subjects: tuple[str, ...] | None
    ids: tuple[str, ...] | None
    metadata_json: str | None

    def __init__(
        self,
        *,
        subjects: Names | None = None,
        ids: Names | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        vars(self).update(
            subjects=None if subjects is None else tuple(as_names(subjects, "subjects")),
            ids=None if ids is None else tuple(as_names(ids, "ids")),
            metadata_json=None if metadata is None else metadata_json(metadata, "metadata"),
        )

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(json.loads(self.metadata_json or "{}"))
