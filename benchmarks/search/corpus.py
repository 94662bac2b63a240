"""Real probes among synthetic distractors, kept in a work folder between runs.

The gallery holds the first LFW photo of everyone with two or more, at random places among Gaussian
distractors with LFW's mean and covariance. Mated probes are those people's next five photos, and
strangers are the people with one photo.
"""

from pathlib import Path

import numpy as np

from facebits import Embedder, Gallery

BITS = 1024
_CHUNK = 1 << 18


class Corpus:
    def __init__(self, reference: Path, faces: int, work: Path, threads: int) -> None:
        self.faces, self.threads = faces, threads
        self.folder = work / str(faces)
        self.folder.mkdir(parents=True, exist_ok=True)
        with np.load(reference) as lfw:
            embeddings, subjects = lfw["embeddings"], lfw["subjects"]
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        _, firsts, people, photos = np.unique(subjects, True, True, True)
        turn = np.arange(len(subjects)) - firsts[people]
        shuffle = np.random.default_rng(0).permutation
        self._population = embeddings[firsts]
        self._enrolled = shuffle(embeddings[firsts[photos > 1]])[:faces]
        self.mated = shuffle(embeddings[(turn > 0) & (turn <= 5)])
        self._strangers = shuffle(embeddings[firsts[photos == 1]])

    def embeddings(self, count: int) -> np.ndarray:
        """Mated probes and strangers in turn."""
        both = np.stack([self.mated[:count], self._strangers[:count]], axis=1)
        return both.reshape(2 * count, -1)[:count]

    def probes(self, count: int, bits: int = BITS) -> np.ndarray:
        return Embedder.default(bits).encode(self.embeddings(count))

    def codes(self, bits: int = BITS) -> np.ndarray:
        path = self.folder / f"codes-{bits}.npy"
        if not path.exists():
            np.save(path.with_suffix(".part.npy"), self._encode(Embedder.default(bits)))
            path.with_suffix(".part.npy").rename(path)
        return np.load(path, mmap_mode="r")

    def gallery(self, bits: int = BITS) -> Gallery:
        """Face n has the id "face-n". One in eight has the subject and metadata for filters."""
        path = self.folder / f"gallery-{bits}"
        if not path.exists():
            Gallery.create(path, Embedder.default(bits)).close()
        gallery = Gallery.open(path, threads=self.threads)
        codes = self.codes(bits) if len(gallery) < self.faces else None
        for start in range(len(gallery), self.faces, _CHUNK):
            rows = range(start, min(start + _CHUNK, self.faces))
            gallery.add(
                [f"face-{row}" for row in rows],
                codes=codes[rows.start : rows.stop],
                subjects=[None if row % 8 else f"subject-{row}" for row in rows],
                metadata=[None if row % 8 else {"site": row // 8 % 12} for row in rows],
            )
        return gallery

    def _encode(self, embedder: Embedder) -> np.ndarray:
        random = np.random.default_rng(1)
        mean = self._population.mean(axis=0)
        factor = np.linalg.cholesky(np.cov(self._population.T)).T.astype(np.float32)
        codes = np.empty((self.faces, embedder.bits // 8), np.uint8)
        for start in range(0, self.faces, _CHUNK):
            noise = random.standard_normal((min(_CHUNK, self.faces - start), len(mean)), np.float32)
            codes[start : start + _CHUNK] = embedder.encode(noise @ factor + mean)
        places = random.choice(self.faces, len(self._enrolled), replace=False)
        codes[places] = embedder.encode(self._enrolled)
        return codes
