"""The gallery against a dictionary. What users see of it is in tests/scenarios."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from facebits import Embedder, Filter, Gallery, Key
from tests.oracle import ranked

BITS = 136
SUBJECTS = [None, "ann", "bo", "Çağla", "7"]  # "7" is also an id
METADATA = [None, {"site": "north"}, {"site": "south", "floor": 1}, {"floor": 1.0}, {"floor": True}]


def as_pairs(found, rows):
    return [
        [(rows[id_], distance) for id_, distance in zip(ids, distances.tolist(), strict=True)]
        for ids, distances in zip(found.ids, found.distances, strict=True)
    ]


class AgainstADictionary(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path, self.key = Path(self.folder.name, "gallery"), None
        self.gallery = Gallery.create(self.path, Embedder.default(BITS))
        self.faces = {}  # id: code, subject, metadata; in the order stored
        self.random = np.random.default_rng(0)

    def teardown(self):
        self.gallery.close()
        self.folder.cleanup()

    def some_ids(self, count):
        return [str(n) for n in self.random.choice(max(20, 2 * count), count, replace=False)]

    @rule(count=st.sampled_from([0, 1, 1, 2, 7, 300, 4200]))
    def add(self, count):
        ids = self.some_ids(count)
        codes = self.random.integers(0, 256, (count, BITS // 8), np.uint8)
        subjects = [SUBJECTS[n] for n in self.random.integers(5, size=count)]
        metadata = [METADATA[n] for n in self.random.integers(5, size=count)]
        added = self.gallery.add(ids, codes=codes, subjects=subjects, metadata=metadata)
        replaced = sum(self.faces.pop(id_, None) is not None for id_ in ids)
        assert (added.new, added.replaced) == (count - replaced, replaced)
        self.faces.update(zip(ids, zip(codes, subjects, metadata, strict=True), strict=True))

    @rule(count=st.sampled_from([1, 10, 2000]))
    def remove(self, count):
        ids = self.some_ids(count)
        assert self.gallery.remove(ids) == sum(self.faces.pop(id_, None) is not None for id_ in ids)

    @rule(action=st.sampled_from(["reopen", "purge", "rotate", "unkey"]))
    def housekeep(self, action):
        if action == "reopen":
            self.gallery.close()
            self.gallery = Gallery.open(self.path, self.key)
        elif action == "purge":
            self.gallery.purge()
        else:
            self.key = Key(self.random.bytes(32)) if action == "rotate" else None
            self.gallery.rotate_key(self.key)

    @rule(by=st.sampled_from(["nothing", "ids", "subjects", "site", "floor", "two"]))
    def search(self, by):
        some = self.some_ids(9)
        among, admits = {
            "nothing": (None, lambda id_, subject, fields: True),
            "ids": (Filter(ids=some), lambda id_, subject, fields: id_ in some),
            "subjects": (
                Filter(subjects=["bo", "7", "nobody"]),
                lambda id_, subject, fields: (subject or id_) in ("bo", "7"),
            ),
            "site": (
                Filter(metadata={"site": "north"}),
                lambda id_, subject, fields: fields is METADATA[1],
            ),
            "floor": (
                Filter(metadata={"floor": 1}),
                lambda id_, subject, fields: fields is METADATA[2] or fields is METADATA[3],
            ),
            "two": (
                Filter(subjects="ann", metadata={"floor": True}),
                lambda id_, subject, fields: subject == "ann" and fields is METADATA[4],
            ),
        }[by]
        ids = list(self.faces)
        rows = {id_: row for row, id_ in enumerate(ids)}
        codes = np.array([face[0] for face in self.faces.values()], np.uint8).reshape(-1, BITS // 8)
        allowed = np.array([admits(id_, *face[1:]) for id_, face in self.faces.items()], bool)
        probes = self.random.integers(0, 256, (3, BITS // 8), np.uint8)

        found = self.gallery.search(codes=probes, k=12, among=among)
        assert as_pairs(found, rows) == ranked(probes, codes, 12, None, allowed)
        found = self.gallery.range_search(codes=probes, radius=60, among=among)
        assert as_pairs(found, rows) == ranked(probes, codes, None, 60, allowed)
        result = self.gallery.identify(codes=probes, radius=52, k=6, among=among)
        for probe, pairs in enumerate(ranked(probes, codes, None, None, allowed)):
            best = {}
            for row, distance in pairs:
                subject = self.faces[ids[row]][1] or ids[row]
                best.setdefault(subject, (subject, ids[row], distance))
            expected = list(best.values())[:6]
            assert [candidate[:3] for candidate in result.candidates[probe]] == expected
            passed = expected and expected[0][2] <= 52
            assert result.subjects[probe] == (expected[0][0] if passed else None)

    @invariant()
    def holds_the_same_faces(self):
        assert self.gallery.ids() == list(self.faces)
        subjects = [face[1] for face in self.faces.values()]
        info = self.gallery.info()
        assert info.faces == len(self.gallery) == len(self.faces)
        assert info.subjects == subjects.count(None) + len(set(subjects) - {None})
        some = list(self.faces)[:: -max(1, len(self.faces) // 20)]
        for face, code in zip(self.gallery.faces(some), self.gallery.codes(some), strict=True):
            expected = self.faces[face.id]
            assert (code.tolist(), face.subject) == (expected[0].tolist(), expected[1])
            assert face.metadata == (expected[2] or {})


TestAgainstADictionary = AgainstADictionary.TestCase
TestAgainstADictionary.settings = settings(max_examples=12, stateful_step_count=14)


@pytest.fixture
def gallery(tmp_path):
    with Gallery.create(tmp_path / "gallery", Embedder.default(BITS)) as gallery:
        yield gallery


def test_a_subject_with_very_many_faces_does_not_hide_the_next(gallery):
    codes = np.zeros((3002, BITS // 8), np.uint8)
    codes[-2:, 0] = 1, 3
    gallery.add(map(str, range(3002)), codes=codes, subjects=["many"] * 3000 + ["next", "last"])
    result = gallery.identify(codes=codes[0], k=3, radius=0)
    best = [candidate[:3] for candidate in result.candidates[0]]
    assert best == [("many", "0", 0), ("next", "3000", 1), ("last", "3001", 2)]


def test_a_narrow_filter_gives_the_same_answers_before_and_after_its_codes_are_copied(gallery):
    codes = np.random.default_rng(0).integers(0, 256, (9000, BITS // 8), np.uint8)
    gallery.add(map(str, range(9000)), codes=codes)
    allowed = np.arange(9000) % 20 == 0
    among = Filter(ids=map(str, np.flatnonzero(allowed)))
    rows = {str(row): row for row in range(9000)}
    for probes in (codes[:1], codes[:40], codes[:1]):
        found = gallery.search(codes=probes, k=5, among=among)
        assert as_pairs(found, rows) == ranked(probes, codes, 5, None, allowed)
