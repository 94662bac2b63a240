"""The defaults on labelled real faces, beside peers that were tuned on the labels."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.clustering import peers
from facebits import Embedder, Gallery, Key, dlib_embedder


def run(file: Path, with_peers: bool) -> None:
    with np.load(file) as faces:
        embeddings, truth = faces["embeddings"].astype("f"), np.unique_inverse(faces["subjects"])[1]
        is_dlib = faces.get("model") == "dlib"
    shipped = dlib_embedder() if is_dlib else Embedder.default()
    rows = {
        "facebits": ours(embeddings, truth, shipped),
        "facebits, fitted embedder": ours(embeddings, truth, Embedder.fit(embeddings)),
        "facebits, without the key": ours(embeddings, truth, shipped, keyless=True),
        "facebits, dbscan": ours(embeddings, truth, shipped, method="dbscan"),
        **(
            {}
            if is_dlib
            else {"facebits, 256 bits": ours(embeddings, truth, Embedder.default(256))}
        ),
        **(peers.tuned(embeddings, truth) if with_peers else {}),
    }
    print(f"\n{file.name}: {len(truth):,} faces of {truth.max() + 1:,} people")
    for name, (pairwise, bcubed) in rows.items():
        print(f"  {name:28} {pairwise:6.2f} / {bcubed:6.2f}", flush=True)


def ours(embeddings, truth, embedder, keyless=False, **how) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        key = Key.generate()
        with Gallery.create(folder, embedder, key) as gallery:
            gallery.add(list(map(str, range(len(truth)))), embeddings=embeddings)
        with Gallery.open(folder, None if keyless else key) as gallery:
            return peers.scores(gallery.cluster(**how).labels, truth)
