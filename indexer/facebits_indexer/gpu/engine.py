"""The engine that scans on a GPU, once that has given the CPU's answers for codes of that width."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from facebits_core import limits
from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_indexer.engines import Engine
from facebits_indexer.engines.listed import Listed
from facebits_indexer.gpu.card import Card, padded_width
from facebits_indexer.gpu.holding import Holding, holding_of
from facebits_indexer.gpu.listed import GpuListed
from facebits_indexer.gpu.trial import try_out
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.planes import lane_mask
from facebits_indexer.store.memory import unmap

if TYPE_CHECKING:
    from facebits_indexer.generation import Generation
    from facebits_indexer.snapshot import Snapshot


class GpuEngine(Engine):
    device = "cuda"

    def __init__(self, card: Card) -> None:
        self.card = card
        self._holdings: WeakKeyDictionary[Generation, Holding] = WeakKeyDictionary()
        self._tried: set[int] = set()  # padded widths; each has kernels of its own

    def scan(
        self, snapshot: "Snapshot", mask: Words, probes: Codes, ask: Ask, threads: int
    ) -> Found:
        def read(start: int, end: int) -> Codes:
            with snapshot.store.reading() as txn:
                pieces = list(snapshot.store.codes.pieces(txn, start, end))
                codes = np.concatenate(pieces)
                for piece in pieces:
                    unmap(piece)
            return codes

        self._try_out(probes.shape[1])
        with self.card.working():
            if (holding := self._holdings.get(snapshot.generation)) is None:
                holding = self._holdings[snapshot.generation] = Holding(self.card, probes.shape[1])
        holding.extend_to(snapshot.rows, read)
        return holding.scan(mask, probes, ask.k, ask.radius)

    def nearest_among(
        self, codes: Codes, probes: Codes, k: int, threads: int
    ) -> tuple[Rows, Distances]:
        self._try_out(codes.shape[1])
        holding, mask = holding_of(self.card, codes), lane_mask(np.ones(len(codes), bool))
        k = min(k, len(codes))
        rows, distances = np.empty((len(probes), k), np.int64), np.empty((len(probes), k), np.int32)
        step = max(1, limits.MAX_MATCHES // max(k, 1))
        for start in range(0, len(probes) if k else 0, step):
            found = holding.scan(mask, probes[start : start + step], k, 8 * codes.shape[1])
            rows[start : start + step] = found.rows.reshape(-1, k)
            distances[start : start + step] = found.distances.reshape(-1, k)
        return rows, distances

    def listed(self, codes: Codes, members: list[Rows], threads: int) -> Listed:
        self._try_out(codes.shape[1])
        return GpuListed(self.card, codes, members)

    def _try_out(self, width: int) -> None:
        if padded_width(width) not in self._tried:
            with self.card.working():
                try_out(self.card, width)
            self._tried.add(padded_width(width))
