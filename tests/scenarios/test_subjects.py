"""Verifying, enrolling and managing subjects."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from facebits import DuplicateError, Filter, Key
from facebits_core.errors import ExistsError
from facebits_core.results import Added, Box, Face, Origin
from tests.serving import numbered, random_codes

PEOPLE = np.arange(60) % 20
IDS, NAMES = numbered(60), [f"person-{person}" for person in PEOPLE]


@pytest.fixture
def staff(gallery, population):
    gallery.add(IDS, embeddings=population.faces(PEOPLE), subjects=NAMES)
    return gallery


def test_verify_accepts_the_subject_and_nobody_else(staff, population):
    probes = population.faces(np.arange(40))
    result = staff.verify(NAMES[:40], embeddings=probes)
    assert result.matches == [True] * 20 + [False] * 20
    assert result.rescored
    assert not result
    assert staff.verify("person-3", embeddings=probes[3])
    assert not staff.verify("person-3", embeddings=[])
    for probe in (3, 30):
        among = Filter(subjects=NAMES[probe])
        [[found]] = staff.identify(embeddings=probes[probe], among=among).candidates
        assert result.candidates[probe][:4] == found[:4]
    assert [candidate.chance <= 0.001 for candidate in result.candidates] == result.matches

    one_face = staff.verify(ids="face-23", embeddings=probes)
    assert {candidate[:2] for candidate in one_face.candidates} == {("person-3", "face-23")}
    assert one_face.thresholds[0] < result.thresholds[0]  # one chance for a stranger, not three
    assert (
        staff.verify(ids="face-23", embeddings=probes[0], fmr=0.1).thresholds < one_face.thresholds
    )
    best = result.candidates[3]
    assert staff.verify("person-3", embeddings=probes[3], threshold=best.score)
    assert not staff.verify("person-3", embeddings=probes[3], threshold=best.score + 1e-9)
    for radius, match in [(best.distance, True), (0, False)]:
        by_bits = staff.verify(ids=best.id, embeddings=probes[3], radius=radius)
        assert (by_bits.matches, by_bits.rescored) == ([match], False)


def test_with_a_key_a_user_verification_needs_both_the_face_and_the_key(
    gallery, embedder, population
):
    shuffles = [Key(bytes([user] * 32)).block_shuffle(1024, 7) for user in range(2)]
    enrolled, probes = (embedder.encode(population.faces(np.arange(2))) for _ in range(2))
    gallery.add("ann", codes=shuffles[0].protect(enrolled[0]))
    attempts = np.concatenate([shuffle.protect(probes) for shuffle in shuffles])
    assert gallery.verify("ann", codes=attempts).matches == [True, False, False, False]


def test_enrolment_names_every_duplicate_and_stores_nothing(staff, population):
    people = [50, 3, 51, 52, 51, 52, 4]
    faces, ids = population.faces(np.array(people)), list("abcdefg")
    faces[[1, 4]] = population.faces(np.array([3] * 20)).mean(axis=0), faces[2]
    names = ["Al", "Bo", "Cy", "Di", "Ed", "Di", "person-4"]
    with pytest.raises(DuplicateError, match=r"'b', given as 'Bo', matches 'person-3'") as caught:
        staff.enrol(ids, embeddings=faces, subjects=names)
    first, second = caught.value.conflicts
    assert (first.id, first.match.subject) == ("b", "person-3")
    assert (second.id, *second.match[:3]) == ("e", "Cy", "c", 0)
    assert max(first.match.chance, second.match.chance) <= 0.001
    assert staff.ids() == IDS

    names[1], names[4] = "person-3", "Cy"
    assert staff.enrol(ids, embeddings=faces, subjects=names) == Added(7, 0)
    staff.add("twin", embeddings=faces[0], subjects="Al's twin")
    assert staff.enrol(ids, embeddings=faces, subjects=names) == Added(0, 7)
    with pytest.raises(ExistsError, match="'a' is a face of 'Al'"):
        staff.enrol("a", embeddings=population.faces(np.array([53])), subjects="Flo")


def test_duplicates_count_across_the_messages_of_one_enrolment(gallery):
    codes = np.tile(random_codes(100), (2, 1))
    with pytest.raises(DuplicateError) as caught:
        gallery.enrol(numbered(200), codes=codes)
    pairs = [(id_, match.id) for id_, match in caught.value.conflicts]
    assert pairs == list(zip(numbered(200)[100:], numbered(100), strict=True))
    assert gallery.enrol([], codes=[]) == Added(0, 0)
    assert len(gallery) == 0


def test_of_simultaneous_enrolments_of_one_face_exactly_one_succeeds(gallery, population):
    faces, start = population.faces(np.arange(5)), Barrier(4)

    def enrol_all(clerk):
        won = []
        for person, face in enumerate(faces):
            start.wait()
            try:
                gallery.enrol(f"{clerk}/{person}", embeddings=face)
                won.append(person)
            except DuplicateError:
                pass
        return won

    with ThreadPoolExecutor(4) as pool:
        winners = [person for won in pool.map(enrol_all, range(4)) for person in won]
    assert (sorted(winners), len(gallery)) == ([0, 1, 2, 3, 4], 5)


def test_subjects_are_listed_renamed_merged_and_removed(place, gallery):
    codes, origin = random_codes(6), Origin("/photos", "a.jpg", Box(1, 2, 3, 4))
    subjects = ["maiden-name", "Bo", "maiden-name", None, "Cy", None]
    gallery.add([*"abcde", "Cy"], codes=codes, subjects=subjects)
    gallery.add("a", codes=codes[0], subjects="maiden-name", metadata={"n": 1}, origins=origin)
    assert list(gallery.subjects().items()) == [("Bo", 1), ("Cy", 2), ("d", 1), ("maiden-name", 2)]

    assert gallery.rename_subject("maiden-name", "Ann") == 2
    assert gallery.rename_subject("Ann", "Ann") == 0
    assert gallery.faces("a") == [Face("a", "Ann", {"n": 1}, origin)]
    assert gallery.merge_subjects(["d", "Bo", "Ann", "d"], into="Ann") == 2
    assert gallery.identify(codes=codes).subjects == ["Ann"] * 4 + ["Cy"] * 2
    assert sorted(gallery.ids(among=Filter(subjects="Ann"))) == list("abcd")
    assert gallery.remove_subjects(["Cy", "Bo", "unknown"]) == 2
    assert gallery.rename_subject("Ann", "Cy") == 4  # the name is free again
    assert gallery.subjects() == {"Cy": 4}

    gallery.purge()
    files = [path for path in place.root.rglob("*") if path.is_file()]
    assert not any(b"maiden-name" in path.read_bytes() for path in files)
    np.testing.assert_array_equal(gallery.codes(list("abcd")), codes[:4])
