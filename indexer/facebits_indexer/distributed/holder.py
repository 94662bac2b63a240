"""What runs on each node: shards of codes in memory, and the scan over them.

It has no store and no key. A shard that it lacks, as after a restart, gets the answer None.
Arrays arrive read-only, for which Numba would compile the scan anew, so they are copied.
"""

import threading

import numpy as np

from facebits_core.arrays import Codes, Words
from facebits_embedder.compiled import run_jobs
from facebits_indexer.distributed.connection import Terms
from facebits_indexer.engines.listed import Routes
from facebits_indexer.mirror import with_room
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.lists import Lists
from facebits_indexer.scan.planes import aligned_words, layout_for, write_codes

_NO_ROWS: tuple[Words, int] = np.empty(0, np.uint64), 0


class Holder:
    """Shards go by a number that is never used twice. Calls come on several threads."""

    def __init__(self, terms: Terms, threads: int) -> None:
        terms.accept()
        self._threads, self._lock = threads, threading.Lock()
        self._planes: dict[int, tuple[Words, int]] = {}  # with their count of rows
        self._lists: dict[int, Lists] = {}

    def rows(self, number: int) -> int:
        return self._planes.get(number, _NO_ROWS)[1]

    def extend(self, number: int, first_row: int, codes: Codes) -> int:
        """Count the rows held. Ray may repeat a call, or deliver it after a restart."""
        with self._lock:
            planes, rows = self._planes.get(number, _NO_ROWS)
            if rows == first_row:
                layout, rows = layout_for(8 * codes.shape[1]), rows + len(codes)
                planes = with_room(planes, layout, first_row, rows)
                write_codes(planes, layout, first_row, codes)
                self._planes[number] = planes, rows
            return rows

    def scan(self, number: int, rows: int, mask: Words, probes: Codes, ask: Ask) -> Found | None:
        planes, held = self._planes.get(number, _NO_ROWS)
        return None if held < rows else scan(planes, mask.copy(), probes, ask, self._threads)

    def keep_lists(self, number: int, lists: Lists) -> None:
        planes = aligned_words(len(lists.planes))
        planes[:] = lists.planes
        self._lists[number] = Lists(planes, lists.first_blocks.copy(), lists.row_of_lane.copy())

    def search_lists(
        self,
        number: int,
        mask: Words,
        probes: Codes,
        routes: Routes,
        k: int,
        radius: int,
        step: int,
    ) -> list[Found] | None:
        """A result for each `step` probes."""
        if (lists := self._lists.get(number)) is None:
            return None
        live = mask.copy()

        def search(start: int) -> Found:
            batch = slice(start, start + step)
            return lists.search(live, probes[batch], routes[batch], k, radius)

        return run_jobs(search, range(0, len(probes), step), self._threads)

    def drop(self, number: int) -> None:
        self._planes.pop(number, None)
        self._lists.pop(number, None)

    def faces(self) -> int:
        """In all of its shards."""
        in_lists = (int((lists.row_of_lane >= 0).sum()) for lists in [*self._lists.values()])
        return sum(rows for _, rows in [*self._planes.values()]) + sum(in_lists)
