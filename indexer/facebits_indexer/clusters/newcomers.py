"""The part of a gallery that it takes to place its new faces."""

import numpy as np

from facebits_core.arrays import Flags, Rows
from facebits_indexer.scan import Ask
from facebits_indexer.scan.planes import unmark
from facebits_indexer.snapshot import Snapshot

_NEIGHBOURS = 32
_BYSTANDERS = 2048  # other clusters, which show what strangers look like
_MAX_BITS_COMPARED = 1 << 44  # past this, it is quicker to take the whole gallery
_PROBES_AT_ONCE = 1 << 14


def concerned(snapshot: Snapshot, rows: Rows, groups: Rows, new: Flags, threads: int) -> Flags:
    """Marks the groups of the new rows, those of their neighbours, and a sample of the rest."""
    bits, probes, count = snapshot.store.settings.bits, rows[new], groups.max() + 1
    if count <= _BYSTANDERS or len(probes) * len(rows) * bits > _MAX_BITS_COMPARED:
        return np.ones(count, bool)
    chosen, old = np.zeros(count, bool), snapshot.moment.live.copy()
    chosen[np.random.default_rng(0).choice(count, _BYSTANDERS, replace=False)] = True
    chosen[groups[new]] = True
    unmark(old, probes)
    for batch in np.split(probes, range(_PROBES_AT_ONCE, len(probes), _PROBES_AT_ONCE)):
        found = snapshot.scan(snapshot.codes_at(batch), Ask(_NEIGHBOURS, bits), threads, old)
        chosen[groups[rows.searchsorted(found.rows)]] = True
    return chosen
