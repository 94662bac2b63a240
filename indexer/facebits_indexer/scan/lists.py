"""Codes in lists that each start a block, so that a probe can visit some lists and not others."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Flags, Rows, Words
from facebits_embedder.compiled import kernel
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.planes import (
    LANES,
    blocks_for,
    empty_planes,
    lane_mask,
    layout_for,
    write_codes,
)
from facebits_indexer.scan.sieve import plan_for
from facebits_indexer.scan.sweep import Visits, sweep


class Lists(NamedTuple):
    planes: Words
    first_blocks: Rows  # of each list, and then the end
    row_of_lane: NDArray[np.int32]  # -1 in the spare lanes at a list's end

    @classmethod
    def of(cls, bits: int, sizes: list[int], lists: Iterable[tuple[Rows, Codes]]) -> Self:
        layout, first_blocks = layout_for(bits), np.cumsum([0, *map(blocks_for, sizes)])
        row_of_lane = np.full(first_blocks[-1] * LANES, -1, np.int32)
        planes = empty_planes(layout, len(row_of_lane))
        for block, (rows, codes) in zip(first_blocks[:-1].tolist(), lists, strict=True):
            row_of_lane[block * LANES : block * LANES + len(rows)] = rows
            write_codes(planes, layout, block * LANES, codes)
        return cls(planes, first_blocks, row_of_lane)

    def visits(self, lists: Rows) -> Visits:
        """For probes that each visit their row of `lists`."""
        return Visits(*_visits(lists, self.first_blocks))

    def live(self, among: Flags | None) -> Words:
        """The mask of the lanes that hold a code, or one of the rows that `among` marks."""
        filled = self.row_of_lane >= 0
        return lane_mask(filled if among is None else filled & among[self.row_of_lane])

    def search(
        self, live: Words, probes: Codes, routes: NDArray[np.uint16], k: int, radius: int
    ) -> Found:
        """Exactly, on one thread, for `MAX_PROBES` at most. Ties go to the lower lane."""
        layout, visits = layout_for(8 * probes.shape[1]), self.visits(routes.astype(int))
        plan = plan_for(layout.bits, None)
        found = sweep(self.planes, live, layout, plan, probes, visits, k, radius)
        return found._replace(rows=self.row_of_lane[found.rows].astype(np.int64))


@kernel
def _visits(lists: Rows, first_blocks: Rows) -> tuple[Rows, Rows]:
    """Turn each probe's lists into each list's probes, so that a list is read once a batch."""
    starts = np.zeros(len(first_blocks), np.int64)
    for visited in lists.ravel():
        starts[visited + 1] += 1
    spans = np.empty((len(first_blocks) - 1, 4), np.int64)
    used = 0
    for number in range(len(spans)):
        starts[number + 1] += starts[number]
        if starts[number + 1] > starts[number]:
            spans[used, 0], spans[used, 1] = first_blocks[number], first_blocks[number + 1]
            spans[used, 2], spans[used, 3] = starts[number], starts[number + 1]
            used += 1
    members = np.empty(lists.size, np.int64)
    for (probe, _), visited in np.ndenumerate(lists):
        members[starts[visited]] = probe
        starts[visited] += 1
    return spans[:used], members
