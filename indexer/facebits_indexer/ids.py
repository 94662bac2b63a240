"""The ids of a large add, kept packed: a Python string for each takes as long as storing it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from facebits_core import inputs, limits
from facebits_core.arrays import Rows
from facebits_core.errors import InputError
from facebits_indexer import texts
from facebits_indexer.names import maybe_repeated

_WORTH_HASHING = 1 << 12


class Packed(Sequence[str]):
    """Names that are all valid."""

    def __init__(self, packed: texts.Texts, count: int) -> None:
        self.packed, self._count = packed, count

    @cached_property
    def cuts(self) -> Rows:
        return texts.boundaries(self.packed)

    @classmethod
    def if_valid(cls, packed: texts.Texts, count: int) -> Self | None:
        """For that many names in UTF-8, unless one is empty, too long or holds a NUL."""
        names = cls(packed, count)
        sizes = np.diff(names.cuts)  # with the NUL
        valid = (
            len(sizes) == count > 0 and 1 < sizes.min() <= sizes.max() <= 1 + limits.MAX_NAME_BYTES
        )
        return names if valid else None

    @classmethod
    def of(cls, names: Sequence[str]) -> Self | None:
        if isinstance(names, Packed):
            return cls(names.packed, len(names))
        try:
            return cls.if_valid(texts.pack(names), len(names))
        except (TypeError, UnicodeEncodeError):
            return None

    @cached_property
    def _strings(self) -> list[str]:
        return texts.unpack(self.packed)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, which: Any) -> Any:
        return self._strings[which]

    def __iter__(self) -> Iterator[str]:
        return iter(self._strings)


class Ids(Packed):
    """No two are alike."""

    # A generation's folder, and how many of its first rows are known to have none of these ids.
    absent_from: tuple[Path | None, int] | None = None


def as_ids(given: inputs.Names) -> Ids:
    if isinstance(given, Ids):
        return given
    ids = Ids.of(given) if isinstance(given, list | Packed) else None
    if ids is None:
        given = inputs.as_paired_names(given, "ids")
        ids = Ids(texts.pack(given), len(given))
    assert isinstance(given, list | Packed)
    many = len(ids) >= _WORTH_HASHING
    suspects = (
        [given[row] for row in maybe_repeated(ids.packed, ids.cuts).tolist()] if many else given
    )
    if len(set(suspects)) < len(suspects):
        [(repeated, _)] = Counter(suspects).most_common(1)
        raise InputError(f"The id {repeated!r} is given more than once. Each face needs its own.")
    return ids
