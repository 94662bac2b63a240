"""Groups of faces as the means of their unit points.

The dot product of two means is the average cosine over all pairs of their faces, so average linkage
never visits those pairs. Whole numbers halve the memory, and add up alike on any thread count.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import NamedTuple, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from facebits_core.arrays import Embeddings, Rows
from facebits_embedder.compiled import kernel, run_jobs

Floats: TypeAlias = NDArray[np.float32]
Points: TypeAlias = NDArray[np.int16]
Result = TypeVar("Result")

ONE = 32_000.0
_LINKS_A_JOB = 1 << 16
_ROWS_A_JOB = 1024  # so that their floats stay in cache


class Means(NamedTuple):
    points: Points  # [groups, width], in units of 1 / ONE
    sizes: Rows

    @classmethod
    def of_each(
        cls, count: int, width: int, vectors: Callable[[slice], Embeddings], threads: int
    ) -> Self:
        """A group for each face, whose vectors may have any length."""
        points = np.empty((count, width), np.int16)
        in_pieces(lambda piece: _as_units(vectors(piece), points[piece]), count, threads)
        return cls(points, np.ones(count, np.int64))

    def move(self, change: Callable[[Embeddings], Embeddings], threads: int) -> None:
        """Change single faces in place, and make them unit points again."""
        in_pieces(
            lambda piece: _as_units(change(self.floats(piece)), self.points[piece]),
            len(self.points),
            threads,
        )

    def floats(self, rows: Rows | slice) -> Embeddings:
        return np.multiply(self.points[rows], 1 / ONE, dtype=np.float32)

    def take(self, rows: Rows | slice) -> Self:
        return type(self)(self.points[rows], self.sizes[rows])

    def merged(self, into: Rows) -> Self:
        """Put each group g into the new group into[g], which is at most g. It uses up these."""
        sizes = np.bincount(into, self.sizes).astype(np.int64)
        _merge(self.points, self.sizes, *_by_target(into, len(sizes)), len(sizes))
        return type(self)(self.points[: len(sizes)], sizes)

    def cosines(self, left: Rows, right: Rows, threads: int) -> Floats:
        cosines = np.empty(len(left), np.float32)
        in_pieces(
            lambda piece: _dots(self.points, left[piece], right[piece], cosines[piece]),
            len(left),
            threads,
            _LINKS_A_JOB,
        )
        return cosines


def in_pieces(
    work: Callable[[slice], Result], count: int, threads: int, size: int = _ROWS_A_JOB
) -> list[Result]:
    pieces = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    return run_jobs(work, pieces, threads)


def own_threads() -> AbstractContextManager[object]:
    """Matrix products run in our threads, where threads of their own would only get in the way."""
    limited: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limited


_controller = cache(ThreadpoolController)


def _as_units(vectors: Embeddings, out: Points) -> None:
    _scale(vectors, np.einsum("ij,ij->i", vectors, vectors), out)


@kernel
def _scale(vectors: Embeddings, squares: Floats, out: Points) -> None:
    for row in range(len(vectors)):
        scale = np.float32(ONE / np.sqrt(squares[row] + 1e-30))
        for axis in range(vectors.shape[1]):
            out[row, axis] = np.int32(np.rint(vectors[row, axis] * scale))


@kernel
def _by_target(into: Rows, targets: int) -> tuple[Rows, Rows]:
    starts = np.zeros(targets + 2, np.int64)
    for target in into:
        starts[target + 2] += 1
    starts = np.cumsum(starts)
    members = np.empty(len(into), np.int64)
    for group, target in enumerate(into):
        members[starts[target + 1]] = group
        starts[target + 1] += 1
    return starts, members


@kernel
def _merge(points: Points, sizes: Rows, starts: Rows, members: Rows, targets: int) -> None:
    total = np.empty(points.shape[1], np.float32)
    for target in range(targets):
        total[:], size = 0, np.float32(0)
        for at in range(starts[target], starts[target + 1]):
            member = members[at]
            weight = np.float32(sizes[member])
            size += weight
            for axis in range(len(total)):
                total[axis] += weight * np.float32(points[member, axis])
        share = np.float32(1) / size
        for axis in range(len(total)):
            points[target, axis] = np.int32(np.rint(total[axis] * share))


@kernel
def _dots(points: Points, left: Rows, right: Rows, out: Floats) -> None:
    for link in range(len(left)):
        a, b, total = left[link], right[link], np.int32(0)
        for axis in range(points.shape[1]):
            total = np.int32(total + np.int32(points[a, axis]) * np.int32(points[b, axis]))
        out[link] = total * ONE**-2
