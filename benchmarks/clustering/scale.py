"""A large synthetic gallery, beside FAISS neighbour graphs that are clustered the usual ways."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.clustering import corpus, peers
from facebits import Embedder, Gallery, Key
from facebits_indexer.clusters import sketches
from facebits_indexer.clusters.means import Means, own_threads
from facebits_indexer.scan import nearest_among

_NEIGHBOURS = 20
_SAMPLE = 2000
_NEW = 100
_WARM_UP = 30_000
_THRESHOLDS = (0.47, 0.5, 0.53, 0.56)  # cosines
_TRAINING_A_LIST = 40


def run(
    truth: np.ndarray, seed: int, threads: int, graphs: tuple[str, ...], all_ways: bool
) -> None:
    embeddings, embedder, key = corpus.embeddings(truth, seed), Embedder.default(), Key.generate()
    codes, ids = embedder.encode(embeddings), list(map(str, range(len(truth))))
    print(f"{len(truth):,} faces of {truth.max() + 1:,} people, on {threads} threads")
    with tempfile.TemporaryDirectory() as folder, Gallery.create(folder, embedder, key) as gallery:

        def timed(name: str, key: Key | None, **how) -> tuple[float, np.ndarray]:
            # A process of its own shows what it takes of memory.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
                seconds, peak, labels = child.submit(_cluster, folder, key, threads, how).result()
            _show(name, seconds, peers.scores(labels, truth[: len(labels)]), f"{peak:,} MB")
            return seconds, labels

        gallery.add(ids[:_WARM_UP], codes=codes[:_WARM_UP])
        gallery.cluster(ignore_subjects=True)  # compiles the kernels
        gallery.add(ids[_WARM_UP:], codes=codes[_WARM_UP:])
        seconds, labels = timed("facebits", key)
        if all_ways:
            timed("facebits, without the key", None, ignore_subjects=True)
            timed("facebits, dbscan", key, ignore_subjects=True, method="dbscan")
            gallery.remove(ids[-_NEW:])
            gallery.purge()
            gallery.add(ids[-_NEW:], codes=codes[-_NEW:])
            timed(f"facebits, {_NEW} new faces", key, new_only=True)
            _recall(embedder, codes, truth, labels, threads)
    for graph in graphs:
        _peer(graph, embeddings, truth, threads, seconds)


def _cluster(
    folder: str, key: Key | None, threads: int, how: dict
) -> tuple[float, int, np.ndarray]:
    start = time.perf_counter()
    with Gallery.open(folder, key, threads=threads) as gallery:
        labels = gallery.cluster(**how).labels
    seconds, status = time.perf_counter() - start, Path("/proc/self/status").read_text()
    return seconds, int(status.split("VmHWM:")[1].split()[0]) * 1024 // 10**6, labels


def _recall(embedder: Embedder, codes, truth, labels, threads: int) -> None:
    """Of the faces whose nearest face, by an exact search, shows the same person."""
    nearest = nearest_among(codes, codes[:_SAMPLE], 2, threads)[0][:, 1]
    faces = np.flatnonzero(truth[:_SAMPLE] == truth[nearest])
    pairs = np.minimum(faces, nearest[faces]) << 32 | np.maximum(faces, nearest[faces])
    with own_threads():
        means = Means.of_each(len(codes), 128, lambda at: embedder.reconstruct(codes[at]), threads)
        for name, effort in (("quick", sketches.QUICK), ("thorough", sketches.THOROUGH)):
            low, high = sketches.links_from(means, np.arange(len(codes)), effort, 0.4, threads)
            print(f"  a {name} search links {np.isin(pairs, low << 32 | high).mean():.1%} to it")
    print(f"  {np.mean(labels[faces] == labels[nearest[faces]]):.1%} end in its cluster")


def _peer(graph: str, embeddings: np.ndarray, truth: np.ndarray, threads: int, ours: float) -> None:
    """`graph` is a FAISS factory string, then "@" and the values of nprobe or efSearch to try."""
    import faiss

    faiss.omp_set_num_threads(threads)
    factory, efforts = graph.split("@")
    points = embeddings - embeddings.mean(axis=0)
    faiss.normalize_L2(points)
    index = faiss.index_factory(points.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
    lists = faiss.try_extract_index_ivf(index)

    def build() -> None:
        if lists:
            lists.cp.niter = 10
            index.train(points[: _TRAINING_A_LIST * lists.nlist])
        index.add(points)

    built, _ = _time(build)
    for effort in efforts.split(","):
        faiss.ParameterSpace().set_index_parameter(
            index, "nprobe" if lists else "efSearch", int(effort)
        )
        searched, (cosines, rows) = _time(lambda: _search(index, points))
        for method in (peers.chinese_whispers, peers.components):
            tries = [
                _time(lambda: peers.on_graph(method, rows, cosines >= least))  # noqa: B023
                for least in _THRESHOLDS
            ]
            scored = [(peers.scores(labels, truth), seconds) for seconds, labels in tries]
            scores, grouped = max(scored, key=lambda each: sum(each[0]))
            seconds = built + searched + grouped  # the tuning is free
            _show(
                f"{factory} @{effort}, {method.__name__}", seconds, scores, f"{seconds / ours:.1f}x"
            )


def _search(index, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = [index.search(piece, _NEIGHBOURS) for piece in np.array_split(points, 32)]
    return tuple(map(np.concatenate, zip(*found, strict=True)))


def _time(work: Callable):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def _show(name: str, seconds: float, scores: tuple[float, float], note: str) -> None:
    print(f"  {name:52} {seconds:7.1f} s  F {scores[0]:.2f} / {scores[1]:.2f}  {note}", flush=True)
