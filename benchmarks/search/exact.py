"""Exact search against FAISS's flat index. Every distance must agree."""

from functools import partial

import faiss
import numpy as np

from benchmarks.search.corpus import BITS, Corpus
from benchmarks.search.timing import timed
from facebits import Filter, Gallery

_RADIUS = 360  # a few dozen matches a probe among a million faces


def flat_index(codes: np.ndarray) -> faiss.IndexBinaryFlat:
    flat = faiss.IndexBinaryFlat(8 * codes.shape[1])
    flat.add(codes)
    return flat


def top_k(corpus: Corpus, bits: int, cases: list[tuple[int, int]]) -> None:
    with corpus.gallery(bits) as gallery:
        flat = flat_index(corpus.codes(bits))
        for count, k in cases:
            probes = corpus.probes(count, bits)
            label = f"{bits:4} bits, {count:3} probes, k = {k}"
            _compare_top_k(label, gallery, flat, probes, k)


def range_and_filters(corpus: Corpus) -> None:
    with corpus.gallery() as gallery:
        flat, probes = flat_index(corpus.codes()), corpus.probes(64)
        ours = partial(gallery.range_search, codes=probes, radius=_RADIUS)
        theirs = partial(flat.range_search, probes, _RADIUS + 1)  # FAISS's radius is strict
        starts, distances, _ = theirs()
        expected = [np.sort(part) for part in np.split(distances, starts[1:-1].astype(int))]
        _require(all(map(np.array_equal, ours().distances, expected)))
        _report(f"{BITS} bits,  64 probes, radius {_RADIUS}", ours, theirs)

        rows = np.arange(corpus.faces)
        few = np.random.default_rng(0).choice(rows[::8], min(1000, corpus.faces // 8), False)
        for label, among, admitted in [
            ("1,000 subjects", Filter(subjects=[f"subject-{row}" for row in few]), few),
            ("1,000 ids", Filter(ids=[f"face-{row}" for row in few]), few),
            ("metadata, 1% of faces", Filter(metadata={"site": 0}), rows[::96]),
        ]:
            bitmap = np.packbits(np.isin(rows, admitted), bitorder="little")
            selector = faiss.IDSelectorBitmap(bitmap)
            parameters = faiss.SearchParameters(sel=selector)
            _compare_top_k(f"64 probes among {label}", gallery, flat, probes, 10, among, parameters)


def _compare_top_k(label, gallery: Gallery, flat, probes, k, among=None, parameters=None) -> None:
    ours = partial(gallery.search, codes=probes, k=k, among=among)
    theirs = partial(flat.search, probes, k, params=parameters)
    _require(np.array_equal(ours().distances, theirs()[0]))
    _report(label, ours, theirs)


def _report(label: str, ours, theirs) -> None:
    our_time, their_time = timed(ours), timed(theirs)
    ratio = their_time.seconds / our_time.seconds
    print(f"{label:42} ours {our_time}   FAISS flat {their_time}  {ratio:6.2f}x", flush=True)


def _require(agreed: bool) -> None:
    if not agreed:
        raise SystemExit("The distances differ from FAISS's.")
