import tracemalloc
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits import Embedder, Gallery, Key
from facebits_core.errors import InputError, WrongKeyError
from facebits_indexer.duplicates import links
from facebits_indexer.duplicates.bit_sums import BitSums
from facebits_indexer.duplicates.links import Links, forest, rooted
from tests.oracle import KINDS, awkward_codes, hamming
from tests.people import Crowd

EMBEDDER = Embedder.default()


@pytest.fixture
def make(tmp_path):
    numbers = count()

    def create(faces, subjects=None, key=None, embedder=EMBEDDER):
        gallery = Gallery.create(tmp_path / f"g{next(numbers)}", embedder, key)
        form = "codes" if faces.dtype == np.uint8 else "embeddings"
        gallery.add([f"f{n}" for n in range(len(faces))], **{form: faces}, subjects=subjects)
        return gallery

    return create


@pytest.fixture
def staff():
    """Four photos each of 100 people."""
    return Crowd().photos(np.arange(400) // 4), [f"p{n // 4}" for n in range(400)]


def brief(found):
    return sorted((each.kind, each.id, each.other_subject) for each in found)


def resaved(embedding):
    return embedding + 0.02 * np.random.default_rng(1).standard_normal(embedding.shape, np.float32)


def test_a_clean_gallery_has_no_findings(make, staff):
    assert make(*staff).duplicates() == []
    assert make(Crowd().strangers(3000)).duplicates() == []


def test_of_a_photos_copies_one_with_a_subject_is_left(make):
    gallery = make(Crowd().strangers(2)[[0, 0, 0, 1, 1]], [None, "Ada", None, None, None])
    found = gallery.duplicates(kinds="same-photo")
    groups = {each.id: each.group for each in found}
    assert sorted(groups) == ["f0", "f2", "f4"]
    assert groups["f0"] == groups["f2"] != groups["f4"]


@pytest.mark.parametrize("faces", [0, 1, 2])
def test_tiny_galleries(make, staff, faces):
    tiny = make(staff[0][:faces], staff[1][:faces])
    assert tiny.duplicates() == []
    assert len(tiny.duplicates(make(*staff), kinds="same-photo")) == faces
    assert len(make(*staff).duplicates(tiny, kinds="same-person")) == min(faces, 1)


@pytest.mark.parametrize("key", [None, Key.generate()])
def test_each_fault_is_found_as_what_it_is_and_needs_no_key(make, staff, key):
    faces, subjects = staff
    faces[3] = resaved(faces[0])
    subjects[6:8] = ["p1 again"] * 2
    subjects[8] = "p3"
    subjects[20:24] = ["p4"] * 4
    with Gallery.open(make(faces, subjects, key).path) as gallery:
        found = gallery.duplicates()
        assert brief(gallery.duplicates(kinds="two-people"))[-1] == ("two-people", "f8", "p3")
    [twice] = [each for each in found if each.kind == "same-person"]
    assert (twice.subject, twice.other_subject) == ("p1 again", "p1")
    assert brief(set(found) - {twice}) == [
        ("same-photo", "f3", "p0"),
        *[("two-people", f"f{n}", "p4") for n in range(20, 24)],
        ("wrong-subject", "f8", "p2"),
    ]
    assert [each.confidence for each in found] == sorted(
        (e.confidence for e in found), reverse=True
    )
    assert len({each.group for each in found}) == 4
    codes = EMBEDDER.encode(faces)
    for each in found:
        differing = codes[int(each.id[1:])] ^ codes[int(each.other_id[1:])]
        assert each.distance == np.bitwise_count(differing).sum()


def test_of_two_faces_the_misfiled_one_is_blamed_even_if_it_came_first(make, staff):
    faces, subjects = staff
    subjects[0] = "p50"
    gallery = make(faces, subjects)
    gallery.remove(["f200", "f201", "f202"])
    assert brief(gallery.duplicates()) == [("wrong-subject", "f0", "p0")]


def test_a_gallery_in_which_everyone_is_enrolled_twice(make):
    faces = Crowd().photos(np.arange(600) % 300)
    found = make(faces, [f"s{n}" for n in range(600)]).duplicates()
    assert brief(found) == sorted(("same-person", f"f{n + 300}", f"s{n}") for n in range(300))


def test_photos_of_one_session_are_no_copies(make):
    faces = Crowd(alike=0.93).photos(np.arange(200) // 2)
    faces[1] = faces[0]
    found = make(faces, [f"p{n // 2}" for n in range(200)]).duplicates()
    assert brief(found) == [("same-photo", "f1", "p0")]


def test_a_copy_is_less_sure_among_many_photos_that_are_nearly_as_alike(make):
    bursts = Crowd(1, alike=0.86).photos(np.arange(1000) // 2)
    pair = EMBEDDER.encode(Crowd().strangers(1)).repeat(2, axis=0)
    pair[1, :18] ^= 255
    crowded = make(np.concatenate([pair, EMBEDDER.encode(bursts)]))
    assert len(make(pair).duplicates(kinds="same-photo")) == 1
    assert crowded.duplicates(kinds="same-photo") == []


def test_a_face_with_no_subject_is_its_own_and_a_copy_is_listed_once(make, staff):
    faces = staff[0][[0, 1, 4, 4, 8, 9]]
    gallery = make(faces, [None, None, None, None, None, "f4"])
    assert brief(gallery.duplicates()) == [("same-person", "f1", None), ("same-photo", "f3", None)]
    assert [each.id for each in gallery.duplicates(kinds="same-person")] == ["f3", "f1"]
    gallery.remove("f0")
    assert brief(gallery.duplicates()) == [("same-photo", "f3", None)]


@pytest.mark.parametrize("subjects", ["none", "one", "each"])
def test_equal_codes_cost_a_finding_each(make, staff, subjects):
    size = 10_000
    names = {"none": None, "one": ["p"] * size, "each": list(map(str, range(size)))}[subjects]
    gallery = make(EMBEDDER.encode(staff[0][:1]).repeat(size, axis=0), names)
    make(*staff).duplicates()  # compiling takes memory too
    tracemalloc.start()
    found = gallery.duplicates()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found) == (size - 1) * (2 if subjects == "each" else 1)
    assert {each.other_id for each in found} == {"f0"}
    assert peak < size * size / 2


@pytest.mark.parametrize("by_graph", [False, True])
def test_the_overlap_of_galleries_under_different_keys(make, staff, monkeypatch, by_graph):
    if by_graph:
        monkeypatch.setattr(links, "_MAX_EXACT_SIDE", 0)
    faces, subjects = staff
    theirs = np.r_[0, 198:400]
    one = make(faces[:198], subjects[:198], Key.generate())
    other = make(faces[theirs], [subjects[row].upper() for row in theirs], Key.generate())
    found = one.duplicates(other)
    assert sorted((each.kind, each.subject, each.other_subject) for each in found) == [
        ("same-person", "p0", "P0"),
        ("same-person", "p49", "P49"),
        ("same-photo", "p0", "P0"),
    ]
    with Gallery.open(other.path) as locked, pytest.raises(WrongKeyError, match='"g1" needs its'):
        one.duplicates(locked)


def test_galleries_under_one_key_are_compared_without_it(make, staff):
    key = Key.generate()
    one, other = (Gallery.open(make(staff[0][n : n + 1], key=key).path) for n in range(2))
    assert brief(one.duplicates(other)) == [("same-person", "f0", None)]


def test_bad_arguments(make, staff):
    gallery, few = make(*staff), staff[0][:2]
    fitted = Embedder.fit(Crowd().strangers(500), model="sface")
    for arguments, message in [
        ({"other": make(few, embedder=Embedder.default(512))}, "1,024 bits of sface, and 512"),
        ({"other": make(few, embedder=fitted)}, "fitted apart"),
        ({"other": Gallery.open(gallery.path)}, "given twice"),
        ({"other": "g1"}, "an open Gallery"),
        ({"other": make(few), "kinds": "two-people"}, "Between two galleries"),
        ({"kinds": []}, "one or more of"),
        ({"kinds": 3}, "one or more of"),
        ({"confidence": 80}, "below 1"),
    ]:
        with pytest.raises(InputError, match=message):
            gallery.duplicates(**arguments)


def test_a_listener_can_stop_it(make, staff):
    def stop(progress):
        raise InterruptedError(progress.stage)

    with pytest.raises(InterruptedError):
        make(*staff).duplicates(progress=stop)


@given(st.dictionaries(st.tuples(st.integers(0, 9), st.integers(0, 9)), st.integers(0, 3)))
def test_a_forest_is_kruskals_and_leads_to_its_lowest_nodes(costs):
    costs = {ends: cost for ends, cost in costs.items() if ends[0] > ends[1]}
    pairs = Links(*np.array(list(costs), np.int64).reshape(-1, 2).T)
    lowest, expected = list(range(10)), []
    for place, (ends, _) in sorted(enumerate(costs.items()), key=lambda item: item[1][1]):
        if len(joined := {lowest[end] for end in ends}) == 2:
            lowest = [min(joined) if each in joined else each for each in lowest]
            expected.append(place)
    kept = forest(pairs, np.array(list(costs.values())), 10)
    assert kept.tolist() == expected
    turned, _ = rooted(pairs.at(kept), 10)
    assert sorted(pairs.at(kept).turned(turned).left) == [n for n in range(10) if lowest[n] != n]


@given(st.sampled_from(KINDS), st.integers(6, 90), st.sampled_from([8, 72, 1024]))
def test_bit_sums_give_exact_mean_distances(kind, faces, bits):
    codes = awkward_codes(kind, faces, bits, np.random.default_rng(faces))
    groups, then = np.arange(faces) % 6, np.array([0, 1, 0, 0, -1, 2])
    sums, groups = BitSums.of_each(codes).merged(groups).merged(then), then[groups]
    left, right = np.indices((3, 3)).reshape(2, -1)
    naive = [
        hamming(codes[groups == a], codes[groups == b]).mean()
        for a, b in zip(left, right, strict=True)
    ]
    np.testing.assert_allclose(sums.distances(left, sums, right), naive)


def test_it_finds_what_is_known_to_be_wrong_with_lfw(make, lfw):
    found = make(lfw["embeddings"], lfw["subjects"]).duplicates()
    named = {(each.kind, *sorted([each.subject, each.other_subject])) for each in found}
    assert named >= {
        ("same-photo", "Bart_Hendricks", "Ricky_Ray"),
        ("same-person", "Doc_Rivers", "Glenn_Rivers"),
        ("wrong-subject", "Abdullah_Gul", "Recep_Tayyip_Erdogan"),
    }
    assert sum(each.kind != "same-photo" for each in found) < 50
