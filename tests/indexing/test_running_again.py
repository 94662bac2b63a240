import errno
import math
import os
import random
import shutil

import numpy as np
import pytest

import facebits
from facebits import FacebitsError, Gallery, Key
from facebits_core import limits
from facebits_indexer.ingest import photo_batches, photo_ids
from facebits_indexer.ledger.naming import digest, photo_key
from tests.indexing.labels import annotate, counts_of, portraits, reasons_of, subjects_of
from tests.photos import (
    blurred,
    both,
    collins,
    faceless,
    file_bytes,
    hopper,
    mirrored,
    retagged,
    swapped,
    write_folder,
)


def test_only_new_and_changed_files_are_read(folder, gallery, index, embedded):
    photos = {"a.jpg": hopper(), "b.jpg": hopper(), "sky.jpg": faceless(), "cut.jpg": b"x"}
    assert len(index(write_folder(folder, photos)).skipped) == 1
    assert embedded() == sorted(photos)
    revision = gallery.revision
    again = index()
    assert (counts_of(again), again.skipped, embedded()) == ({"unchanged": 4}, [], [])
    assert "skipped before" in reasons_of(again.notes)["photos"]
    assert gallery.revision == revision

    write_folder(folder, {"b.jpg": collins(), "cut.jpg": collins(), "c.jpg": hopper()})
    assert counts_of(index()) == {"new": 2, "replaced": 1, "unchanged": 2}
    assert embedded() == ["b.jpg", "c.jpg", "cut.jpg"]
    index(retry=True)
    assert embedded() == ["sky.jpg"]
    assert counts_of(index(again=True)) == {"replaced": 4}


def test_a_touched_file_is_not_embedded_but_an_edit_that_hides_itself_is(folder, index, embedded):
    index(write_folder(folder, {"a.bmp": file_bytes(hopper(), "BMP")}))
    os.utime(folder / "a.bmp", ns=(5, 5))
    assert (counts_of(index()), embedded()) == ({"unchanged": 1}, ["a.bmp"])
    before = (folder / "a.bmp").stat()
    while (folder / "a.bmp").stat().st_ctime_ns == before.st_ctime_ns:  # the clock may be coarse
        write_folder(folder, {"a.bmp": file_bytes(collins(), "BMP")})
        os.utime(folder / "a.bmp", ns=(5, 5))
    assert (folder / "a.bmp").stat().st_size == before.st_size
    assert counts_of(index()) == {"replaced": 1}


def test_a_file_that_was_past_a_limit_is_tried_again(folder, index, monkeypatch):
    write_folder(folder, {"a.jpg": hopper()})
    for limit in ("MAX_PHOTO_BYTES", "MAX_PHOTO_PIXELS"):
        with monkeypatch.context() as patch:
            patch.setattr(limits, limit, 100)
            assert limit in reasons_of(index().skipped)["a.jpg"]
    assert index().new == 1


def test_names_survive_runs_with_and_without_folder_subjects(folder, gallery, index, embedded):
    index(write_folder(folder, {"Grace/a.jpg": both()}), subjects="folders")
    gallery.rename_subject("Grace", "Grace Hopper")
    annotate(gallery, "Grace/a.jpg", rank="admiral")
    for subjects, photo in [(None, mirrored(both())), ("folders", both()), (None, None)]:
        write_folder(folder, {"Grace/a.jpg": photo} if photo else {})
        assert counts_of(index(subjects=subjects, again=photo is None)) == {"replaced": 1}
        [face] = gallery.faces(gallery.ids())
        assert (face.subject, face.metadata) == ("Grace Hopper", {"rank": "admiral"})


def test_folder_subjects_can_be_added_later_without_embedding(folder, gallery, index, embedded):
    index(write_folder(folder, {"Grace/a.jpg": both()}))
    assert counts_of(index(subjects="folders")) == {"relabelled": 1, "unchanged": 1}
    assert subjects_of(gallery) == {"Grace/a.jpg": "Grace", "Grace/a.jpg#2": None}
    assert embedded() == ["a.jpg"]


def test_names_and_clusters_follow_faces_that_change_places(folder, gallery, index):
    index(write_folder(folder, {"group.jpg": both()}))
    before = gallery.cluster()
    gallery.name_cluster(int(before.labels[before.ids.index("group.jpg#2")]), "Eileen")
    annotate(gallery, "group.jpg", "Grace")
    assert counts_of(index(write_folder(folder, {"group.jpg": swapped()}))) == {"replaced": 2}
    assert gallery.identify(images=portraits()).subjects == ["Eileen", "Grace"]
    assert gallery.faces("group.jpg#2")[0].origin.box.x // 256 == 1
    after = gallery.clusters()
    assert dict(zip(after.ids, after.labels, strict=True)) == dict(
        zip(before.ids, before.labels, strict=True)
    )


def test_a_subject_stays_with_its_face_when_another_becomes_the_main_one(folder, gallery, index):
    index(write_folder(folder, {"Grace/a.jpg": both()}), subjects="folders")
    index(write_folder(folder, {"Grace/a.jpg": swapped()}), subjects="folders")
    assert gallery.ids() == ["Grace/a.jpg"]
    assert gallery.identify(images=portraits()).subjects == [None, "Grace"]


def test_a_stranger_does_not_inherit_a_name(folder, gallery, index):
    index(write_folder(folder, {"a.jpg": hopper(), "b.jpg": both()}))
    annotate(gallery, "a.jpg", "Grace")
    done = index(write_folder(folder, {"a.jpg": collins(), "b.jpg": faceless()}))
    assert counts_of(done) == {"replaced": 1, "removed": 2}
    assert subjects_of(gallery) == {"a.jpg": None}
    assert "'Grace'" in reasons_of(done.notes)["a.jpg"]


@pytest.mark.parametrize("spoilt", [b"cut", blurred(hopper())], ids=["corrupt", "blurred"])
def test_a_photo_that_goes_bad_keeps_its_face(folder, gallery, index, spoilt):
    index(write_folder(folder, {"Grace/a.jpg": hopper()}), subjects="folders")
    done = index(write_folder(folder, {"Grace/a.jpg": spoilt}), prune=True)
    assert (len(done.skipped), subjects_of(gallery)) == (1, {"Grace/a.jpg": "Grace"})
    index(write_folder(folder, {"Grace/a.jpg": hopper()}))
    assert index().notes == []


@pytest.mark.parametrize("erase", [None, "purge", "rotate_key"])
def test_a_removed_face_stays_out(folder, gallery, index, erase):
    photos = {"Grace/secret.jpg": both(), "group.jpg": both()}
    index(write_folder(folder, photos), subjects="folders")
    gallery.remove(["Grace/secret.jpg", "group.jpg#2"])
    tagged = {name: retagged(photo) for name, photo in photos.items()}
    for rewritten in ({}, photos, tagged):
        if erase:
            gallery.purge() if erase == "purge" else gallery.rotate_key(Key.generate())
        write_folder(folder, rewritten)
        assert counts_of(index(subjects="folders", retry=True)) == {"unchanged": 2}
        if erase:
            stored = b"".join(f.read_bytes() for f in gallery.path.rglob("data.mdb"))
            guesses = [photo_key(str(folder), "Grace/secret.jpg"), digest("Grace")]
            traces = [b"secret", b"Grace", *(guess.to_bytes(8, "little") for guess in guesses)]
            assert not any(trace in stored for trace in traces)
            assert photo_key(str(folder), "group.jpg").to_bytes(8, "little") in stored
    index(subjects="folders", faces="all")
    assert subjects_of(gallery) == {"group.jpg": None, "Grace/secret.jpg#2": None}
    assert index(subjects="folders", again=True).new == 2
    assert subjects_of(gallery)["Grace/secret.jpg"] == "Grace"


def test_vanished_photos_are_pruned_on_request_and_may_return(tmp_path, folder, gallery, index):
    index(write_folder(tmp_path / "other", {"c.jpg": hopper()}))
    index(write_folder(folder, {"a.jpg": hopper(), "trip/b.jpg": both()}))
    (folder / "trip").rename(tmp_path / "trip")
    assert "--prune" in reasons_of(index().notes)["photos"]
    assert len(gallery) == 4
    assert counts_of(index(prune=True)) == {"removed": 2, "unchanged": 1}
    assert (sorted(gallery.ids()), index().notes) == (["a.jpg", "c.jpg"], [])
    gallery.purge()
    (tmp_path / "trip").rename(folder / "trip")
    assert counts_of(index()) == {"new": 2, "unchanged": 1}


def test_a_source_that_is_missing_or_empty_is_not_pruned(folder, gallery, index):
    index(write_folder(folder, {"a.jpg": hopper()}))
    shutil.rmtree(folder)
    with pytest.raises(FacebitsError, match="no such file or folder"):
        index(prune=True)
    with pytest.raises(FacebitsError, match=r"no photos .* Nothing was pruned"):
        index(write_folder(folder, {"Thumbs.db": b""}), prune=True)
    assert len(gallery) == 1


def test_what_cannot_be_read_is_not_pruned(tmp_path, folder, gallery, index, monkeypatch):
    write_folder(folder, dict.fromkeys(["a.jpg", "b.jpg", "locked/deep/c.jpg"], hopper()))
    (folder / "drive").symlink_to(write_folder(tmp_path / "drive", {"d.jpg": hopper()}))
    index()
    shutil.rmtree(tmp_path / "drive")
    (folder / "b.jpg").unlink()
    really_open = os.open

    def refusing(path, *arguments, **options):  # permissions would not stop root
        if str(path).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return really_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", refusing)
    assert reasons_of(index(prune=True).skipped).keys() == {"locked", "drive"}
    assert sorted(gallery.ids()) == ["a.jpg", "drive/d.jpg", "locked/deep/c.jpg"]


def test_a_moved_photo_takes_its_names_along(folder, gallery, index):
    index(write_folder(folder, {"inbox/a.jpg": both(), "inbox/b.jpg": collins()}))
    annotate(gallery, "inbox/a.jpg#2", "Eileen")
    gallery.remove("inbox/a.jpg")
    (folder / "inbox").rename(folder / "1995")
    index(prune=True)
    assert subjects_of(gallery) == {"1995/a.jpg#2": "Eileen", "1995/b.jpg": None}


def test_a_photo_moved_to_another_subjects_folder_changes_its_subject(folder, gallery, index):
    index(write_folder(folder, {"Eileen/a.jpg": hopper()}), subjects="folders")
    (folder / "Eileen").rename(folder / "Grace")
    index(subjects="folders", prune=True)
    assert subjects_of(gallery) == {"Grace/a.jpg": "Grace"}


def test_a_run_gives_way_to_what_others_write_meanwhile(folder, gallery, index, monkeypatch):
    index(write_folder(folder, {"group.jpg": both()}))
    write_folder(folder, {"group.jpg": swapped(), "new.jpg": hopper()})
    store = photo_ids.store

    def overtaken(*arguments):
        monkeypatch.setattr(photo_ids, "store", store)
        gallery.remove("group.jpg#2")
        annotate(gallery, "group.jpg", "Grace")
        index(folder / "new.jpg")
        store(*arguments)

    monkeypatch.setattr(photo_ids, "store", overtaken)
    monkeypatch.setattr(photo_batches, "_SECONDS_A_BATCH", math.inf)
    index()
    assert subjects_of(gallery) == {"group.jpg": "Grace", "new.jpg": None}


def test_a_backup_remembers_what_was_read(tmp_path, folder, gallery, index):
    index(write_folder(folder, {"a.jpg": hopper(), "sky.jpg": faceless()}))
    gallery.backup(tmp_path / "backup")
    Gallery.restore(tmp_path / "backup", tmp_path / "restored")
    with Gallery.open(tmp_path / "restored") as restored:
        assert counts_of(facebits.index(folder, restored)) == {"unchanged": 2}


class Killed(BaseException):
    pass


def test_any_history_of_edits_and_kills_ends_as_a_fresh_run_does(
    tmp_path, folder, gallery, index, models, monkeypatch
):
    pictures = hopper(), collins(), both(), swapped(), faceless()
    contents = [file_bytes(picture.reduce(2)) for picture in pictures]
    write_folder(folder, {"stays.jpg": contents[0]})
    chance, commits_left = random.Random(0), [-1]
    writing = gallery._handle.writing

    def mortal():
        commits_left[0] -= 1
        if commits_left[0] == -1:
            raise Killed
        return writing()

    monkeypatch.setattr(gallery._handle, "writing", mortal)
    kills = 0
    for _ in range(24):
        for name in chance.sample(["a.jpg", "b.jpg", "c.jpg", "d.jpg"], 2):
            (folder / name).unlink(missing_ok=True)
            write_folder(folder, {name: chance.choice(contents)} if chance.random() < 0.7 else {})
        commits_left[0] = chance.randrange(6)
        try:
            index(prune=True)
            gallery.purge()
        except Killed:
            kills += 1
    commits_left[0] = -1
    index(prune=True)

    def held(by):
        faces, codes = by.faces(by.ids()), by.codes(by.ids())
        return sorted(
            zip([face.origin for face in faces], map(np.ndarray.tobytes, codes), strict=True)
        )

    with Gallery.create(tmp_path / "fresh", models=models) as fresh:
        facebits.index(folder, fresh)
        assert held(gallery) == held(fresh)
    assert kills > 8
