"""Who a probe shows: the best subjects, and whether the first is good enough."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facebits_core import hosting
from facebits_core.arrays import Codes, Distances, Embeddings, Rows
from facebits_core.inputs import Demand
from facebits_core.results import Candidate, Identification
from facebits_embedder.compiled import kernel
from facebits_indexer.census import census_of
from facebits_indexer.scales import Rescored, Scale, Scores, hamming_scale
from facebits_indexer.scan.hits import Found
from facebits_indexer.scan.sieve import Reach
from facebits_indexer.searching import Searcher
from facebits_indexer.store.environment import NO_SUBJECT

_FACES_A_SUBJECT = 4  # the first guess at how deep to search for k different subjects
_SPARE_SUBJECTS = 3  # re-scored beyond the k asked for
_DEEPER = 16
_BYTES_A_CANDIDATE = 200
_MAX_HITS = 1 << 20  # held at once


class Floats(NamedTuple):
    """What re-scoring needs."""

    probes: Embeddings  # projected
    scale: Rescored


def identify(
    searcher: Searcher,
    probes: Codes,
    floats: Floats | None,
    demand: Demand,
    k: int,
    method: str,
    own: Rows | None = None,
) -> Identification:
    """`own` has the rows of probes that are stored faces."""
    search = _Search(searcher, probes, floats if demand.rescores else None, demand, k, method, own)
    candidates = search.candidates(np.arange(len(probes)), search.first_depth())
    subjects = [
        best[0].subject if best and best[0].score >= search.threshold else None
        for best in candidates
    ]
    return Identification(
        subjects, candidates, search.threshold, search.radius, search.scale.rescored, search.method
    )


class _Search:
    def __init__(
        self,
        searcher: Searcher,
        probes: Codes,
        floats: Floats | None,
        demand: Demand,
        k: int,
        method: str,
        own: Rows | None,
    ) -> None:
        self.searcher, self.snapshot = searcher, searcher.snapshot
        self.probes, self.floats, self.own = probes, floats, own
        embedder, bits = self.snapshot.generation.embedder, searcher.bits
        self.calibration = embedder.calibration
        self.scale: Scale = floats.scale if floats else hamming_scale(embedder)
        self.census = census_of(self.snapshot, self.scale, searcher.threads)
        self.size, self.k = searcher.size(), min(k, searcher.subjects())

        if demand.threshold is not None:
            self.threshold = demand.threshold
        elif demand.radius is not None:
            self.threshold = self.scale.score_at(min(demand.radius, bits))
        else:
            passing = self.census.distance_for(demand.fpir, self.size)
            self.threshold = self.scale.score_at(passing)
        if floats:
            self.radius = int(self.calibration.radii_for(self.threshold, bits))
            usual = int(self.calibration.radii_for(self.threshold, bits, margin=0))
            self.needed = Reach(usual, self.calibration.deviation * bits)
        else:
            self.radius = self.scale.distance_for(self.threshold)
            self.needed = Reach(max(self.radius, 0))
        self.method = searcher.fastest(self.needed) if method == "auto" else searcher.settle(method)
        # Past the radius, only an exact search finds the nearest, so only there do spares help.
        self.shortlist = self.k + (_SPARE_SUBJECTS if floats and self.method == "exact" else 0)

    def first_depth(self) -> int:
        has_subjects = self.snapshot.moment.counts.subject_names > 0
        depth = self.shortlist * (_FACES_A_SUBJECT if has_subjects else 1)
        if self.floats:  # short codes leave many strangers within the radius
            rarity = self.calibration.hamming.rarities(self.searcher.bits)[self.radius]
            depth += int(3 * self.searcher.faces * math.exp(-rarity))
        return max(1, depth)

    def candidates(self, which: Rows, depth: int) -> list[list[Candidate]]:
        """From each probe's nearest `depth` faces, or from more where those are too few."""
        searcher, step, candidates = self.searcher, max(1, _MAX_HITS // depth), []
        for start in range(0, len(which), step):
            batch = which[start : start + step]
            own = None if self.own is None else self.own[batch]
            found = searcher.find(
                self.probes[batch], depth, searcher.bits, self.needed, self.method, own
            )
            lists = self._best_subjects(batch, found)
            if depth < searcher.faces and (short := self._cut_short(found, lists)):
                deeper = self.candidates(batch[short], depth * _DEEPER)
                for probe, best in zip(short, deeper, strict=True):
                    lists[probe] = best
            candidates += lists
        return candidates

    def _cut_short(self, found: Found, lists: list[list[Candidate]]) -> list[int]:
        """The probes with too few subjects, or for which a farther face may re-score best."""
        short = np.array([len(best) < self.k for best in lists])
        farthest = found.distances[found.starts[1:] - 1]
        if self.floats and farthest.min() <= self.radius:
            to_beat = [max(best[0].score, self.threshold) for best in lists]
            short |= farthest <= self.calibration.radii_for(to_beat, self.searcher.bits)
        probes: list[int] = short.nonzero()[0].tolist()
        return probes

    def _best_subjects(self, batch: Rows, found: Found) -> list[list[Candidate]]:
        """For each probe, the best face of each of its best k subjects."""
        numbers = self.snapshot.subject_numbers()
        within = self.radius if self.floats else -1
        starts, places = _shortlist(numbers, *found, self.shortlist, within)
        rows, distances = found.rows[places], found.distances[places]
        if self.floats is None:
            scores = self.scale.scores_at(distances)
            return self._describe(Found(starts, rows, distances), scores, distances)
        owners = batch.repeat(starts[1:] - starts[:-1])
        scores = self.floats.scale.scores(self.floats.probes, owners, self.snapshot.codes_at(rows))
        order = np.lexsort((-scores, owners))
        starts, places = _shortlist(numbers, starts, rows[order], distances[order], self.k, -1)
        kept = order[places]
        angles = self.scale.distances_of(scores[kept])
        return self._describe(Found(starts, rows[kept], distances[kept]), scores[kept], angles)

    def _describe(
        self, found: Found, scores: Scores, on_scale: Rows | Distances
    ) -> list[list[Candidate]]:
        starts, rows, distances = found
        hosting.claim(_BYTES_A_CANDIDATE * len(rows))
        ids, subjects = self.snapshot.ids_at(rows), self.snapshot.subjects_at(rows)
        names = [subject or id_ for subject, id_ in zip(subjects, ids, strict=True)]
        chances = self.census.chances(on_scale, self.size)
        columns = names, ids, distances.tolist(), scores.tolist(), chances.tolist()
        everyone = list(map(Candidate._make, zip(*columns, strict=True)))
        lists = []
        for start, end in pairwise(starts.tolist()):
            best: dict[str, Candidate] = {}
            for candidate in everyone[start:end]:  # a face's id may be another's subject
                best.setdefault(candidate.subject, candidate)
            lists.append(list(best.values())[: self.k])
        return lists


@kernel
def _shortlist(
    subjects: NDArray[np.int32], starts: Rows, rows: Rows, distances: Distances, k: int, within: int
) -> tuple[Rows, Rows]:
    """The first face of each of a probe's first k subjects, and every face `within` a distance.

    Faces with no subject are counted apart, since one's id may be a subject's name.
    """
    kept_starts, places = np.zeros_like(starts), np.empty(len(rows), np.int64)
    kept = 0
    for probe in range(len(starts) - 1):
        seen, nameless = {np.int32(NO_SUBJECT)}, 0
        for place in range(starts[probe], starts[probe + 1]):
            subject = subjects[rows[place]]
            wanted = max(len(seen) - 1, nameless) < k
            if not wanted and distances[place] > within:
                break
            if subject == NO_SUBJECT or subject not in seen or distances[place] <= within:
                seen.add(subject)
                nameless += subject == NO_SUBJECT
                places[kept] = place
                kept += 1
        kept_starts[probe + 1] = kept
    return kept_starts, places[:kept]
