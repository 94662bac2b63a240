"""faiss-gpu's flat index and CAGRA. They are used only when asked for by name."""

import threading
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from facebits_core.arrays import Codes, Rows, Words
from facebits_core.errors import UnavailableError
from facebits_indexer.engines import Engine
from facebits_indexer.scan import Ask
from facebits_indexer.scan.hits import Found, patch

if TYPE_CHECKING:
    from facebits_indexer.generation import Generation
    from facebits_indexer.snapshot import Snapshot

_MAX_K = 2048  # past this FAISS aborts the process
_SPARES = 32  # neighbours past the k-th, among which its ties nearly always end
_ROWS_AT_ONCE = 1 << 20


class FaissGpuEngine(Engine):
    """The flat index finds the k nearest of all live faces. The CPU does what it cannot."""

    def __init__(self) -> None:
        faiss: Any = find_spec("faiss") and import_module("faiss")
        if not hasattr(faiss, "GpuIndexBinaryFlat") or not faiss.get_num_gpus():
            raise UnavailableError('The device faiss-gpu needs a CUDA GPU and the "gpu" extra.')
        self._faiss, self._resources = faiss, faiss.StandardGpuResources()
        self._flats: WeakKeyDictionary[Generation, tuple[Words, Rows, Any]] = WeakKeyDictionary()
        self._lock = threading.Lock()  # neither index is safe for threads

    def scan(
        self, snapshot: "Snapshot", mask: Words, probes: Codes, ask: Ask, threads: int
    ) -> Found:
        deep, by_rank = ask.k + _SPARES, ask.radius >= 8 * probes.shape[1]
        fits = len(probes) and by_rank and deep <= min(_MAX_K, snapshot.faces)
        if not fits or mask is not snapshot.moment.live:
            return super().scan(snapshot, mask, probes, ask, threads)
        with self._lock:
            rows, flat = self._flat(snapshot)
            distances, places = flat.search(np.ascontiguousarray(probes), deep)
        best = np.lexsort((places, distances))[:, : ask.k]  # FAISS breaks ties as it likes
        kept = (np.take_along_axis(each, best, 1).ravel() for each in (rows[places], distances))
        found = Found(np.arange(len(probes) + 1) * ask.k, *kept)
        if (tied := distances[:, ask.k - 1] == distances[:, -1]).any():
            return patch(found, tied, super().scan(snapshot, mask, probes[tied], ask, threads))
        return found

    def build_hnsw(self, codes: Codes) -> Any:
        """A graph for the CPU. CAGRA takes all codes in one call, and borrows their memory."""
        if not hasattr(self._faiss, "GpuIndexBinaryCagra"):
            raise UnavailableError(
                "Building hnsw with faiss-gpu needs the package faiss-gpu-cuvs in its place."
            )
        with self._lock:
            graph = self._faiss.GpuIndexBinaryCagra(self._resources, 8 * codes.shape[1])
            graph.train(codes)
            return self._faiss.index_binary_gpu_to_cpu(graph)

    def _flat(self, snapshot: "Snapshot") -> tuple[Rows, Any]:
        """It cannot remove, so it is filled anew after each write."""
        generation, live = snapshot.generation, snapshot.moment.live
        if generation not in self._flats or self._flats[generation][0] is not live:
            self._flats.pop(generation, None)
            flat = self._faiss.GpuIndexBinaryFlat(self._resources, snapshot.store.settings.bits)
            for rows in snapshot.live_rows_by(_ROWS_AT_ONCE):
                with snapshot.store.reading() as txn:
                    flat.add(snapshot.store.codes.take(txn, rows))
            self._flats[generation] = live, snapshot.live_rows(), flat
        return self._flats[generation][1:]
