"""Finding the least effort at which an index keeps the share of matches asked for."""

import math

import numpy as np

from facebits_core.arrays import Codes, Distances, Flags
from facebits_embedder.calibration import ANGLE_STEPS
from facebits_embedder.embedder import Embedder
from facebits_indexer.census import census_of
from facebits_indexer.indexes.ready import Ready
from facebits_indexer.indexes.second_photos import second_photos
from facebits_indexer.scales import hamming_scale
from facebits_indexer.scan import Ask
from facebits_indexer.scan.sieve import Reach
from facebits_indexer.snapshot import Snapshot
from facebits_indexer.thresholds import chances_among

_FPIR = 0.001  # a match is what `identify` accepts by default
_NEAREST_MATCH = 0.6  # of the threshold; real matches grow more common from there up to it
_PROBES = (1000, 10_000)
_MISSES_SEEN = 20  # at the recall asked for, so that the estimate means something
_CAUTION = 0.6  # of the misses allowed, so that fresh probes reach the recall too
_STEP = 1.2
_CROWD = 4096


def tune(ready: Ready, snapshot: Snapshot, recall: float, threads: int) -> tuple[int, float]:
    """The effort, and the recall that it has on fresh probes."""
    embedder = snapshot.generation.embedder
    census = census_of(snapshot, hamming_scale(embedder), threads)
    size = chances_among(snapshot.count_subjects(), snapshot.faces)
    threshold = max(0, census.distance_for(_FPIR, size))
    radius = min(embedder.bits, max(threshold + 1, _rescored_radius(embedder, threshold)))
    count = int(np.clip(_MISSES_SEEN / (1 - recall), *_PROBES))

    def missed(probes: Codes, distances: Distances, effort: int) -> Flags:
        found = ready.search(snapshot, probes, Ask(1, radius, Reach(radius)), effort, threads)[0]
        nearest = np.full(len(probes), radius + 1)
        nearest[np.diff(found.starts) > 0] = found.distances
        return nearest > distances

    probes, distances = _probes(snapshot, count, threshold, radius, 1, threads)
    effort = 1
    while True:
        misses = missed(probes, distances, effort)
        probes, distances = probes[misses], distances[misses]
        if len(probes) <= _CAUTION * (1 - recall) * count or effort == ready.index.max_effort:
            break
        effort = min(ready.index.max_effort, math.ceil(effort * _STEP))
    fresh = _probes(snapshot, count, threshold, radius, 2, threads)
    return effort, 1 - float(missed(*fresh, effort).mean())


def _rescored_radius(embedder: Embedder, threshold: int) -> int:
    """How far a match can lie if it is re-scored, at the same rate of false alarms."""
    calibration, bits = embedder.calibration, embedder.bits
    passing = (
        calibration.rescored.rarities(ANGLE_STEPS) >= calibration.hamming.rarities(bits)[threshold]
    )
    return int(calibration.radii_for(math.cos(math.pi * passing.mean()), bits))


def _probes(
    snapshot: Snapshot, count: int, threshold: int, radius: int, seed: int, threads: int
) -> tuple[Codes, Distances]:
    """Probes that each have a match, and the distance of their nearest face."""
    random = np.random.default_rng(seed)
    faces = snapshot.codes_at(np.resize(snapshot.sample(count, seed), count))
    crowd = snapshot.codes_at(snapshot.sample(_CROWD, seed=0))
    spread = random.triangular(_NEAREST_MATCH * threshold, threshold, radius, count)
    planted = np.rint(spread).astype(np.int64)
    dimensions = snapshot.generation.embedder.dimensions
    probes = second_photos(faces, crowd, planted, dimensions, random)
    found = snapshot.scan(probes, Ask(1, radius, Reach(radius)), threads)
    distances = planted.astype(np.int32)
    answered = np.diff(found.starts) > 0
    distances[answered] = np.minimum(distances[answered], found.distances)
    return probes, distances
