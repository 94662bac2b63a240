"""The usual methods, each at the threshold that the true labels show to be its best."""

from collections.abc import Callable, Iterable

import numba
import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN

from facebits_indexer.cluster_scores import bcubed_f, pairwise_f

_ROUNDS = 20  # of Chinese Whispers; it has settled by then


def scores(labels: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    return 100 * pairwise_f(labels, truth), 100 * bcubed_f(labels, truth)


def best_of(groupings: Iterable[np.ndarray], truth: np.ndarray) -> tuple[float, float]:
    return max((scores(labels, truth) for labels in groupings), key=sum)


def tuned(embeddings: np.ndarray, truth: np.ndarray) -> dict[str, tuple[float, float]]:
    """On float embeddings and all their pairs, by cosine distance."""
    unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    apart = np.maximum(1 - unit @ unit.T, 1e-6)
    # From where strangers begin to crowd in, to well within the distance of mates.
    radii = np.median(apart[:256]) * np.linspace(0.3, 0.85, 34)
    left, right = np.nonzero(apart <= radii[-1])
    distances = apart[left, right]

    def graph(radius: float) -> csr_array:
        near = distances <= radius
        return csr_array((distances[near], (left[near], right[near])), apart.shape)

    def dbscan(radius: float, least: int) -> np.ndarray:
        labels = DBSCAN(radius, min_samples=least, metric="precomputed").fit_predict(graph(radius))
        return np.where(labels < 0, -1 - np.arange(len(labels)), labels)

    tree = linkage(apart[np.triu(np.ones(apart.shape, bool), 1)], "average")
    groupings = {
        "DBSCAN": (dbscan(radius, least) for radius in radii[:-6] for least in (2, 3, 5)),
        "Chinese Whispers": (chinese_whispers(graph(radius)) for radius in radii),
        "Average linkage": (fcluster(tree, radius, "distance") for radius in radii),
    }
    return {name: best_of(each, truth) for name, each in groupings.items()}


def on_graph(
    method: Callable[[csr_array], np.ndarray], rows: np.ndarray, near: np.ndarray
) -> np.ndarray:
    """Cluster the links of a table of neighbours that `near` marks."""
    left, right = np.nonzero(near)[0], rows[near]
    links = coo_array((np.ones(len(left), np.float32), (left, right)), (len(rows),) * 2).tocsr()
    return method(links + links.T)


def components(graph: csr_array) -> np.ndarray:
    """DBSCAN with two faces to a core."""
    return connected_components(graph, directed=False)[1]


def chinese_whispers(graph: csr_array) -> np.ndarray:
    """With equal weights, as dlib runs it."""
    order = np.random.default_rng(0).permutation(graph.shape[0])
    return _whisper(graph.indptr.astype(np.int64), graph.indices.astype(np.int64), order)


@numba.njit(cache=True)
def _whisper(starts: np.ndarray, others: np.ndarray, order: np.ndarray) -> np.ndarray:
    labels, votes = np.arange(len(order)), np.zeros(len(order), np.int32)
    for _ in range(_ROUNDS):
        changed = False
        for face in order:
            best = labels[face]
            for other in others[starts[face] : starts[face + 1]]:
                votes[labels[other]] += other != face
                if votes[labels[other]] > votes[best]:
                    best = labels[other]
            for other in others[starts[face] : starts[face + 1]]:
                votes[labels[other]] = 0
            changed |= best != labels[face]
            labels[face] = best
        if not changed:
            break
    return labels
