"""Clusters as users get them: each face's id, cluster and fit, and the clusters' names."""

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows
from facebits_core.results import Clusters
from facebits_embedder.compiled import kernel, run_jobs
from facebits_indexer.clusters.numbering import commonest
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT

_FACES_A_JOB = 1 << 16


def describe(
    snapshot: Snapshot, rows: Rows, labels: Rows, rescored: bool, threads: int
) -> Clusters:
    fits = _fits(snapshot, rows, labels, threads)
    return Clusters(snapshot.ids_at(rows), labels, fits, _names(snapshot, rows, labels), rescored)


def _names(snapshot: Snapshot, rows: Rows, labels: Rows) -> dict[int, str]:
    subjects = snapshot.subject_numbers()[rows].astype(np.int64)
    named = subjects != NO_SUBJECT
    clusters, dense = np.unique_inverse(labels[named])
    numbers = commonest(dense, subjects[named], len(clusters))
    names = snapshot.generation.subject_names.take(numbers, snapshot.moment.counts.subject_names)
    return dict(zip(clusters.tolist(), names, strict=True))


def _fits(snapshot: Snapshot, rows: Rows, labels: Rows, threads: int) -> NDArray[np.float32]:
    order = np.argsort(labels, kind="stable")
    starts = np.append(np.flatnonzero(np.diff(labels[order], prepend=-1)), len(order))
    cuts = np.unique(starts.searchsorted([*range(0, len(order), _FACES_A_JOB), len(order)]))
    fits = np.empty(len(rows), np.float32)

    def measure(job: int) -> None:
        own = starts[cuts[job] : cuts[job + 1] + 1]
        faces = order[own[0] : own[-1]]
        fits[faces] = _mean_likeness(snapshot.codes_at(rows[faces]), own - own[0])

    run_jobs(measure, range(len(cuts) - 1), threads)
    return fits


@kernel
def _mean_likeness(codes: Codes, starts: Rows) -> NDArray[np.float32]:
    """1 - 2 * distance / bits to the rest of each code's run, without visiting the pairs."""
    width = codes.shape[1]
    likeness = np.full(len(codes), np.nan, np.float32)
    votes = np.empty((8, width), np.int32)
    for run in range(len(starts) - 1):
        others = starts[run + 1] - starts[run] - 1
        if not others:
            continue
        votes[:] = -others - 1
        for row in range(starts[run], starts[run + 1]):
            for bit in range(8):
                for byte in range(width):
                    votes[bit, byte] += 2 * np.int32(codes[row, byte] >> bit & 1)
        total = votes.sum()
        for row in range(starts[run], starts[run + 1]):
            for_ones = 0
            for bit in range(8):
                for byte in range(width):
                    for_ones += votes[bit, byte] * np.int32(codes[row, byte] >> bit & 1)
            likeness[row] = (2 * for_ones - total - 8 * width) / (8 * width * others)
    return likeness
