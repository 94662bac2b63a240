"""An index in memory, searched together with the faces that were added after it was built."""

import numpy as np

from facebits_core.arrays import Codes, Flags
from facebits_indexer.indexes.interface import Index
from facebits_indexer.mirror import PlaneMirror
from facebits_indexer.scan import Ask, scan
from facebits_indexer.scan.hits import MAX_PROBES, Found, join, rank, require_room
from facebits_indexer.scan.planes import lane_mask
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import Store

_PROBES_A_THREAD = 256


class Ready:
    def __init__(self, index: Index, store: Store, rows: int) -> None:
        self.index, self._rows = index, rows
        self._later = PlaneMirror(store, first_row=rows)

    def search(
        self, snapshot: Snapshot, probes: Codes, ask: Ask, effort: int, threads: int
    ) -> tuple[Found, Flags]:
        """The results, and which probes need a scan instead."""
        step = min(MAX_PROBES, _PROBES_A_THREAD * threads)
        parts, unsure, matches = [], [], 0
        for start in range(0, len(probes), step):
            batch = probes[start : start + step]
            found, batch_unsure = self.index.search(snapshot, batch, ask, effort, threads)
            both = [found]
            if snapshot.rows > self._rows:
                planes = self._later.up_to(snapshot.rows, threads)
                later = scan(
                    planes, lane_mask(snapshot.live_flags(self._rows)), batch, ask, threads
                )
                both.append(later._replace(rows=later.rows + self._rows))
            parts.append(rank(both, ask.k))
            unsure.append(batch_unsure)
            matches += len(parts[-1].rows)
            require_room(matches)
        return join(parts), np.concatenate(unsure)
