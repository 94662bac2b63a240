"""Recall against speed: `Gallery.identify` by each method, and each peer's bare 1-NN search.

`identify` is given codes, and then embeddings, which it encodes and re-scores. A peer always gets
codes. Recall is the share of the matches of an exact `identify`, at its default threshold, that a
method keeps. A peer keeps a match if it finds any face as near by Hamming distance.
"""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.search.corpus import BITS, Corpus
from benchmarks.search.peers import Peer, peers
from benchmarks.search.timing import timed
from facebits import Embedder, Gallery

BATCH = 256
PEER_RECALL = 0.99
_SINGLES = 32
_STEP = 2 ** (1 / 8)  # between efforts, so that a peer works at most 9% harder than it must
_STEPS_A_POINT = 8


class Point(NamedTuple):
    form: str  # of the probes
    method: str
    ours: bool
    effort: int
    recall: float
    probes_a_second: float  # in batches
    latency: float  # seconds for one probe


class Task(NamedTuple):
    form: str
    matched: np.ndarray  # the probes that an exact search names
    scores: np.ndarray  # of their matches
    distances: np.ndarray
    probes: np.ndarray  # to time

    def as_codes(self, probes: np.ndarray) -> np.ndarray:
        return probes if self.form == "codes" else Embedder.default(BITS).encode(probes)


def measure(corpus: Corpus, graphs: list[str]) -> list[Point]:
    points = []
    with corpus.gallery() as gallery:
        tasks = [
            _task(
                gallery, "codes", Embedder.default(BITS).encode(corpus.mated), corpus.probes(BATCH)
            ),
            _task(gallery, "embeddings", corpus.mated, corpus.embeddings(BATCH)),
        ]
        for point in _points(corpus, gallery, graphs, tasks):
            print(
                f"{point.form:10} {point.method:18} effort {point.effort:5}  "
                f"recall {point.recall:7.2%}  {point.probes_a_second:8.1f} probes/s  "
                f"one probe {1e3 * point.latency:7.2f} ms",
                flush=True,
            )
            points.append(point)
    for task in tasks:
        _summarise([point for point in points if point.form == task.form])
    return points


def _task(gallery: Gallery, form: str, mated: np.ndarray, probes: np.ndarray) -> Task:
    exact = gallery.identify(**{form: mated}, method="exact")
    named = np.array([subject is not None for subject in exact.subjects])
    print(f"As {form}, {named.sum():,} mated probes match, within {exact.radius} bits.")
    scores, distances = np.array([(best[0].score, best[0].distance) for best in exact.candidates]).T
    return Task(form, mated[named], scores[named], distances[named], probes)


def _points(corpus: Corpus, gallery: Gallery, graphs: list[str], tasks) -> Iterator[Point]:
    for method, task in product(("exact", "auto"), tasks):
        yield _ours(gallery, task, method)
    for kind, recalls in {"ivf": (0.9, 0.99, 0.999), "hnsw": (0.9, 0.99)}.items():
        for recall in recalls if kind == "ivf" or "faiss" in graphs else ():
            built = gallery.build_index(kind, recall=recall)
            print(
                f"Asked for {recall:.1%}, {kind} measures {built.measured_recall:.2%} on its own."
            )
            yield from (_ours(gallery, task, kind, built.effort) for task in tasks)
    for peer in peers(corpus, gallery, graphs):
        for task in tasks:
            matched, probes = task.as_codes(task.matched), task.as_codes(task.probes)
            for effort, recall in _operating_points(peer, matched, task.distances):
                speeds = _speeds(partial(peer.search, effort=effort), probes)
                yield Point(task.form, peer.name, False, effort, recall, *speeds)


def _ours(gallery: Gallery, task: Task, method: str, effort: int = 0) -> Point:
    def search(batch: np.ndarray):
        return gallery.identify(**{task.form: batch}, method=method)

    ran, recall = method, 1.0
    if method != "exact":
        result = search(task.matched)
        kept = [best[0].score for best in result.candidates] >= task.scores
        ran, recall = result.method, float(kept.mean())
    return Point(task.form, f"facebits {ran}", True, effort, recall, *_speeds(search, task.probes))


def _operating_points(peer: Peer, matched, truth) -> Iterator[tuple[int, float]]:
    """A few efforts, up to the first that keeps 99%. A match found once counts as found."""
    if not peer.efforts:
        yield 0, 1.0
        return
    missed, effort, step = np.arange(len(truth)), peer.efforts.start, 0
    while effort in peer.efforts:
        missed = missed[peer.search(matched[missed], effort) > truth[missed]]
        recall = 1 - len(missed) / len(truth)
        if recall >= PEER_RECALL or step % _STEPS_A_POINT == 0:
            yield effort, recall
        if recall >= PEER_RECALL:
            return
        effort, step = math.ceil(effort * _STEP), step + 1


def _speeds(search, probes: np.ndarray) -> tuple[float, float]:
    search(probes[:2])
    batch = timed(lambda: search(probes), repeats=2)
    singles = timed(lambda: [search(probe[None]) for probe in probes[:_SINGLES]], repeats=1)
    return len(probes) / batch.seconds, singles.seconds / _SINGLES


def _summarise(points: list[Point]) -> None:
    good = [point for point in points if not point.ours and point.recall >= PEER_RECALL]
    peer = max(good, key=lambda point: point.probes_a_second)
    quickest = min(good, key=lambda point: point.latency)
    for point in points:
        if point.ours and point.recall >= PEER_RECALL:
            print(
                f"{point.method}, {point.form}, at {point.recall:.2%}: "
                f"{point.probes_a_second / peer.probes_a_second:.1f}x the throughput of "
                f"{peer.method} at {peer.recall:.2%}, and {quickest.latency / point.latency:.1f}x "
                f"lower latency than {quickest.method}"
            )
