import numpy as np
import pytest

from facebits import Embedded, Embedder, Filter
from facebits_core.errors import StateError
from facebits_indexer.cluster_scores import pairwise_f
from tests.oracle import hamming, ranked
from tests.serving import numbered, random_codes

IDS = numbered(300)
CODES = np.tile(random_codes(100), (3, 1))  # each three times, so that there are ties to break
PROBES = np.concatenate([CODES[:5], random_codes(45, seed=1)])
ROWS = np.arange(300)


@pytest.fixture
def filled(gallery):
    subjects = [f"person-{row % 7}" for row in ROWS]
    gallery.add(IDS, codes=CODES, subjects=subjects, metadata=[{"site": row % 3} for row in ROWS])
    return gallery


def pairs(found):
    """In the oracle's form."""
    assert all(distances.dtype == np.int32 for distances in found.distances)
    return [
        [(IDS.index(id), distance) for id, distance in zip(ids, distances.tolist(), strict=True)]
        for ids, distances in zip(found.ids, found.distances, strict=True)
    ]


def test_top_k_matches_the_oracle(filled):
    assert pairs(filled.search(codes=PROBES)) == ranked(PROBES, CODES, k=10)
    for k in (1, 37, 300, 10_000):
        found = filled.search(codes=PROBES, k=k)
        assert found.distances.shape == (50, min(k, 300))
        assert pairs(found) == ranked(PROBES, CODES, k=k)


def test_range_search_matches_the_oracle_and_includes_its_radius(filled):
    for radius in (0, int(hamming(PROBES[5:], CODES).min()), 490, 1024, 10**30):
        found = filled.range_search(codes=PROBES, radius=radius)
        assert pairs(found) == ranked(PROBES, CODES, radius=radius)


def test_a_filter_gives_the_nearest_of_the_faces_that_it_admits(filled):
    for among, allowed in [
        (Filter(), ROWS >= 0),
        (Filter(subjects=["person-1", "person-2", "unknown"]), np.isin(ROWS % 7, [1, 2])),
        (Filter(ids=["face-3", "face-250", "unknown"]), np.isin(ROWS, [3, 250])),
        (Filter(metadata={"site": 0}), ROWS % 3 == 0),
        (Filter(subjects="person-0", metadata={"site": 0}), ROWS % 21 == 0),
        (Filter(ids=[]), ROWS < 0),
        (Filter(subjects=[]), ROWS < 0),
    ]:
        nearest = filled.search(codes=PROBES, k=20, among=among)
        assert pairs(nearest) == ranked(PROBES, CODES, k=20, allowed=allowed)
        within = filled.range_search(codes=PROBES, radius=500, among=among)
        assert pairs(within) == ranked(PROBES, CODES, radius=500, allowed=allowed)


def test_candidates_are_the_nearest_subjects_each_by_its_nearest_face(filled):
    result = filled.identify(codes=PROBES, k=3, method="exact")
    for candidates, order in zip(result.candidates, ranked(PROBES, CODES), strict=True):
        best = {}
        for row, distance in order:
            best.setdefault(row % 7, (f"person-{row % 7}", IDS[row], distance, 1 - distance / 512))
        assert [candidate[:4] for candidate in candidates] == list(best.values())[:3]
    assert (result.method, result.rescored) == ("exact", False)


def test_a_stored_face_is_left_out_of_its_own_answer_but_its_copies_are_not(filled):
    rows = [0, 100, 299, 7]
    stored, others = [IDS[row] for row in rows], [row != ROWS for row in rows]

    def expected(among=True, **ask):
        return [
            ranked(CODES[[row]], CODES, allowed=allowed & among, **ask)[0]
            for row, allowed in zip(rows, others, strict=True)
        ]

    for k in (1, 5, 300):
        assert pairs(filled.search(stored=stored, k=k)) == expected(k=k)
    assert pairs(filled.range_search(stored=stored, radius=490)) == expected(radius=490)
    found = filled.search(stored=stored, k=300, among=Filter(metadata={"site": 0}))
    assert pairs(found) == expected(ROWS % 3 == 0, k=99)
    result = filled.identify(stored=stored, k=7, method="exact")
    for candidates, order in zip(result.candidates, expected(), strict=True):
        best = {}
        for row, distance in order:
            best.setdefault(row % 7, (IDS[row], distance))
        assert [candidate[1:3] for candidate in candidates] == list(best.values())
    alone = filled.identify(stored="face-0", among=Filter(ids="face-0"))
    assert (alone.subjects, alone.candidates) == ([None], [[]])


def test_identify_names_known_people_and_nobody_for_strangers(gallery, population):
    people = np.arange(50)
    names = [f"person-{person}" for person in people]
    faces = population.faces(np.tile(people, 3))
    gallery.add(IDS[:150], embeddings=faces, subjects=names * 3)
    probes = population.faces(np.arange(100))

    result = gallery.identify(embeddings=probes)
    named = list(zip(result.subjects[:50], names, strict=True))
    assert all(subject in (name, None) for subject, name in named)
    assert sum(subject == name for subject, name in named) >= 44
    assert result.subjects[50:] == [None] * 50
    assert gallery.identify(embeddings=probes, fpir=0.3).threshold < result.threshold
    assert result.rescored
    for subject, (best, *_) in zip(result.subjects, result.candidates, strict=True):
        assert (subject is not None) == (best.score >= result.threshold) == (best.chance <= 0.001)
    only = gallery.identify(embeddings=faces[:2], among=Filter(subjects="person-1"))
    assert only.subjects == [None, "person-1"]


def test_a_fixed_threshold_includes_its_own_value(gallery):
    gallery.add("a", codes=CODES[0])
    probe = CODES[0].copy()
    probe[0] ^= 0b111
    at, below = (gallery.identify(codes=probe, radius=radius) for radius in (3, 2))
    assert (at.subjects, at.radius) == (["a"], 3)  # a face with no subject is its own
    assert (below.subjects, below.candidates) == ([None], at.candidates)
    assert gallery.identify(codes=probe, radius=0).subjects == [None]
    score = at.candidates[0][0].score
    assert gallery.identify(codes=probe, threshold=score) == at
    assert gallery.identify(codes=probe, threshold=score + 1e-9).subjects == [None]
    assert gallery.identify(codes=~probe, threshold=0).subjects == [None]


def test_embeddings_that_name_their_model_go_into_a_gallery_made_for_it(place, population):
    gallery, faces = place.create(), population.faces(np.arange(20))
    gallery.add(IDS[:20], embeddings=Embedded(faces, "sface"))
    np.testing.assert_array_equal(gallery.codes(IDS[:20]), Embedder.default().encode(faces))
    result = gallery.identify(embeddings=Embedded(faces, "sface"))
    assert (result.subjects, result.rescored) == (IDS[:20], True)


def test_an_index_is_built_described_used_and_dropped(filled):
    pytest.importorskip("faiss")
    index = filled.build_index("ivf", recall=0.9)
    assert (index.kind, index.faces, index.target_recall) == ("ivf", 300, 0.9)
    assert filled.info().indexes == (index,)
    result = filled.identify(codes=CODES[:3], method="ivf")
    assert (result.subjects, result.method) == (["person-0", "person-1", "person-2"], "ivf")
    filled.drop_index("ivf")
    assert filled.info().indexes == ()
    with pytest.raises(StateError, match="no ivf index"):
        filled.search(codes=PROBES, method="ivf")


def test_cluster_groups_faces_by_person(gallery, population):
    people = np.concatenate([np.zeros(20, int), np.repeat(np.arange(1, 41), 5), np.arange(41, 61)])
    gallery.add(IDS[:240], embeddings=population.faces(people))
    groups = gallery.cluster()
    assert (groups.ids, groups.labels.dtype) == (IDS[:240], np.int64)
    assert pairwise_f(groups.labels, people) > 0.9
    assert np.bincount(groups.labels).argmax() == 0


def test_an_empty_gallery_answers(gallery):
    found = gallery.search(codes=PROBES[:2])
    assert (found.ids, found.distances.shape) == ([[], []], (2, 0))
    assert pairs(gallery.range_search(codes=PROBES[:2], radius=1024)) == [[], []]
    result = gallery.identify(codes=PROBES[:2])
    assert (result.subjects, result.candidates) == ([None, None], [[], []])
    groups = gallery.cluster()
    assert (groups.ids, groups.labels.shape, gallery.ids(), len(gallery)) == ([], (0,), [], 0)
    gallery.purge()


def test_no_probes_get_no_answers(filled):
    found = filled.search(codes=PROBES[:0], k=4)
    assert (found.ids, found.distances.shape) == ([], (0, 4))
    assert pairs(filled.range_search(embeddings=[], radius=9)) == []
    assert filled.identify(codes=[]).subjects == []
