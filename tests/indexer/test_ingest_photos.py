import os

import pytest

from facebits import Gallery
from facebits_embedder.face_models import load_face_model
from facebits_indexer.ingest.adding import Tally, add_batches
from facebits_indexer.ingest.photo_files import find_photos
from facebits_indexer.ingest.photos import PhotoSource
from tests.photos import both, collins, faceless, hopper, pasted, write_folder


@pytest.fixture
def gallery(tmp_path):
    with Gallery.create(tmp_path / "gallery") as created:
        yield created


@pytest.fixture
def index(gallery, models):
    def run(folder, **settings):
        photos, _ = find_photos(folder)
        source = PhotoSource("photos", photos, load_face_model("sface", models), 2, **settings)
        batches, tally = list(source.batches()), Tally()
        add_batches(gallery, source, batches, tally)
        remarks = [remark for batch in batches for remark in batch.remarks]
        return tally, {remark.item.removeprefix(f"{folder}/"): remark for remark in remarks}

    return run


def test_photos_are_found_among_litter(tmp_path):
    wanted = ["B.JPG", "a.heic", os.fsdecode(b"caf\xe9.png"), "sub/deep/c.jpeg", "写真/d.webp"]
    litter = ["._B.JPG", ".thumbnails/x.jpg", "@eaDir/x.jpg", "Thumbs.db", "clip.MOV"]
    write_folder(tmp_path, dict.fromkeys(wanted + litter, b""))
    photos, [remark] = find_photos(tmp_path)
    assert [photo.file for photo in photos] == [tmp_path / name for name in wanted]
    assert photos[2].path == "caf\\xe9.png"
    assert "(.mov: 1)" in remark.reason


def test_links_are_followed_once(tmp_path):
    write_folder(tmp_path, dict.fromkeys(["source/real/a.jpg", "elsewhere/b.jpg"], b""))
    links = {
        "source/alias": "source/real",
        "source/outside": "elsewhere",
        "source/real/up": ".",
        "source/knot": "source/knot",
        "elsewhere/loop": "elsewhere",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    photos, _ = find_photos(tmp_path / "source")
    assert [photo.path for photo in photos] == ["outside/b.jpg", "real/a.jpg"]


def test_a_labelled_photo_gives_its_main_face_and_another_gives_all(tmp_path, gallery, index):
    folder = write_folder(tmp_path / "photos", {"Grace/1944/a.jpg": both(), "loose.jpg": both()})
    _, remarks = index(folder, folder_subjects=True)
    faces = gallery.faces(sorted(gallery.ids()))
    assert [(face.id, face.subject, face.origin.path) for face in faces] == [
        ("Grace/1944/a.jpg", "Grace", "Grace/1944/a.jpg"),
        ("loose.jpg", None, "loose.jpg"),
        ("loose.jpg#2", None, "loose.jpg"),
    ]
    assert {face.origin.source for face in faces} == {str(folder)}
    assert [face.origin.box.x // 256 for face in faces] == [1, 1, 0]
    assert "no subject" in remarks["loose.jpg"].reason


def test_a_bystander_never_gets_the_folders_subject(tmp_path, gallery, index):
    folder = write_folder(tmp_path / "photos", {"Grace/a.jpg": both()})
    index(folder, folder_subjects=True, faces="all")
    faces = gallery.faces(["Grace/a.jpg", "Grace/a.jpg#2"])
    assert [face.subject for face in faces] == ["Grace", None]


def test_bad_and_doubtful_photos_are_remarked_on(tmp_path, gallery, index):
    long_path = "/".join(["n" * 250] * 5) + ".jpg"
    pair = pasted((512, 256), (collins(), (0, 0)), (hopper(), (256, 0)))
    photos = {"empty.jpg": b"", "sky.jpg": faceless(), "pair.jpg": pair, long_path: hopper()}
    _, remarks = index(write_folder(tmp_path / "photos", photos), faces="main")
    assert gallery.ids() == ["pair.jpg"]
    assert {name for name, remark in remarks.items() if not remark.skipped} == {"pair.jpg"}
    assert "in doubt" in remarks["pair.jpg"].reason
    assert "not a readable" in remarks["empty.jpg"].reason
    assert "no face" in remarks["sky.jpg"].reason
    assert "FACEBITS_MAX_NAME_BYTES" in remarks[long_path].reason


def test_two_sources_with_one_file_name_keep_both(tmp_path, gallery, index):
    first = write_folder(tmp_path / "first", {"IMG_0001.jpg": collins()})
    second = write_folder(tmp_path / "second", {"IMG_0001.jpg": both()})
    index(first)
    code = gallery.codes(["IMG_0001.jpg"])
    assert index(second)[0] == Tally(new=2, lengthened=2)
    long_ids = {f"{second}/IMG_0001.jpg", f"{second}/IMG_0001.jpg#2"}
    assert set(gallery.ids()) == {"IMG_0001.jpg", *long_ids}
    assert (gallery.codes(["IMG_0001.jpg"]) == code).all()

    assert index(first)[0] == Tally(replaced=1)
    gallery.remove(["IMG_0001.jpg"])
    index(second)
    assert set(gallery.ids()) == long_ids


def test_a_changed_photo_leaves_no_old_face_behind(tmp_path, gallery, index):
    index(write_folder(tmp_path / "photos", {"a.jpg": both()}))
    tally, _ = index(write_folder(tmp_path / "photos", {"a.jpg": collins()}))
    assert (tally, gallery.ids()) == (Tally(replaced=1, removed=1), ["a.jpg"])
