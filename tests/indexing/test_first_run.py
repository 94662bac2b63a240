import os
from pathlib import Path

import numpy as np
import pytest

import facebits
from facebits import FacebitsError, Gallery
from facebits_indexer.ingest import photo_ids
from tests.indexing.labels import counts_of, reasons_of, subjects_of
from tests.photos import both, collins, faceless, hopper, pasted, write_folder


def test_a_labelled_photo_gives_its_main_face_and_another_gives_all(folder, gallery, index):
    write_folder(folder, {"Grace/1944/a.jpg": both(), "loose.jpg": both()})
    done = index(subjects="folders")
    faces = gallery.faces(sorted(gallery.ids()))
    assert [(face.id, face.subject, face.origin.path) for face in faces] == [
        ("Grace/1944/a.jpg", "Grace", "Grace/1944/a.jpg"),
        ("loose.jpg", None, "loose.jpg"),
        ("loose.jpg#2", None, "loose.jpg"),
    ]
    assert {face.origin.source for face in faces} == {str(folder)}
    assert [face.origin.box.x // 256 for face in faces] == [1, 1, 0]
    assert "no subject" in reasons_of(done.notes)["loose.jpg"]


def test_a_bystander_never_gets_the_folders_subject(folder, gallery, index):
    index(write_folder(folder, {"Grace/a.jpg": both()}), subjects="folders", faces="all")
    assert subjects_of(gallery) == {"Grace/a.jpg": "Grace", "Grace/a.jpg#2": None}


def test_bad_and_doubtful_photos_are_remarked_on(folder, gallery, index):
    long_path = "/".join(["n" * 250] * 5) + ".jpg"
    pair = pasted((512, 256), (collins(), (0, 0)), (hopper(), (256, 0)))
    photos = {"empty.jpg": b"", "sky.jpg": faceless(), "pair.jpg": pair, long_path: hopper()}
    write_folder(folder, photos)
    (folder / "link.jpg").symlink_to("gone.jpg")
    os.mkfifo(folder / "pipe.jpg")
    done = index(faces="main")
    assert gallery.ids() == ["pair.jpg"]
    assert "in doubt" in reasons_of(done.notes)["pair.jpg"]
    expected = {
        "empty.jpg": "not a readable",
        "sky.jpg": "no face",
        "link.jpg": "cannot be read",
        "pipe.jpg": "not an ordinary file",
        Path(long_path).name: "FACEBITS_MAX_NAME_BYTES",
    }
    reasons = reasons_of(done.skipped)
    assert reasons.keys() == expected.keys()
    assert all(words in reasons[name] for name, words in expected.items())


def test_a_name_in_no_encoding_has_a_text_id_and_an_origin_that_opens(folder, gallery, index):
    raw, spelled = os.fsdecode(b"Ren\xe9/caf\xe9.jpg"), "Ren\\xe9/caf\\xe9.jpg"
    write_folder(folder, {raw: hopper(), spelled: collins()})  # which would have the same id
    assert counts_of(index(subjects="folders")) == {"new": 2}
    faces = gallery.faces(gallery.ids())
    assert {face.subject for face in faces} == {"Ren\\xe9"}
    assert {Path(*face.origin[:2]) for face in faces} == {folder / raw, folder / spelled}
    assert counts_of(index(subjects="folders", prune=True)) == {"unchanged": 2}


def test_two_sources_with_one_file_name_keep_both(tmp_path, gallery, index):
    first = write_folder(tmp_path / "first", {"IMG_0001.jpg": collins()})
    second = write_folder(tmp_path / "second", {"IMG_0001.jpg": both()})
    index(first)
    code = gallery.codes(["IMG_0001.jpg"])
    assert "source folder in front" in reasons_of(index(second).notes)["second"]
    long_ids = {f"{second}/IMG_0001.jpg", f"{second}/IMG_0001.jpg#2"}
    assert set(gallery.ids()) == {"IMG_0001.jpg", *long_ids}
    assert (gallery.codes(["IMG_0001.jpg"]) == code).all()

    gallery.remove(["IMG_0001.jpg"])
    assert counts_of(index(second, again=True)) == {"replaced": 2}
    assert set(gallery.ids()) == long_ids


def test_an_id_that_another_writer_takes_meanwhile_is_left_to_it(
    folder, gallery, index, monkeypatch
):
    known_ids, code = photo_ids.known_ids, np.ones((1, 128), np.uint8)

    def overtaken(*arguments):
        known = known_ids(*arguments)
        gallery.add("a.jpg", codes=code)
        return known

    monkeypatch.setattr(photo_ids, "known_ids", overtaken)
    index(write_folder(folder, {"a.jpg": hopper()}))
    assert set(gallery.ids()) == {"a.jpg", f"{folder}/a.jpg"}
    assert (gallery.codes("a.jpg") == code).all()


def test_sources_that_overlap_share_their_photos(folder, gallery, index):
    write_folder(folder, {"2020/a.jpg": hopper(), "b.jpg": collins()})
    index(folder / "2020")
    assert counts_of(index()) == {"new": 1, "unchanged": 1}
    assert counts_of(index(folder / "b.jpg")) == {"unchanged": 1}
    write_folder(folder, {"2020/a.jpg": both()})
    assert counts_of(index(prune=True)) == {"new": 1, "replaced": 1, "unchanged": 1}
    assert sorted(gallery.ids()) == ["a.jpg", "a.jpg#2", "b.jpg"]


def test_a_gallery_may_lie_inside_its_source(folder, models):
    write_folder(folder, {"a.jpg": hopper()})
    with Gallery.create(folder / "gallery", models=models) as gallery:
        assert not facebits.index(folder, gallery).skipped
        assert gallery.ids() == ["a.jpg"]


def test_array_files_go_in_by_the_same_call(tmp_path, gallery, index):
    embeddings = np.random.default_rng(0).normal(size=(3, 128))
    embeddings[1] = 0
    np.savez(tmp_path / "faces.npz", embeddings=embeddings, ids=list("abc"), model="sface")
    done = index(tmp_path / "faces.npz")
    assert (done.new, len(done.skipped), gallery.ids()) == (2, 1, ["a", "c"])


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("photos", {"subjects": True}, "subjects must be"),
        ("photos", {"subjects": "folders"}, "no subfolders"),
        ("photos", {"threads": 0}, "threads must be"),
        ("photos/a.jpg", {"prune": True}, "for a folder or a manifest"),
        ("faces.npz", {"prune": True}, "are for photos"),
        ("photos", {"gallery": "gallery"}, "an open gallery"),
    ],
)
def test_bad_arguments_are_refused(folder, gallery, source, options, words):
    write_folder(folder, {"a.jpg": b""})
    with pytest.raises(FacebitsError, match=words):
        facebits.index(folder.parent / source, **{"gallery": gallery, **options})
