"""Rows dealt to the shards in stripes, so that the shards stay even as a gallery grows.

A shard keeps its rows in their order, so ties break as they do on one machine.
"""

import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from facebits_core.arrays import Codes, Rows, Words
from facebits_embedder.compiled import run_jobs
from facebits_indexer.distributed.holders import BITS_A_CALL, CALLS_AHEAD, Holders
from facebits_indexer.distributed.library import ray
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import MAX_PROBES, Found, join, merge, require_room
from facebits_indexer.scan.planes import blocks_for
from facebits_indexer.scan.vectors import WORDS
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.columns import WINDOW
from facebits_indexer.store.environment import Store
from facebits_indexer.store.memory import unmap

STRIPE = WINDOW  # rows; one record of the store, and whole blocks of the scan

_BYTES_A_LOAD = 16 << 20  # sent to a shard in one call
_MIN_PROBES_A_CALL = 64


class Stripes:
    """One generation's codes, which only grow. The shards get rows as searches need them."""

    def __init__(self, holders: Holders) -> None:
        self._holders, self._number = holders, holders.number_for(self)
        self._filling = threading.Lock()
        self._masks: dict[int, list[Any]] = {}  # by id: each shard's part, in Ray's object store

    def scan(self, snapshot: Snapshot, mask: Words, probes: Codes, ask: Ask) -> Found:
        if not snapshot.rows or not len(probes):
            return Found(np.zeros(len(probes) + 1, int), np.empty(0, int), np.empty(0, np.int32))
        actors, bits = self._holders.actors, 8 * probes.shape[1]
        needed = [self._share(shard, snapshot.rows) for shard in range(len(actors))]
        shards = [shard for shard, share in enumerate(needed) if share]
        masks, matches = self._dealt(mask, needed), 0

        def search(batch: Codes) -> Found:
            nonlocal matches
            answers = self._holders.gather(
                shards,
                lambda at: actors[at].scan.remote(self._number, needed[at], masks[at], batch, ask),
                lambda lacking: self._fill(lacking, needed, snapshot.store),
            )
            parts = [
                Found(found.starts.copy(), self._whole(shard, found.rows), found.distances.copy())
                for shard, found in zip(shards, answers, strict=True)
            ]
            found = merge(parts, ask.k)
            matches += len(found.rows)
            require_room(matches)
            return found

        step = BITS_A_CALL * self._holders.threads // (needed[0] * bits)
        step = min(max(step, _MIN_PROBES_A_CALL * self._holders.threads), MAX_PROBES)
        return join(run_jobs(search, np.array_split(probes, -(-len(probes) // step)), CALLS_AHEAD))

    def _share(self, shard: int, rows: int) -> int:
        """How many of the first `rows` are that shard's."""
        rounds, rest = divmod(rows, STRIPE * len(self._holders))
        return rounds * STRIPE + min(max(rest - shard * STRIPE, 0), STRIPE)

    def _whole(self, shard: int, own: Rows) -> Rows:
        """A shard's rows, as rows of the store."""
        return own + (own // STRIPE * (len(self._holders) - 1) + shard) * STRIPE

    def _dealt(self, mask: Words, needed: list[int]) -> list[Any]:
        """A mask travels once, and its nodes keep it for as long as this process does."""
        if (parts := self._masks.get(id(mask))) is None:
            words = STRIPE // 64
            stripes = np.pad(mask, (0, -len(mask) % words)).reshape(-1, words)
            parts = self._masks[id(mask)] = [
                ray.put(stripes[shard :: len(needed)].ravel()[: blocks_for(share) * WORDS])
                for shard, share in enumerate(needed)
            ]
            weakref.finalize(mask, self._masks.pop, id(mask), None).atexit = False
        return parts

    def _fill(self, shards: list[int], needed: list[int], store: Store) -> None:
        """Send each what it lacks. One that loses its rows meanwhile is left alone."""
        actors, step = self._holders.actors, 8 * _BYTES_A_LOAD // store.settings.bits

        def send(shard: int, first: int) -> Any:
            end = min(first + step, needed[shard])
            cuts = np.array([first, *range(first - first % STRIPE + STRIPE, end, STRIPE), end])
            starts = self._whole(shard, cuts[:-1])
            spans = zip(starts.tolist(), (starts + np.diff(cuts)).tolist(), strict=True)
            return actors[shard].extend.remote(self._number, first, _read(store, spans))

        with self._filling:
            calls = {shard: actors[shard].rows.remote(self._number) for shard in shards}
            before = dict.fromkeys(shards, -1)
            while calls:
                held = dict(zip(calls, self._holders.results(list(calls.values())), strict=True))
                calls = {at: send(at, n) for at, n in held.items() if before[at] < n < needed[at]}
                before = held


def _read(store: Store, spans: Iterable[tuple[int, int]]) -> Codes:
    with store.reading() as txn:
        pieces = [piece for span in spans for piece in store.codes.pieces(txn, *span)]
        codes = np.concatenate(pieces)
        for piece in pieces:
            if len(piece) == WINDOW:
                unmap(piece)
    return codes
