import numpy as np
import pytest

from facebits import Key
from facebits_core.errors import WrongKeyError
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
        lambda: keyless.add("new", codes=PROBES[0]),
        lambda: keyless.codes(IDS),
        lambda: keyless.rotate_key(OTHER_KEY),
    ):
        with pytest.raises(WrongKeyError):
            refused()
    np.testing.assert_array_equal(keyless.protected_codes(IDS), KEY.protect(CODES))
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
