"""FAISS's inverted file, with our kernel assigning the codes and scanning the lists."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np

from facebits_core.arrays import Codes, Flags, Rows, Words
from facebits_core.progress import report
from facebits_embedder.compiled import kernel
from facebits_indexer.engines import CPU, Engine
from facebits_indexer.generation import Recent
from facebits_indexer.indexes.library import load_faiss, on_this_thread
from facebits_indexer.scan import Ask, Route, scan
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.lists import Lists
from facebits_indexer.scan.planes import LANES, lane_mask, planes_of, unmark
from facebits_indexer.scan.sweep import Visits
from facebits_indexer.snapshot import Snapshot

_MIN_LIST = 2 * LANES  # on average; a list fills whole blocks, so shorter ones waste lanes
_SAMPLE_A_LIST = 128
_ITERATIONS = 12
_ROWS_AT_ONCE = 1 << 18


class InvertedFile:
    """Effort is the number of lists that a probe visits."""

    def __init__(self, centres: Codes, lists: Lists, end: int):
        self.max_effort, self._lists, rows = len(centres), lists, lists.row_of_lane
        self._centres = planes_of(centres), lane_mask(np.ones(len(centres), bool))
        self._lane_of_row = np.full(end, -1, np.int32)
        self._lane_of_row[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        self._filled = lane_mask(rows >= 0)
        self._masks: Recent[Words] = Recent(2)

    @staticmethod
    def build(snapshot: Snapshot, threads: int) -> tuple[Any, list[Rows]]:
        lists = max(1, min(snapshot.faces // _MIN_LIST, 2 * math.isqrt(snapshot.faces)))
        sample = snapshot.codes_at(snapshot.sample(lists * _SAMPLE_A_LIST, seed=0))

        def pieces() -> Iterator[tuple[Rows, Codes]]:
            for done, rows in enumerate(snapshot.live_rows_by(_ROWS_AT_ONCE)):
                report("Building the index", done * _ROWS_AT_ONCE, snapshot.rows)
                yield rows, snapshot.codes_at(rows)

        report("Training the index")
        centres = train(sample, lists, threads, snapshot.engine)
        return fill(centres, pieces(), threads, snapshot.engine), []

    @classmethod
    def load(cls, built: Any, arrays: list[Rows], rows: int) -> Self:
        from faiss.contrib.inspect_tools import get_invlist

        numbers = range(built.nlist)
        sizes = [built.invlists.list_size(number) for number in numbers]
        lists = Lists.of(built.d, sizes, (get_invlist(built.invlists, each) for each in numbers))
        centres = on_this_thread(lambda: built.quantizer.reconstruct_n(0, built.nlist))
        return cls(centres, lists, rows)

    def search(
        self, snapshot: Snapshot, probes: Codes, ask: Ask, effort: int, threads: int
    ) -> tuple[Found, Flags]:
        def route(batch: Codes) -> Visits:
            lists = scan(*self._centres, batch, Ask(effort, 8 * batch.shape[1]), 1).rows
            return self._lists.visits(lists.reshape(len(batch), effort))

        live = self._masks.get(snapshot.moment.counts.removed, lambda: self._live(snapshot))
        share = effort / self.max_effort
        found = scan(self._lists.planes, live, probes, ask, threads, Route(route, share))
        found = found._replace(rows=self._lists.row_of_lane[found.rows].astype(np.int64))
        return found, np.zeros(len(probes), bool)

    def _live(self, snapshot: Snapshot) -> Words:
        removed = snapshot.removed_rows()
        lanes = self._lane_of_row[removed[removed < len(self._lane_of_row)]]
        live = self._filled.copy()
        unmark(live, lanes[lanes >= 0])
        return live


def fill(
    centres: Codes, pieces: Iterable[tuple[Rows, Codes]], threads: int, engine: Engine = CPU
) -> Any:
    """A FAISS IndexBinaryIVF with each code in its nearest centre's list."""
    faiss, bits = load_faiss(), 8 * centres.shape[1]
    from faiss.contrib.ivf_tools import add_preassigned

    quantiser = faiss.IndexBinaryFlat(bits)
    quantiser.add(centres)
    built = faiss.IndexBinaryIVF(quantiser, bits, len(centres))
    for rows, codes in pieces:
        homes = engine.nearest_among(centres, codes, 1, threads)[0].ravel()
        add_preassigned(built, codes, homes, rows)
    return built


def train(sample: Codes, lists: int, threads: int, engine: Engine = CPU) -> Codes:
    """k-means in Hamming space, where a centre takes each bit from its members' majority."""
    centres = sample[np.random.default_rng(0).choice(len(sample), lists, replace=False)]
    for _ in range(_ITERATIONS):
        _recentre(centres, sample, engine.nearest_among(centres, sample, 1, threads)[0].ravel())
    return centres


@kernel
def _recentre(centres: Codes, sample: Codes, nearest: Rows) -> None:
    votes = np.zeros((len(centres), 8, centres.shape[1]), np.int32)
    for row in range(len(sample)):
        for bit in range(8):
            for byte in range(sample.shape[1]):
                votes[nearest[row], bit, byte] += 2 * (sample[row, byte] >> bit & 1) - 1
    for (centre, place, column), vote in np.ndenumerate(votes):
        if vote:  # a tie, or an empty list, changes nothing
            centres[centre, column] = centres[centre, column] & ~(1 << place) | (vote > 0) << place
