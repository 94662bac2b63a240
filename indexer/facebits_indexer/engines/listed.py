"""The clustering graph's search: codes in lists, of which each probe visits a few."""

from collections.abc import Iterator
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Flags, Rows
from facebits_embedder.compiled import run_jobs
from facebits_indexer.scan.hits import MAX_PROBES, Found
from facebits_indexer.scan.lists import Lists

Routes: TypeAlias = NDArray[np.uint16]  # [probes, visits]: each probe's lists, all different

_PROBES_FOR_ONE_LIST = 256
_BATCHES_AT_ONCE = 8  # on each thread


class Listed(Protocol):
    def search(
        self, probes: Rows, routes: Routes, k: int, radius: int, among: Flags | None
    ) -> Iterator[Found]:
        """For consecutive batches of the probes, their k nearest within the radius.

        Probes, `among` and the results go by the rows of the codes. Ties go to the lower list,
        and then to the earlier member. Probes that are close in order visit many of the same lists.
        """


def probes_a_batch(lists: int) -> int:
    return _PROBES_FOR_ONE_LIST if lists == 1 else MAX_PROBES


class CpuListed:
    def __init__(self, codes: Codes, members: list[Rows], threads: int) -> None:
        self._codes, self._threads = codes, threads
        self._batch = probes_a_batch(len(members))
        lists = ((rows, codes[rows]) for rows in members)
        self._lists = Lists.of(8 * codes.shape[1], [len(rows) for rows in members], lists)

    def search(
        self, probes: Rows, routes: Routes, k: int, radius: int, among: Flags | None
    ) -> Iterator[Found]:
        live = self._lists.live(among)

        def search(start: int) -> Found:
            batch = slice(start, start + self._batch)
            return self._lists.search(live, self._codes[probes[batch]], routes[batch], k, radius)

        starts, step = range(0, len(probes), self._batch), self._threads * _BATCHES_AT_ONCE
        for first in range(0, len(starts), step):
            yield from run_jobs(search, starts[first : first + step], self._threads)
