import numpy as np
import pytest

from facebits import Gallery, Key, KeyChange, Protected
from facebits_core.errors import DuplicateError, InputError, WrongKeyError
from tests.oracle import ranked
from tests.serving import numbered, random_codes

IDS, CODES, PROBES = numbered(60), random_codes(60), random_codes(5, seed=1)
KEY, OTHER_KEY = Key(b"k" * 32), Key(b"o" * 32)


@pytest.fixture
def keyed(place):
    gallery = place.create(key=KEY)
    gallery.add(IDS, codes=CODES)
    return gallery


def assert_stored_under(gallery, key):
    np.testing.assert_array_equal(gallery.codes(IDS), CODES)
    np.testing.assert_array_equal(
        gallery.protected_codes(IDS), key.protect(CODES) if key else CODES
    )
    assert gallery.info().key_fingerprint == (key and key.fingerprint)
    expected = [[IDS[row] for row, _ in order] for order in ranked(PROBES, CODES, k=10)]
    assert gallery.search(codes=PROBES).ids == expected


def test_a_key_changes_what_is_stored_and_no_answer(keyed):
    assert_stored_under(keyed, KEY)


def test_an_add_large_enough_for_a_second_thread_is_protected_or_refused(tmp_path):
    ids, codes = numbered(10_000), random_codes(10_000)
    with Gallery.create(tmp_path / "people", key=KEY, threads=2) as gallery:
        with Gallery.open(gallery.path, threads=2) as keyless, pytest.raises(WrongKeyError):
            keyless.add(ids, codes=codes)
        assert gallery.add(ids, codes=codes).new == 10_000
        np.testing.assert_array_equal(gallery.protected_codes(ids), KEY.protect(codes))


def test_rescored_answers_are_the_same_under_a_key(place, embedder, population):
    faces, probes = population.faces(np.arange(60) % 30), population.faces(np.arange(20, 40))
    answers = []
    for name, key in [("plain", None), ("keyed", KEY)]:
        gallery = place.create(name, embedder, key)
        gallery.add(IDS, embeddings=faces, subjects=[f"p{face % 30}" for face in range(60)])
        identified = gallery.identify(embeddings=probes, method="exact")
        answers.append((identified, gallery.verify("p20", embeddings=probes)))
    assert answers[0] == answers[1]
    assert answers[0][0].rescored


def test_a_gallery_that_is_never_given_its_key_takes_protected_codes(place):
    gallery = place.create(key=KEY.label)
    gallery.add(IDS[:-1], protected=Protected.of(CODES[:-1], KEY))
    gallery.enrol(IDS[-1], protected=Protected.of(CODES[-1], KEY))
    assert_stored_under(place.open(key=KEY), KEY)

    with pytest.raises(InputError, match="1,024 bits"):
        gallery.rotate_key(KeyChange.between(KEY, OTHER_KEY, 512))
    gallery.rotate_key(KeyChange.between(KEY, OTHER_KEY, 1024))
    assert_stored_under(place.open(key=OTHER_KEY), OTHER_KEY)
    probes = Protected.of(CODES[:40], OTHER_KEY)
    assert gallery.search(protected=probes, k=1).ids == [[id_] for id_ in IDS[:40]]
    assert gallery.range_search(protected=probes, radius=0).ids == [[id_] for id_ in IDS[:40]]
    assert gallery.identify(protected=probes).subjects == IDS[:40]
    assert gallery.verify(IDS[:40], protected=probes)
    with pytest.raises(DuplicateError):
        gallery.enrol("again", protected=Protected.of(CODES[0], OTHER_KEY))
    for refused in (
        lambda: gallery.identify(protected=Protected.of(CODES, KEY)),
        lambda: gallery.add(IDS, protected=Protected.of(CODES, KEY)),
        lambda: gallery.identify(codes=CODES),
        lambda: gallery.rotate_key(KeyChange.between(KEY, OTHER_KEY, 1024)),
    ):
        with pytest.raises(WrongKeyError):
            refused()


def test_a_gallery_records_the_salt_of_its_key(place):
    gallery = place.create(key=Key(KEY.secret, salt="first"))
    assert place.open().info().key_salt == "first"
    for key, salt in [(Key(OTHER_KEY.secret, salt="second"), "second"), (KEY, None)]:
        gallery.rotate_key(key)
        assert gallery.info().key_salt == salt


def test_a_wrong_key_is_an_error(place, keyed):
    with pytest.raises(WrongKeyError):
        place.open(key=OTHER_KEY)
    place.create("plain")
    with pytest.raises(WrongKeyError):
        place.open("plain", KEY)


def test_without_the_key_only_housekeeping_works_even_after_others_used_it(place, keyed):
    keyless = place.open()
    for refused in (
        lambda: keyless.search(codes=PROBES),
        lambda: keyless.identify(codes=PROBES),
        lambda: keyless.verify(IDS[0], codes=PROBES),
        lambda: keyless.enrol("new", codes=PROBES[0]),
        lambda: keyless.add("new", codes=PROBES[0]),
        lambda: keyless.codes(IDS),
        lambda: keyless.rotate_key(OTHER_KEY),
    ):
        with pytest.raises(WrongKeyError):
            refused()
    np.testing.assert_array_equal(keyless.protected_codes(IDS), KEY.protect(CODES))
    assert keyless.search(stored=IDS[0]).ids == keyed.search(stored=IDS[0]).ids
    assert keyless.rename_subject(IDS[-1], "Ann") == 1
    assert keyed.identify(codes=CODES[-1]).subjects == ["Ann"]
    assert keyless.remove(IDS[0]) == 1
    keyless.purge()
    assert keyless.cluster().ids == keyed.ids() == IDS[1:]


def test_rotation_moves_this_handle_on_and_strands_the_old_key(place, keyed):
    stale = place.open(key=KEY)
    keyed.rotate_key(OTHER_KEY)
    assert_stored_under(keyed, OTHER_KEY)
    with pytest.raises(WrongKeyError):
        stale.search(codes=PROBES)
    keyed.rotate_key(None)
    assert_stored_under(keyed, None)
    keyed.rotate_key(KEY)
    assert_stored_under(place.open(key=KEY), KEY)
