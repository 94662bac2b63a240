"""Who a probe shows: the nearest subjects, and whether the first is near enough."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from facebits_core.arrays import Codes, Rows
from facebits_core.results import Candidate, Identification
from facebits_embedder.compiled import kernel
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

    def nearest_subjects(probes: Codes, depth: int) -> list[list[Candidate]]:
        """From each probe's nearest `depth` faces, or from more where those show too few."""
        step = max(1, _MAX_HITS // depth)
        candidates = []
        for start in range(0, len(probes), step):
            batch = probes[start : start + step]
            found = searcher.find(batch, depth, searcher.bits, needed, method)
            lists = _best_subjects(searcher.snapshot, found, k)
            short = [probe for probe, best in enumerate(lists) if len(best) < k]
            if short and depth < searcher.faces:
                deeper = nearest_subjects(batch[short], depth * _DEEPER)
                for probe, best in zip(short, deeper, strict=True):
                    lists[probe] = best
            candidates += lists
        return candidates

    if has_subjects:
        k = min(k, searcher.subjects())
    candidates = nearest_subjects(probes, max(1, k * _FACES_A_SUBJECT if has_subjects else k))
    subjects = [
        best[0].subject if best and best[0].distance <= threshold else None for best in candidates
    ]
    return Identification(subjects, candidates, threshold, method)


def _best_subjects(snapshot: Snapshot, found: Found, k: int) -> list[list[Candidate]]:
    """For each probe, the nearest face of each of its first k subjects."""
    starts, places = _first_of_each_subject(snapshot.subject_numbers(), found.starts, found.rows, k)
    rows = found.rows[places]
    subjects, ids = snapshot.subjects_at(rows), snapshot.ids_at(rows)
    distances = found.distances[places].tolist()
    lists = []
    for start, end in pairwise(starts.tolist()):
        best: dict[str, Candidate] = {}
        for at in range(start, end):
            subject = subjects[at] or ids[at]
            if subject not in best:
                best[subject] = Candidate(subject, ids[at], distances[at])
                if len(best) == k:
                    break
        lists.append(list(best.values()))
    return lists


@kernel
def _first_of_each_subject(
    subjects: NDArray[np.int32], starts: Rows, rows: Rows, k: int
) -> tuple[Rows, Rows]:
    """Keeps 2k a probe, since a face with no subject may have a subject's name for its id."""
    kept_starts, places = np.zeros_like(starts), np.empty(len(rows), np.int64)
    kept = 0
    for probe in range(len(starts) - 1):
        seen = {np.int32(NO_SUBJECT)}
        for place in range(starts[probe], starts[probe + 1]):
            subject = subjects[rows[place]]
            if subject == NO_SUBJECT or subject not in seen:
                seen.add(subject)
                places[kept] = place
                kept += 1
                if kept == kept_starts[probe] + 2 * k:
                    break
        kept_starts[probe + 1] = kept
    return kept_starts, places[:kept]
