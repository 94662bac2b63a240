"""Any sequence of changes leaves a gallery holding what a dictionary would."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from facebits import Filter, Gallery, Key
from facebits_core.errors import InputError
from tests import oracle
from tests.changes import BITS, small_embedder

CODES = np.random.default_rng(0).integers(0, 256, (12, BITS // 8), np.uint8)
ids = st.sampled_from(["a", "b", "c", "007", "Zoë", "李", "a/b#2", "x" * 600])
subjects = st.sampled_from(["Ada", "Grace", "a", "Ωμέγα"])
faces = st.tuples(
    st.integers(0, len(CODES) - 1),
    st.none() | subjects,
    st.sampled_from([{}, {"site": 1}, {"site": 2, "note": "é" * 3000}]),
)


class Machine(RuleBasedStateMachine):
    """The dictionary has each id's code, subject and metadata, in the order stored."""

    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.backup = Path(self.scratch.name, "backup")
        self.gallery = Gallery.create(Path(self.scratch.name, "gallery"), small_embedder())
        self.faces, self.key, self.backed_up = {}, None, None

    def teardown(self):
        self.gallery.close()
        self.scratch.cleanup()

    @rule(new=st.dictionaries(ids, faces, min_size=1))
    def add(self, new):
        rows, named, metadata = zip(*new.values(), strict=True)
        added = self.gallery.add(list(new), codes=CODES[[*rows]], subjects=named, metadata=metadata)
        assert (added.new, added.replaced) == (
            len(new - self.faces.keys()),
            len(new & self.faces.keys()),
        )
        self.put(new)

    @rule(good=ids)
    def add_in_vain(self, good):
        with pytest.raises(InputError):
            self.gallery.add([good, ""], codes=CODES[:2])

    @rule(gone=st.lists(ids, max_size=3))
    def remove(self, gone):
        assert self.gallery.remove(gone) == sum(bool(self.faces.pop(id_, None)) for id_ in gone)

    @rule(subject=subjects)
    def remove_subject(self, subject):
        gone = [self.faces.pop(id_) for id_ in self.ids_of(subject)]
        assert self.gallery.remove_subjects(subject) == len(gone)

    @rule(old=subjects, new=subjects)
    def rename_or_merge(self, old, new):
        moved = {id_: (self.faces[id_][0], new, self.faces[id_][2]) for id_ in self.ids_of(old)}
        if moved and old != new:
            if self.ids_of(new):
                assert self.gallery.merge_subjects([old], into=new) == len(moved)
            else:
                assert self.gallery.rename_subject(old, new) == len(moved)
            self.put(moved)

    @rule()
    def purge(self):
        self.gallery.purge()
        assert self.gallery.info().removed == 0

    @rule(keyed=st.booleans())
    def rotate(self, keyed):
        self.key = Key.generate() if keyed else None
        self.gallery.rotate_key(self.key)

    @precondition(lambda self: self.faces)
    @rule()
    def build_index(self):
        self.gallery.build_index("ivf")

    @rule()
    def reopen(self):
        self.gallery.close()
        self.gallery = Gallery.open(self.gallery.path, self.key)
        assert self.gallery.check() == len(self.faces)

    @rule()
    def back_up(self):
        assert self.gallery.backup(self.backup) == len(self.faces)
        self.backed_up = dict(self.faces), self.key

    @precondition(lambda self: self.backed_up)
    @rule()
    def restore(self):
        Gallery.restore(self.backup, self.gallery.path, replace=True)
        self.faces, key = dict(self.backed_up[0]), self.backed_up[1]
        if key != self.key:
            self.gallery, self.key = Gallery.open(self.gallery.path, key), key

    @invariant()
    def holds_the_same(self):
        gallery, listed = self.gallery, list(self.faces)
        codes = CODES[[row for row, _, _ in self.faces.values()]]
        assert (gallery.ids(), len(gallery)) == (listed, len(listed))
        assert np.array_equal(gallery.codes(listed), codes)
        stored = [(face.subject, face.metadata) for face in gallery.faces(listed)]
        assert stored == [face[1:] for face in self.faces.values()]
        assert gallery.subjects() == Counter(face[1] or id_ for id_, face in self.faces.items())
        at_site = [id_ for id_, face in self.faces.items() if face[2].get("site") == 1]
        assert gallery.ids(among=Filter(metadata={"site": 1})) == at_site
        nearest = [[listed[row] for row, _ in near] for near in oracle.ranked(CODES, codes, k=3)]
        for method in ["exact", *(index.kind for index in gallery.info().indexes)]:
            assert gallery.search(codes=CODES, k=3, method=method).ids == nearest

    def ids_of(self, subject):
        return [id_ for id_, face in self.faces.items() if (face[1] or id_) == subject]

    def put(self, new):
        self.faces = {id_: face for id_, face in self.faces.items() if id_ not in new} | new


TestGallery = Machine.TestCase
TestGallery.settings = settings(max_examples=7, stateful_step_count=30)
