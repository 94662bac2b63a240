import numpy as np
import pytest

from facebits import Embedder
from facebits_core.errors import ExistsError, NotFoundError, StateError
from facebits_core.results import Added, Box, Face, Origin
from tests.serving import numbered, random_codes

IDS, CODES = numbered(300), random_codes(300)


def test_what_was_added_is_there_for_the_next_handle(place, gallery):
    assert gallery.add(IDS, codes=CODES) == Added(new=300, replaced=0)
    gallery.close()
    reopened = place.open()
    assert (len(reopened), reopened.ids()) == (300, IDS)
    np.testing.assert_array_equal(reopened.codes(IDS[::-1]), CODES[::-1], strict=True)
    assert [id in reopened for id in ("face-7", "face")] == [True, False]


def test_adding_an_id_again_replaces_all_of_it(gallery):
    gallery.add(["a", "b"], codes=CODES[:2], subjects=["Ann", "Bo"], metadata=[{"n": 1}, {"n": 2}])
    assert gallery.add(["b", "c"], codes=CODES[2:4]) == Added(new=1, replaced=1)
    assert gallery.faces("b") == [Face("b", None, {}, None)]
    assert gallery.search(codes=CODES[2], k=1).ids == [["b"]]
    assert gallery.range_search(codes=CODES[1], radius=0).ids == [[]]
    assert (len(gallery), gallery.info().removed) == (3, 1)


def test_removed_faces_are_in_no_answer(gallery):
    gallery.add(IDS, codes=CODES)
    assert gallery.remove([*IDS[1:], "unknown", IDS[1]]) == 299
    assert gallery.remove(IDS[1]) == 0
    assert gallery.search(codes=CODES[5]).ids == [IDS[:1]]
    assert gallery.ids() == gallery.cluster().ids == IDS[:1]
    with pytest.raises(NotFoundError, match="face-5"):
        gallery.faces(["face-0", "face-5"])


def test_subjects_metadata_and_origins_come_back_as_given(gallery):
    details = {"big": 2**70, "ratio": 0.1, "nested": {"list": [None, True, "日本"]}}
    origin = Origin("/photos", "caf\udce9/1.jpg", Box(0, 2, 30, 40))
    faces = [
        Face("007", "Zoë 😀", details, origin),
        Face(" NA\n", None, {}, None),
        Face("i" * 200, "Bo", {"": 0}, Origin("/", "a", Box(0, 0, 0, 0))),
        *(Face(id, f"subject of {id}", {"id": id}, None) for id in IDS[3:]),
    ]
    ids = [face.id for face in faces]
    gallery.add(
        ids,
        codes=CODES,
        subjects=[face.subject for face in faces],
        metadata=[face.metadata or None for face in faces],
        origins=[face.origin for face in faces],
    )
    assert gallery.faces(ids) == faces


def test_one_item_is_a_batch_of_one_and_any_iterable_will_do(gallery, embedder, population):
    embeddings = population.faces(np.arange(4))
    gallery.add("a", embeddings=embeddings[0].tolist(), subjects="Ann", metadata={"n": np.int8(1)})
    gallery.add(
        np.array(["b", "c", "d"]),
        embeddings=np.asfortranarray(embeddings[1:], np.float64),
        subjects=(name for name in "BCD"),
    )
    assert gallery.faces("a") == [Face("a", "Ann", {"n": 1}, None)]
    np.testing.assert_array_equal(gallery.codes(iter("abcd")), embedder.encode(embeddings))


def test_empty_batches_do_nothing(gallery):
    assert gallery.add([], codes=[]) == gallery.add([], embeddings=[]) == Added(0, 0)
    assert (gallery.remove([]), gallery.faces([]), gallery.codes([]).shape) == (0, [], (0, 128))


def test_purge_erases_what_was_removed_and_keeps_the_rest(place, gallery):
    gallery.add(IDS, codes=CODES)
    secrets = {"ids": "secret-id", "subjects": "secret-name", "metadata": {"secret-field": 1}}
    gallery.add(codes=~CODES[0], **secrets)
    gallery.remove("secret-id")

    def on_disk(content):
        return any(content in path.read_bytes() for path in place.root.rglob("*") if path.is_file())

    assert on_disk(b"secret-")
    gallery.purge()
    assert not on_disk(b"secret-")
    assert not on_disk((~CODES[0]).tobytes())
    assert (gallery.ids(), gallery.info().removed) == (IDS, 0)
    np.testing.assert_array_equal(gallery.codes(IDS), CODES)


def test_info(place):
    gallery = place.create(embedder=Embedder.default(256))
    gallery.add(IDS[:4], codes=random_codes(4, 256), subjects=["Ann", "Ann", None, None])
    info = gallery.info()
    assert (info.faces, info.subjects, info.bits, info.dimensions) == (4, 3, 256, 128)
    assert (info.model, info.takes_embeddings, info.key_fingerprint) == ("sface", True, None)
    assert info.disk_bytes > 0


def test_a_gallery_is_never_created_over_another(place, gallery):
    gallery.add("a", codes=CODES[0])
    with pytest.raises(ExistsError, match="people"):
        place.create()
    assert place.open().ids() == ["a"]


def test_a_closed_handle_refuses_and_others_go_on(place, gallery):
    with place.open() as second:
        second.add("a", codes=CODES[0])
    with pytest.raises(StateError, match="closed"):
        second.ids()
    assert gallery.ids() == ["a"]
