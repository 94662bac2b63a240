"""Bad input gets the same clear error in process and over gRPC, and changes nothing."""

import io
import json
from operator import methodcaller

import numpy as np
import pytest

from facebits import Embedded, FacebitsError, Gallery, Key, KeyChange, Protected, load_face_model
from facebits_core.errors import (
    ExistsError,
    InputError,
    LimitError,
    NotFoundError,
    StorageError,
    WrongKeyError,
)
from tests.serving import numbered, random_codes

CODES = random_codes(3)
FLOATS = np.random.default_rng(0).normal(size=(3, 128)).astype(np.float32)
KEY = Key(bytes(32))
IDS = ["new", "face-0", "other"]  # a half-done add would both add and replace


def with_last(value):
    return np.vstack([FLOATS[:2], np.full((1, 128), value, np.float32)])


BAD_FACES = [
    ({"embeddings": np.tile(FLOATS, 4)}, "512 columns"),
    ({"codes": CODES[:, :64]}, "512 bits"),
    ({"embeddings": CODES}, "must be floats"),
    ({"codes": CODES.astype(np.int64)}, "must be uint8"),
    ({"embeddings": with_last(np.nan)}, r"embeddings\[2\] holds NaN"),
    ({"embeddings": with_last(np.inf)}, r"embeddings\[2\] holds NaN, infinity"),
    ({"embeddings": with_last(0)}, r"embeddings\[2\] is a zero vector"),
    ({"embeddings": [[1.0], [1.0, 2.0], [1.0]]}, "differ in length"),
    ({"embeddings": FLOATS[None]}, "one row a face"),
    ({"images": [1, 2, 3]}, r"images\[0\] is of type int"),
    ({"images": io.BytesIO(b"three\nshort\nlines")}, r"images\[0\] is of type BytesIO"),
    ({"images": bytearray(3)}, r"images\[0\] is of type bytearray"),
    ({"images": {"a.jpg", "b.jpg", "c.jpg"}}, "images must be a list in the order"),
    ({"protected": CODES}, "must be a Protected"),
    ({"protected": Protected(CODES, "")}, "fingerprint"),
    ({"embeddings": Embedded(FLOATS, "dlib")}, "come from dlib"),
    ({}, "exactly one"),
    ({"codes": CODES, "embeddings": FLOATS}, "exactly one"),
]

BAD_CALLS = [
    (lambda g: g.add(IDS[:2], codes=CODES), InputError, "2 ids but 3"),
    (lambda g: g.add("a", images=[b"", b""]), InputError, "1 ids but 2 faces"),
    (lambda g: g.add(set(IDS), codes=CODES), InputError, "ids must be a list in the order"),
    (lambda g: g.add(IDS, codes=CODES, subjects=set("abc")), InputError, "not a set"),
    (lambda g: g.enrol(IDS, codes=CODES, subjects=dict.fromkeys(IDS)), InputError, "not a dict"),
    (lambda g: g.verify(set(numbered(3)), codes=CODES), InputError, "not a set"),
    (lambda g: g.add(IDS, codes=CODES, subjects=["a"]), InputError, "3 ids but 1 subjects"),
    (lambda g: g.add(IDS, codes=CODES, metadata=[{}]), InputError, "3 ids but 1 metadata"),
    (lambda g: g.add(IDS, codes=CODES, origins=[None]), InputError, "3 ids but 1 origins"),
    (lambda g: g.add(IDS, codes=CODES, origins=[None, None, "x"]), InputError, r"origins\[2\]"),
    (lambda g: g.add(["a", "b", "a"], codes=CODES), InputError, "'a' is given more than once"),
    (lambda g: g.add(["a", "b", 3], codes=CODES), InputError, r"ids\[2\] must be a string"),
    (lambda g: g.add(["a", "b", ""], codes=CODES), InputError, r"ids\[2\] is empty"),
    (lambda g: g.add(["a", "b", "\udce9"], codes=CODES), InputError, "not valid Unicode"),
    (lambda g: g.add(["a", "b", "é" * 513], codes=CODES), LimitError, "1,024"),
    (lambda g: g.add(IDS, codes=CODES, subjects=["a", "b", ""]), InputError, r"subjects\[2\]"),
    (lambda g: g.add("a", codes=CODES[0], metadata={"x": np.nan}), InputError, "JSON"),
    (lambda g: g.add("a", codes=CODES[0], metadata={"x": "y" * 17_000}), LimitError, "16,384"),
    (lambda g: g.remove(["face-0", None]), InputError, r"ids\[1\]"),
    (lambda g: g.faces(["face-0", "語" * 340]), NotFoundError, "語"),
    (lambda g: 7 in g, InputError, "must be a string"),
    (lambda g: g.codes("unknown"), NotFoundError, "unknown"),
    (lambda g: g.search(codes=CODES, k=0), InputError, "k must be"),
    (lambda g: g.search(codes=CODES, k=2.5), InputError, "k must be"),
    (lambda g: g.search(codes=CODES, k=10_001), LimitError, "10,000"),
    (lambda g: g.search(codes=CODES, method="fast"), InputError, "fast"),
    (lambda g: g.search(codes=CODES, method=""), InputError, "method"),
    (lambda g: g.search(codes=CODES, among=["face-0"]), InputError, "Filter"),
    (lambda g: g.range_search(codes=CODES, radius=-1), InputError, "radius"),
    (lambda g: g.identify(codes=CODES, fpir=0), InputError, "fpir"),
    (lambda g: g.identify(codes=CODES, threshold=300), InputError, "goes in as radius"),
    (lambda g: g.identify(codes=CODES, threshold=0.5, radius=9), InputError, "not both"),
    (lambda g: g.identify(stored=["face-0", "gone"]), NotFoundError, "gone"),
    (lambda g: g.identify_group([b"a", b"b"]), InputError, "one photo"),
    (lambda g: g.enrol(IDS, codes=CODES, fpir=1), InputError, "fpir"),
    (lambda g: g.verify("gone", codes=CODES), NotFoundError, "no subject 'gone'"),
    (lambda g: g.verify(ids="gone", codes=CODES), NotFoundError, "id 'gone'"),
    (lambda g: g.verify(codes=CODES), InputError, "exactly one of subjects"),
    (lambda g: g.verify(IDS[:2], codes=CODES), InputError, "3 probes but 2 subjects"),
    (lambda g: g.verify("face-0", codes=CODES, fmr=2), InputError, "fmr"),
    (lambda g: g.rename_subject("gone", "Ann"), NotFoundError, "gone"),
    (lambda g: g.rename_subject("face-0", "face-1"), ExistsError, "merge"),
    (lambda g: g.rename_subject("face-0", ""), InputError, "new_name"),
    (lambda g: g.merge_subjects(["face-0", "gone"], into="face-1"), NotFoundError, "gone"),
    (lambda g: g.merge_subjects("face-0", into="gone"), NotFoundError, "gone"),
    (lambda g: g.remove_subjects(["face-0", 1]), InputError, r"subjects\[1\]"),
    (lambda g: g.add(IDS, protected=Protected.of(CODES, KEY)), WrongKeyError, "has no key"),
    (lambda g: g.rotate_key(KeyChange.between(KEY, KEY, 1024)), WrongKeyError, "has no key"),
    (lambda g: g.rotate_key("password"), InputError, "Key"),
]


def refusal(both_places, call, kind, pattern):
    """Checks that `call(place)` fails alike in both, but for the folder that the server hides."""
    messages = []
    for place in both_places:
        with pytest.raises(FacebitsError, match=pattern) as caught:
            call(place)
        assert caught.type is kind
        messages.append(str(caught.value))
    assert messages[0].replace(f"{place.root}/", "") == messages[1]


@pytest.fixture
def untouched(both_places, embedder):
    gallery = both_places[0].create(embedder=embedder)
    gallery.add(numbered(3), codes=~CODES)
    before = gallery.info()
    yield
    assert gallery.info() == before
    np.testing.assert_array_equal(gallery.codes(numbered(3)), ~CODES)


@pytest.mark.parametrize("method", ["add", "enrol", "search", "range_search", "identify", "verify"])
def test_bad_faces(both_places, untouched, method):
    others = {"range_search": {"radius": 1}, "verify": {"subjects": "face-0"}}
    arguments = {"ids": IDS} if method in ("add", "enrol") else others.get(method, {})
    for faces, pattern in BAD_FACES:
        call = methodcaller(method, **arguments, **faces)
        refusal(both_places, lambda place, call=call: call(place.open()), InputError, pattern)


def test_bad_arguments(both_places, untouched):
    for call, kind, pattern in BAD_CALLS:
        refusal(both_places, lambda place, call=call: call(place.open()), kind, pattern)


def test_a_fault_in_the_last_message_undoes_the_whole_add(gallery):
    with pytest.raises(InputError, match="face-0"):
        gallery.add([*numbered(299), "face-0"], codes=random_codes(300))
    assert len(gallery) == 0


def test_embeddings_need_a_gallery_made_with_an_embedder(both_places):
    both_places[1].create()
    refusal(both_places, lambda p: p.open().add(IDS, embeddings=FLOATS), InputError, "embedder")


def test_photos_need_an_embedder_of_a_known_face_model(both_places, untouched):
    refusal(both_places, lambda place: place.open().search(images=b"x"), InputError, "photos")


def test_a_code_length_that_the_embedder_lacks(both_places, embedder):
    refusal(both_places, lambda place: place.create(bits=64), InputError, "128 to 4,096")
    refusal(both_places, lambda place: place.create(bits="256"), InputError, "whole number")
    refusal(both_places, lambda p: p.create("a", embedder, bits=256), InputError, "Leave out bits")
    local, remote = (place.create(str(n), bits=256).info() for n, place in enumerate(both_places))
    assert (remote.bits, remote.takes_embeddings) == (local.bits, False) == (256, False)


@pytest.mark.parametrize("bad", [7, b"people", "a\0b"])
def test_a_path_that_is_none(tmp_path, bad):
    for call in (Gallery.create, Gallery.open, Key.load, KEY.save, load_face_model):
        with pytest.raises(InputError, match=r"string or a Path|NUL"):
            call(bad)
    with pytest.raises(InputError, match="models"):
        Gallery.create(tmp_path / "people", models=bad)
    assert not list(tmp_path.iterdir())


def test_a_wrong_key(both_places):
    both_places[1].create(key=Key.generate())
    other = Key.generate()
    refusal(both_places, lambda place: place.open(key=other), WrongKeyError, "key")
    refusal(both_places, lambda place: place.open().search(codes=CODES), WrongKeyError, "key")


def test_a_folder_that_is_no_gallery(place):
    (place.root / "holiday").mkdir()
    (place.root / "holiday" / "1.jpg").touch()
    for name in ("holiday", "missing"):
        with pytest.raises(NotFoundError, match=name):
            place.open(name)
    with pytest.raises(FacebitsError, match="holiday"):
        place.create("holiday")
    assert [path.name for path in (place.root / "holiday").iterdir()] == ["1.jpg"]
    assert [path.name for path in place.root.glob("[!.]*")] == ["holiday"]  # .* are a server's own


def test_a_newer_format(both_places):
    both_places[0].create().close()
    pointer = both_places[0].root / "people" / "gallery.json"
    pointer.write_text(json.dumps(json.loads(pointer.read_text()) | {"format": 99}))
    refusal(both_places, lambda place: place.open(), StorageError, "format 99.*Upgrade")
