"""FAISS's and USearch's indexes, each as `search(probes, effort)`: the nearest distance found."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import faiss
import numpy as np
import usearch.index

from benchmarks.search.corpus import BITS, Corpus
from benchmarks.search.exact import flat_index
from facebits import Gallery
from facebits_indexer.indexes import ivf

_CHUNK = 1 << 18


class Peer(NamedTuple):
    name: str
    search: Callable[[np.ndarray, int], np.ndarray]
    efforts: range  # empty for an exact index


def peers(corpus: Corpus, gallery: Gallery, graphs: list[str]) -> Iterator[Peer]:
    """One at a time, since each holds a copy of the codes."""
    yield _faiss("FAISS flat", flat_index(corpus.codes()), lambda _: None, range(0))
    for lists in (1024, 4096, 16_384):
        if lists * 32 <= corpus.faces:
            yield _faiss(
                f"FAISS IVF {lists:,}",
                _inverted_file(corpus, lists),
                lambda effort: faiss.SearchParametersIVF(nprobe=effort),
                range(lists // 64, lists + 1),
            )
    if "faiss" in graphs:  # the gallery's file is FAISS's own graph, which spares a second build
        [file] = gallery.path.glob("*/hnsw-*.faiss")
        yield _faiss(
            "FAISS HNSW32",
            faiss.read_index_binary(str(file)),
            lambda effort: faiss.SearchParametersHNSW(efSearch=effort),
            range(128, 16_385),
        )
    if "usearch" in graphs:
        yield _usearch(corpus)


def _faiss(name: str, index, parameters, efforts: range) -> Peer:
    def search(probes: np.ndarray, effort: int) -> np.ndarray:
        distances, rows = index.search(probes, 1, params=parameters(effort))
        return np.where(rows >= 0, distances, BITS)[:, 0]

    return Peer(name, search, efforts)


def _inverted_file(corpus: Corpus, lists: int):
    """FAISS trains the smallest. Its k-means takes hours for the others, so ours stands in."""
    path = corpus.folder / f"ivf-{lists}.faiss"
    if path.exists():
        return faiss.read_index_binary(str(path))
    codes, threads = corpus.codes(), corpus.threads
    sample = np.array(codes[: lists * 64])
    if lists == 1024:
        index = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(BITS), BITS, lists)
        index.train(sample)
        centres = index.quantizer.reconstruct_n(0, lists)
    else:
        centres = ivf.train(sample, lists, threads)
    chunks = np.array_split(np.arange(len(codes)), -(-len(codes) // _CHUNK))
    index = ivf.fill(centres, ((rows, codes[rows]) for rows in chunks), threads)
    faiss.write_index_binary(index, str(path))
    return index


def _usearch(corpus: Corpus) -> Peer:
    index = usearch.index.Index(ndim=BITS, metric="hamming", dtype="b1")
    path = corpus.folder / "graph.usearch"
    if path.exists():
        index.load(path)
    else:
        index.add(np.arange(corpus.faces), np.array(corpus.codes()), threads=corpus.threads)
        index.save(path)

    def search(probes: np.ndarray, effort: int) -> np.ndarray:
        index.expansion_search = effort
        return index.search(probes, 1, threads=corpus.threads).distances.ravel()

    return Peer("USearch HNSW", search, range(128, 16_385))
