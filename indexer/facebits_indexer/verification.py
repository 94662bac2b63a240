"""One-to-one: whether a probe shows the subject, or the stored face, that it claims to."""

import math
from collections.abc import Iterator

import numpy as np

from facebits_core.arrays import Codes, Rows
from facebits_core.forms import Claims
from facebits_core.inputs import Demand
from facebits_core.results import Candidate, Verification
from facebits_indexer.census import census_of
from facebits_indexer.coding import Probes
from facebits_indexer.pairs import Pairs, best_pairs, scale_of
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.subjects import faces_of_known
from facebits_indexer.thresholds import PHOTOS_POWER

_PAIRS_AT_ONCE = 1 << 15


def verify(
    snapshot: Snapshot, probes: Probes, claims: Claims, demand: Demand, threads: int
) -> Verification:
    scale = scale_of(snapshot, probes)
    if not claims.names:
        return Verification([], [], [], scale.rescored)
    places: dict[str, int] = {}
    claim_of = np.array([places.setdefault(name, len(places)) for name in claims.names])
    rows, owners = _claimed_faces(snapshot, Claims(claims.kind, list(places)))
    counts = np.bincount(owners)
    firsts, faces, codes = (
        (counts.cumsum() - counts)[claim_of],
        counts[claim_of],
        snapshot.codes_at(rows),
    )
    best = [best_pairs(probes, codes, some, scale) for some in _pairs(probes, codes, firsts, faces)]
    _, chosen, distances, scores = map(np.concatenate, zip(*best, strict=True))

    # Each further face of a subject is one more chance for a stranger, though not a whole one.
    one_to_one, more = census_of(snapshot, scale, threads).one_to_one, PHOTOS_POWER * np.log(faces)
    chances = -np.expm1(-np.exp(one_to_one[scale.distances_of(scores)] + more))
    if demand.threshold is not None:
        thresholds = [demand.threshold] * len(faces)
    elif demand.radius is not None:
        thresholds = [scale.score_at(min(demand.radius, scale.steps))] * len(faces)
    else:
        allowed = math.log(-math.log1p(-demand.fpir)) - more
        thresholds = list(map(scale.score_at, one_to_one.searchsorted(allowed, "right") - 1))

    ids, subjects = snapshot.ids_at(rows[chosen]), snapshot.subjects_at(rows[chosen])
    names = [subject or id_ for subject, id_ in zip(subjects, ids, strict=True)]
    candidates = map(Candidate, names, ids, distances.tolist(), scores.tolist(), chances.tolist())
    matches = (scores >= thresholds).tolist()
    return Verification(matches, list(candidates), thresholds, scale.rescored)


def _claimed_faces(snapshot: Snapshot, claims: Claims) -> tuple[Rows, Rows]:
    """Their rows, and each row's claim, in order of claim and then of row."""
    if claims.kind == "ids":
        return snapshot.rows_of(claims.names), np.arange(len(claims.names))
    rows, owners = faces_of_known(snapshot, claims.names)
    order = np.lexsort((rows, owners))
    return rows[order], owners[order]


def _pairs(probes: Probes, codes: Codes, firsts: Rows, counts: Rows) -> Iterator[Pairs]:
    """Probe i with each of the counts[i] codes from firsts[i] on, some probes at a time."""
    starts = counts.cumsum() - counts
    cuts = 1 + np.flatnonzero(np.diff(starts // _PAIRS_AT_ONCE))
    for some in np.split(np.arange(len(counts)), cuts):
        which = some.repeat(counts[some])
        faces = starts[some[0]] + np.arange(len(which)) + (firsts - starts)[which]
        differing = np.bitwise_count(probes.codes[which] ^ codes[faces])
        yield Pairs(which, faces, differing.sum(axis=1, dtype=np.int32))
