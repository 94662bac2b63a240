"""Keeps the threshold in step with a gallery, at no cost to most queries."""

import numpy as np

from facebits_indexer.snapshot import Snapshot
from facebits_indexer.thresholds import Census, take_census, threshold_for

_STEPS = 32  # a census is taken again each time the gallery changes by about one such part


def threshold_at(snapshot: Snapshot, fpir: float, subjects: int, threads: int) -> int:
    """The threshold for a search among that many of the gallery's subjects."""
    return threshold_for(_census(snapshot, threads), fpir, subjects)


def _census(snapshot: Snapshot, threads: int) -> Census:
    """The census of a slightly earlier moment, which is the same in every process."""
    counts = snapshot.moment.counts
    step = 1 << (snapshot.faces // _STEPS // 2).bit_length()
    rows, removed = counts.rows - counts.rows % step, counts.removed - counts.removed % step

    def take() -> Census:
        flags = np.ones(counts.rows, bool)
        flags[snapshot.removed_rows()[:removed]] = False
        flags = flags[:rows]
        subjects = snapshot.subject_numbers()[:rows]
        live = np.flatnonzero(flags) if removed else None
        return take_census(
            subjects if live is None else subjects[live],
            lambda places: snapshot.codes_at(places if live is None else live[places]),
            snapshot.generation.embedder.calibration.hamming,
            snapshot.store.settings.bits,
            threads,
        )

    census: Census = snapshot.generation.censuses.get((rows, removed), take)
    return census
