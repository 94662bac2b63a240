"""Search results on their way out: one int64 a hit, which sorts by probe, distance, then row."""

from typing import NamedTuple

import numpy as np

from facebits_core import limits
from facebits_core.arrays import Distances, Flags, Rows
from facebits_core.errors import LimitError
from facebits_embedder.compiled import kernel

DISTANCE_SHIFT = 32
PROBE_SHIFT = 52
ROW_MASK = (1 << DISTANCE_SHIFT) - 1
DISTANCE_MASK = (1 << PROBE_SHIFT - DISTANCE_SHIFT) - 1
MAX_PROBES = 1 << 63 - PROBE_SHIFT  # that one array of hits can tell apart


class Found(NamedTuple):
    """Probe i has rows[starts[i] : starts[i + 1]], nearest first and ties by row."""

    starts: Rows
    rows: Rows
    distances: Distances


def merge(parts: list[Found], k: int) -> Found:
    """The best k of the same probes' searches of different rows."""
    return parts[0] if len(parts) == 1 else rank(parts, k)


def rank(parts: list[Found], k: int) -> Found:
    """As `merge`, but a probe's rows may come in any order."""
    hits = np.concatenate([_pack(*part) for part in parts])
    hits.sort()
    return Found(*_unpack(hits, len(parts[0].starts) - 1, k))


def join(parts: list[Found]) -> Found:
    """The results of consecutive batches of probes, as one."""
    if len(parts) == 1:
        return parts[0]
    counts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
    return Found(
        np.cumsum(counts),
        np.concatenate([part.rows for part in parts]),
        np.concatenate([part.distances for part in parts]),
    )


def without(found: Found, own: Rows, k: int) -> Found:
    """Each probe's first k rows other than its own."""
    owners = np.arange(len(own)).repeat(np.diff(found.starts))
    kept = np.flatnonzero(found.rows != own[owners])
    kept = kept[np.arange(len(kept)) - kept.searchsorted(found.starts)[owners[kept]] < k]
    return Found(kept.searchsorted(found.starts), found.rows[kept], found.distances[kept])


def patch(found: Found, which: Flags, better: Found) -> Found:
    """Give the marked probes the results in `better`, which has just those probes."""
    counts = np.diff(found.starts)
    kept = np.repeat(~which, counts)
    counts[which] = np.diff(better.starts)
    patched = np.repeat(which, counts)
    rows, distances = np.empty(len(patched), np.int64), np.empty(len(patched), np.int32)
    rows[patched], distances[patched] = better.rows, better.distances
    rows[~patched], distances[~patched] = found.rows[kept], found.distances[kept]
    return Found(np.concatenate([[0], np.cumsum(counts)]), rows, distances)


def require_room(matches: int) -> None:
    if matches > limits.MAX_MATCHES:
        raise LimitError(
            f"The search finds more than the limit of {limits.MAX_MATCHES:,} matches "
            "(FACEBITS_MAX_MATCHES). Send fewer probes at once, or lower k or the radius."
        )


@kernel
def _pack(starts: Rows, rows: Rows, distances: Distances) -> Rows:
    hits = np.empty(len(rows), np.int64)
    for probe in range(len(starts) - 1):
        for at in range(starts[probe], starts[probe + 1]):
            hits[at] = probe << PROBE_SHIFT | np.int64(distances[at]) << DISTANCE_SHIFT | rows[at]
    return hits


@kernel
def _unpack(hits: Rows, probes: int, k: int) -> tuple[Rows, Rows, Distances]:
    starts = np.zeros(probes + 1, np.int64)
    rows = np.empty(min(len(hits), probes * k), np.int64)
    distances = np.empty(len(rows), np.int32)
    kept = 0
    for hit in hits:
        probe = hit >> PROBE_SHIFT
        if starts[probe + 1] < k:
            starts[probe + 1] += 1
            rows[kept] = hit & ROW_MASK
            distances[kept] = hit >> DISTANCE_SHIFT & DISTANCE_MASK
            kept += 1
    for probe in range(probes):
        starts[probe + 1] += starts[probe]
    return starts, rows[:kept], distances[:kept]
