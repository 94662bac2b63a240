"""Who a probe shows: the nearest subjects, and whether the first is near enough."""

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows
from facebits_core.results import Candidate, Identification
from facebits_indexer.compiled import kernel
from facebits_indexer.scan.hits import Found
from facebits_indexer.searching import Searcher
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.store.environment import NO_SUBJECT

_FACES_A_SUBJECT = 4  # the first guess at how deep to search for k different subjects
_DEEPER = 16
_MAX_HITS = 1 << 21  # held at once


def identify(
    searcher: Searcher, probes: Codes, threshold: int, k: int, method: str
) -> Identification:
    needed = min(max(threshold, 0), searcher.bits)
    method = searcher.fastest(needed) if method == "auto" else searcher.settle(method)
    has_subjects = searcher.snapshot.moment.counts.subject_names > 0
    candidates: list[list[Candidate]] = [[] for _ in probes]
    waiting = np.arange(len(probes))
    depth = k * _FACES_A_SUBJECT if has_subjects else k
    while True:
        unfinished = []
        for batch in np.array_split(waiting, 1 + len(waiting) * depth // _MAX_HITS):
            found = searcher.find(probes[batch], depth, searcher.bits, needed, method)
            cut_off = np.diff(found.starts) == depth
            for probe, best, cut in zip(
                batch.tolist(), _best_subjects(searcher.snapshot, found, k), cut_off, strict=True
            ):
                candidates[probe] = best
                if cut and len(best) < k:
                    unfinished.append(probe)
        if not unfinished:
            break
        waiting, depth = np.array(unfinished), depth * _DEEPER
    subjects = [
        best[0].subject if best and best[0].distance <= threshold else None for best in candidates
    ]
    return Identification(subjects, candidates, threshold, method)


def _best_subjects(snapshot: Snapshot, found: Found, k: int) -> list[list[Candidate]]:
    """For each probe, the nearest face of each of its first k subjects."""
    places = _first_of_each_subject(snapshot.subject_numbers(), found.starts, found.rows, k)
    rows = found.rows[places]
    probes = found.starts.searchsorted(places, "right") - 1
    best: list[dict[str, Candidate]] = [{} for _ in found.starts[1:]]
    for probe, subject, id_, distance in zip(
        probes.tolist(),
        snapshot.subjects_at(rows),
        snapshot.ids_at(rows),
        found.distances[places].tolist(),
        strict=True,
    ):
        best[probe].setdefault(subject or id_, Candidate(subject or id_, id_, distance))
    return [list(by_name.values())[:k] for by_name in best]


@kernel
def _first_of_each_subject(subjects: NDArray[np.int32], starts: Rows, rows: Rows, k: int) -> Rows:
    """Keeps 2k a probe, since a face with no subject may have a subject's name for its id."""
    places = np.empty(len(rows), np.int64)
    kept = 0
    for probe in range(len(starts) - 1):
        seen = {np.int32(NO_SUBJECT)}
        stop = kept + 2 * k
        for place in range(starts[probe], starts[probe + 1]):
            subject = subjects[rows[place]]
            if kept < stop and (subject == NO_SUBJECT or subject not in seen):
                seen.add(subject)
                places[kept] = place
                kept += 1
    return places[:kept]
