"""The engine that compares codes on a Ray cluster."""

import threading
import weakref
from functools import cache

import numpy as np

from facebits_core.arrays import Codes, Distances, Rows, Words
from facebits_indexer.distributed.connection import join
from facebits_indexer.distributed.holders import Holders
from facebits_indexer.distributed.library import ray
from facebits_indexer.distributed.stripes import STRIPE, Stripes
from facebits_indexer.distributed.tiles import Tiles
from facebits_indexer.engines import Engine
from facebits_indexer.engines.listed import Listed
from facebits_indexer.generation import Generation
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found
from facebits_indexer.snapshot import Snapshot

_lock = threading.Lock()


class RayEngine(Engine):
    """Shards are filled from this process's store, so the other nodes need no gallery files.

    A plain array of one stripe or less is not worth sending, and is searched here.
    """

    on_ray = True

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders: Holders | None = None
        self._stripes: weakref.WeakKeyDictionary[Generation, Stripes] = weakref.WeakKeyDictionary()

    def holders(self) -> Holders:
        with self._lock:
            if self._holders is None or self._holders.broken:
                self._holders = Holders()
                self._stripes.clear()
            return self._holders

    def scan(self, snapshot: Snapshot, mask: Words, probes: Codes, ask: Ask, threads: int) -> Found:
        with self._lock:
            holders = self.holders()
            if (stripes := self._stripes.get(snapshot.generation)) is None:
                stripes = self._stripes[snapshot.generation] = Stripes(holders)
        return stripes.scan(snapshot, mask, probes, ask)

    def nearest_among(
        self, codes: Codes, probes: Codes, k: int, threads: int
    ) -> tuple[Rows, Distances]:
        if len(codes) <= STRIPE or not len(probes):
            return super().nearest_among(codes, probes, k, threads)
        both, k = np.concatenate([codes, probes]), min(k, len(codes))
        asking, routes = np.arange(len(codes), len(both)), np.zeros((len(probes), 1), np.uint16)
        sharded = Tiles(self.holders(), both, [np.arange(len(codes))])
        _, *columns = zip(*sharded.search(asking, routes, k, 8 * both.shape[1], None), strict=True)
        rows, distances = (np.concatenate(column).reshape(-1, k) for column in columns)
        return rows, distances

    def listed(self, codes: Codes, members: list[Rows], threads: int) -> Listed:
        if len(codes) <= STRIPE:
            return super().listed(codes, members, threads)
        return Tiles(self.holders(), codes, members)


def engine_on(address: str) -> RayEngine:
    join(address)
    with _lock:
        return _engine(ray.get_runtime_context().get_worker_id())


@cache
def _engine(connection: str) -> RayEngine:
    """A program that leaves Ray and joins again has lost its actors."""
    return RayEngine()
