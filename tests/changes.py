"""Random changes to a gallery, and what a dictionary says that it holds after them."""

from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from facebits import Embedder, Gallery, Key

KINDS = ("add", "remove", "purge", "index", "rotate", "restore")
BITS = 256
_IDS = 3000


@cache
def small_embedder():
    return Embedder.fit(np.random.default_rng(0).standard_normal((200, 16)), BITS)


@dataclass(frozen=True)
class Contents:
    faces: dict = field(default_factory=dict)  # by id: code, subject, metadata
    key: Key | None = None


class History:
    """A gallery at `path`, and a backup of how it began."""

    def __init__(self, path, backup, seed):
        self.path, self.backup, self.random = path, backup, np.random.default_rng(seed)
        self._keys = {None: None}
        Gallery.create(path, small_embedder()).close()
        first = "add", self._faces(_IDS // 2)
        self.make(first, Contents())
        self.first = self.after(first, Contents())
        with Gallery.open(path) as gallery:
            gallery.backup(backup)

    def draw(self, kind):
        if kind == "add":  # some are new, and some replace a face
            return kind, self._faces(self.random.choice([1, 30, 600]))
        if kind == "remove":
            return kind, self._ids(self.random.choice([10, 300]))
        if kind == "rotate":
            key = Key.generate()
            self._keys[key.fingerprint] = key
            return kind, key
        return kind, self.random.choice(["ivf", "hnsw"], p=[0.8, 0.2]).item()

    def make(self, change, before):
        kind, detail = change
        if kind == "restore":
            Gallery.restore(self.backup, self.path, replace=True)
            return
        with Gallery.open(self.path, before.key, threads=1) as gallery:
            if kind == "add":
                codes, subjects, metadata = zip(*detail.values(), strict=True)
                codes = np.frombuffer(b"".join(codes), np.uint8).reshape(len(detail), -1)
                gallery.add(list(detail), codes=codes, subjects=subjects, metadata=metadata)
            elif kind == "remove":
                gallery.remove(detail)
            elif kind == "purge":
                gallery.purge()
            elif kind == "index":
                gallery.build_index(detail, recall=0.5)
            else:
                gallery.rotate_key(detail)

    def after(self, change, before):
        kind, detail = change
        if kind == "add":
            return replace(before, faces=before.faces | detail)
        if kind == "remove":
            left = before.faces.keys() - set(detail)
            return replace(before, faces={id_: before.faces[id_] for id_ in left})
        if kind == "rotate":
            return replace(before, key=detail)
        return self.first if kind == "restore" else before

    def key(self):
        with Gallery.open(self.path) as gallery:
            return self._keys[gallery.info().key_fingerprint]

    def contents(self):
        """As the gallery has them. It must also pass its check, and find its faces."""
        key = self.key()
        with Gallery.open(self.path, key, threads=1) as gallery:
            ids = gallery.ids()
            codes = gallery.codes(ids)
            assert gallery.check() == len(ids) == len(set(ids))
            assert gallery.search(codes=codes[-8:], k=1).ids == [[id_] for id_ in ids[-8:]]
            rows = zip(gallery.faces(ids), map(bytes, codes), strict=True)
            return Contents({f.id: (code, f.subject, f.metadata) for f, code in rows}, key)

    def _ids(self, count):
        return [f"face-{n}" for n in self.random.choice(_IDS, count, replace=False)]

    def _faces(self, count):
        marks = self.random.integers(10**9, size=count).tolist()
        return {
            id_: (self.random.bytes(BITS // 8), f"subject-{mark}", {"mark": mark})
            for id_, mark in zip(self._ids(count), marks, strict=True)
        }
