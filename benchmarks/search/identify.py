"""Recall against speed: `Gallery.identify` by each method, and each peer's bare 1-NN search.

Recall is the share of the matches of an exact `identify`, at its default threshold, for which a
method finds as near a face.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.search.corpus import Corpus
from benchmarks.search.peers import Peer, peers
from benchmarks.search.timing import timed
from facebits import Gallery

BATCH = 256
PEER_RECALL = 0.99
_SINGLES = 32
_STEP = 2 ** (1 / 8)  # between efforts, so that a peer works at most 9% harder than it must
_STEPS_A_POINT = 8


class Point(NamedTuple):
    method: str
    ours: bool
    effort: int
    recall: float
    probes_a_second: float  # in batches
    latency: float  # seconds for one probe


def measure(corpus: Corpus, graphs: list[str]) -> list[Point]:
    points = []
    with corpus.gallery() as gallery:
        exact = gallery.identify(codes=corpus.mated, method="exact")
        accepted = [subject is not None for subject in exact.subjects]
        matched = corpus.mated[accepted]
        truth = np.array([best[0].distance for best in exact.candidates])[accepted]
        print(f"The threshold is {exact.threshold}, and {len(truth):,} mated probes pass it.")
        for point in _points(corpus, gallery, graphs, matched, truth):
            print(
                f"{point.method:18} effort {point.effort:5}  recall {point.recall:7.2%}  "
                f"{point.probes_a_second:8.1f} probes/s  one probe {1e3 * point.latency:7.2f} ms",
                flush=True,
            )
            points.append(point)
    _summarise(points)
    return points


def _points(corpus: Corpus, gallery: Gallery, graphs: list[str], matched, truth) -> Iterator[Point]:
    probes = corpus.probes(BATCH)

    def ours(method: str, effort: int = 0) -> Point:
        def search(batch: np.ndarray):
            return gallery.identify(codes=batch, method=method)

        result = search(matched)
        nearest = np.array([best[0].distance for best in result.candidates])
        recall = float(np.mean(nearest <= truth))
        return Point(f"facebits {result.method}", True, effort, recall, *_speeds(search, probes))

    yield ours("exact")
    yield ours("auto")
    for kind, recalls in {"ivf": (0.9, 0.99, 0.999), "hnsw": (0.9, 0.99)}.items():
        for recall in recalls if kind == "ivf" or "faiss" in graphs else ():
            built = gallery.build_index(kind, recall=recall)
            print(
                f"Asked for {recall:.1%}, {kind} measures {built.measured_recall:.2%} on its own."
            )
            yield ours(kind, built.effort)
    for peer in peers(corpus, gallery, graphs):
        for effort, recall in _operating_points(peer, matched, truth):
            speeds = _speeds(partial(peer.search, effort=effort), probes)
            yield Point(peer.name, False, effort, recall, *speeds)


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
                f"{point.method} at {point.recall:.2%}: "
                f"{point.probes_a_second / peer.probes_a_second:.1f}x the throughput of "
                f"{peer.method} at {peer.recall:.2%}, and {quickest.latency / point.latency:.1f}x "
                f"lower latency than {quickest.method}"
            )
