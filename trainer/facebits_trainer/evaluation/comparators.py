"""The three ways to score two faces: floats, Hamming distance and re-scoring."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Distances, Embeddings, Rows
from facebits_trainer.evaluation import metrics
from facebits_trainer.evaluation.metrics import Scores, Searches
from facebits_trainer.evaluation.protocols import Pairs

_BYTES_AT_ONCE = 1 << 19  # of gathered rows, which then stay in cache
_CELLS_AT_ONCE = 1 << 22


class Comparator(Protocol):
    """Scores from -1 to 1 between faces of one set, given by their positions."""

    def each(self, probes: Rows, stored: Rows) -> Scores:
        """[pairs]: each probe against the stored face beside it."""

    def table(self, probes: Rows, stored: Rows) -> Scores:
        """[probes, stored]: every probe against every stored face."""


@dataclass(frozen=True, eq=False)
class Cosine:
    """Unit rows of every face: as a probe, and as a gallery keeps it."""

    as_probe: Embeddings
    as_stored: Embeddings

    def each(self, probes: Rows, stored: Rows) -> Scores:
        pieces = _pieces(len(probes), _BYTES_AT_ONCE // self.as_probe[0].nbytes)
        return np.concatenate(
            [np.vecdot(self.as_probe[probes[at]], self.as_stored[stored[at]]) for at in pieces]
        )

    def table(self, probes: Rows, stored: Rows) -> Scores:
        return self.as_probe[probes] @ self.as_stored[stored].T


@dataclass(frozen=True, eq=False)
class Hamming:
    """1 - 2 * distance / bits, as `identify` scores a code."""

    codes: Codes

    @property
    def bits(self) -> int:
        return 8 * int(self.codes.shape[1])

    def each(self, probes: Rows, stored: Rows) -> Scores:
        pieces = _pieces(len(probes), _BYTES_AT_ONCE // self.codes.shape[1])
        distances: Distances = np.concatenate(
            [weights(self.codes[probes[at]] ^ self.codes[stored[at]]) for at in pieces]
        )
        return 1 - 2 * distances / self.bits

    def table(self, probes: Rows, stored: Rows) -> Scores:
        # As a product of signs, which float32 adds exactly; a few bytes of each code at a time.
        total = np.zeros((len(probes), len(stored)), np.float32)
        for at in _pieces(self.codes.shape[1], 128):
            total += _signs(self.codes[probes, at]) @ _signs(self.codes[stored, at]).T
        return total / self.bits


def weights(codes: Codes) -> Distances:
    """The number of ones in each code."""
    words = codes.view(np.uint64) if codes.shape[1] % 8 == 0 else codes
    return np.asarray(np.einsum("ij->i", np.bitwise_count(words), dtype=np.int32))


def split_scores(comparator: Comparator, pairs: Pairs) -> tuple[Scores, Scores]:
    """The mated scores, and the non-mated ones."""
    scores = comparator.each(pairs.probes, pairs.stored)
    return scores[pairs.mated], scores[~pairs.mated]


def search(comparator: Comparator, gallery: Rows, probes: Rows, own: Rows) -> Searches:
    found = [
        metrics.searches_of(comparator.table(probes[at], gallery), own[at])
        for at in _pieces(len(probes), _CELLS_AT_ONCE // max(len(gallery), 1024))
    ]
    return Searches(*map(np.concatenate, zip(*found, strict=True)))


def _pieces(count: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def _signs(codes: Codes) -> NDArray[np.float32]:
    return 2 * np.unpackbits(codes, axis=1).astype(np.float32) - 1
