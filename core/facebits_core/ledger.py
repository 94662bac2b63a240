"""What a gallery remembers of the photos that `index` has read, in process and over gRPC alike."""

from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facebits_core.errors import InputError
from facebits_core.results import Face

COLUMNS = 8

Entries: TypeAlias = NDArray[np.uint64]  # [photos, COLUMNS]; the first column is the photo's key
Keys: TypeAlias = NDArray[np.uint64]


class Ledger(Protocol):
    def read(self) -> Entries:
        """Each photo's last entry, sorted by key."""

    def write(self, entries: Entries) -> None:
        """On disk before it returns. An entry takes the place of earlier ones of its key."""

    def faces(self, keys: Keys) -> list[Face]:
        """The faces of those photos, in the order stored."""


def as_entries(entries: ArrayLike) -> Entries:
    table = np.asarray(entries)
    if table.dtype != np.uint64 or table.shape[1:] != (COLUMNS,):
        raise InputError(
            f"Entries must be uint64[photos, {COLUMNS}], not {table.dtype}{list(table.shape)}."
        )
    return table


def as_keys(keys: ArrayLike) -> Keys:
    column = np.asarray(keys)
    if column.dtype != np.uint64 or column.ndim != 1:
        raise InputError(f"Keys must be uint64[photos], not {column.dtype}{list(column.shape)}.")
    return column
