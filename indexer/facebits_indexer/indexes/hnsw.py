"""FAISS's HNSW graph, over the distinct codes: copies of one code hide from it and slow it down."""

import math
from functools import partial
from typing import Any, Self

import numpy as np

from facebits_core.arrays import Codes, Distances, Flags, Rows
from facebits_core.progress import report
from facebits_embedder.compiled import run_jobs
from facebits_indexer.engines.faiss_gpu import FaissGpuEngine
from facebits_indexer.indexes.library import load_faiss, on_this_thread, on_threads
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found, require_room
from facebits_indexer.scan.planes import marked
from facebits_indexer.snapshot import Snapshot

_LINKS = 32  # of a node
_NODES_AT_ONCE = 1 << 15  # between chances to see Ctrl-C
_MAX_EFFORT = 1 << 14  # past this the graph is far slower than a scan


class Graph:
    """Effort is the number of candidates that a probe's walk keeps."""

    def __init__(self, graph: Any, starts: Rows, rows: Rows) -> None:
        self.max_effort = min(_MAX_EFFORT, graph.ntotal)
        self._graph = graph
        self._starts, self._rows = starts, rows  # node i stands for rows[starts[i] : starts[i + 1]]

    @staticmethod
    def build(snapshot: Snapshot, threads: int) -> tuple[Any, list[Rows]]:
        rows = snapshot.live_rows()
        codes = snapshot.codes_at(rows)
        whole = codes.view(f"V{codes.shape[1]}").ravel()
        _, firsts, copies = np.unique(whole, return_index=True, return_inverse=True)
        # Nodes go in shuffled, as a graph that is built in sorted order is badly connected.
        order = np.random.default_rng(0).permutation(len(firsts))
        nodes = np.argsort(order)[copies]
        if isinstance(snapshot.engine, FaissGpuEngine) and len(order) > _NODES_AT_ONCE:
            report("Building the index")
            graph = on_threads(partial(snapshot.engine.build_hnsw, codes[firsts[order]]), threads)
        else:
            graph = load_faiss().IndexBinaryHNSW(8 * codes.shape[1], _LINKS)
            for start in range(0, len(order), _NODES_AT_ONCE):
                report("Building the index", start, len(order))
                distinct = codes[firsts[order[start : start + _NODES_AT_ONCE]]]
                on_threads(partial(graph.add, distinct), threads)
        starts = np.concatenate([[0], np.cumsum(np.bincount(nodes))])
        return graph, [starts, rows[np.argsort(nodes, kind="stable")]]

    @classmethod
    def load(cls, built: Any, arrays: list[Rows], rows: int) -> Self:
        return cls(built, *arrays)

    def search(
        self, snapshot: Snapshot, probes: Codes, ask: Ask, effort: int, threads: int
    ) -> tuple[Found, Flags]:
        # FAISS's own selector loses hits, so removed faces are walked and then dropped.
        dilution = max(1.0, snapshot.rows / snapshot.faces)
        kept = max(effort, ask.k if ask.k <= self.max_effort and _by_rank(probes, ask) else 1)
        kept = min(self.max_effort, math.ceil(kept * dilution))
        distances, nodes = self._walk(probes, kept, threads)

        near = (nodes >= 0) & (distances <= ask.radius)  # beside node -1 the distance is negative
        probe, node, distance = np.nonzero(near)[0], nodes[near], distances[near]
        copies = self._starts[node + 1] - self._starts[node]
        enough = ask.k + snapshot.moment.counts.removed  # copies to be sure of k live ones
        copies = np.minimum(copies, enough)
        require_room(int(copies.sum()) - len(copies))
        skipped = np.repeat(self._starts[node] - (np.cumsum(copies) - copies), copies)
        rows = self._rows[skipped + np.arange(len(skipped))]
        live = marked(snapshot.moment.live, rows)
        counts = np.bincount(np.repeat(probe, copies)[live], minlength=len(probes))
        starts = np.concatenate([[0], np.cumsum(counts)])
        found = Found(starts, rows[live], np.repeat(distance, copies)[live])
        # A walk that never left the radius may have had no room for all that is in it.
        return found, (counts < ask.k) & (distances.max(axis=1) <= ask.radius)

    def _walk(self, probes: Codes, kept: int, threads: int) -> tuple[Distances, Rows]:
        parameters = load_faiss().SearchParametersHNSW(efSearch=kept)

        def walk(batch: Codes) -> Any:
            return on_this_thread(lambda: self._graph.search(batch, kept, params=parameters))

        walks = run_jobs(walk, np.array_split(probes, min(threads, len(probes))), threads)
        distances, nodes = (np.concatenate(part) for part in zip(*walks, strict=True))
        return distances, nodes


def _by_rank(probes: Codes, ask: Ask) -> bool:
    return bool(ask.radius == 8 * probes.shape[1])
