import threading
from dataclasses import replace

import numpy as np
import onnx
import pytest

import facebits
from facebits import Embedder, FacebitsError, Gallery, Key, load_face_model, reembed
from facebits_indexer import coding
from facebits_indexer.ingest.reembedding import MissingFacesError
from tests.indexing.labels import annotate, counts_of, reasons_of, subjects_of
from tests.networks import thumbnail_network
from tests.photos import (
    both,
    collins,
    file_bytes,
    hopper,
    mirrored,
    retagged,
    swapped,
    write_folder,
)


@pytest.fixture(autouse=True)
def indexed(folder, index):
    photos = {"Grace/a.jpg": mirrored(hopper()), "Eileen/b.jpg": collins(), "group.jpg": both()}
    index(write_folder(folder, photos), subjects="folders")


@pytest.fixture
def other_embedder(tmp_path, models, monkeypatch):
    """For a face model that has nothing in common with SFace, and 64 columns."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    onnx.save(thumbnail_network(), tmp_path / "net.onnx")
    model = load_face_model(tmp_path / "net.onnx", models)
    return Embedder.fit(np.random.default_rng(0).normal(size=(300, 64)), 256, model=model.name)


def described(gallery):
    clusters = gallery.clusters()
    labels = dict(zip(clusters.ids, clusters.labels.tolist(), strict=True))
    return gallery.faces(gallery.ids()), labels, clusters.names, gallery.info().key_fingerprint


def assert_as_if_indexed_with(embedder, gallery, folder, models):
    with Gallery.create(folder.parent / "fresh", embedder, models=models) as fresh:
        facebits.index(folder, fresh, subjects="folders")
        ids = sorted(fresh.ids())
        assert sorted(gallery.ids()) == ids
        assert (gallery.codes(ids) == fresh.codes(ids)).all()


def test_all_but_the_codes_stays(folder, gallery, index, other_embedder, models):
    gallery.rotate_key(key := Key.generate())
    annotate(gallery, "group.jpg#2", seat=7)
    gallery.cluster()
    gallery.name_cluster(gallery.split_cluster("group.jpg"), "Not Grace")
    before = described(gallery)
    with Gallery.open(gallery.path, key, models=models) as reader:
        assert reembed(gallery, other_embedder).faces == 4
        assert (
            reader.identify(images=file_bytes(collins()), radius=0).candidates[0][0].id
            == "Eileen/b.jpg"
        )
    assert described(gallery) == before
    assert_as_if_indexed_with(other_embedder, gallery, folder, models)
    assert counts_of(index(subjects="folders")) == {"unchanged": 3}
    assert gallery.check() == 4


def test_another_length_needs_no_embedder(folder, gallery, models):
    reembed(gallery, bits=512)
    assert_as_if_indexed_with(Embedder.default(512), gallery, folder, models)


def test_unnamed_embeddings_of_the_old_model_are_refused_afterwards(
    tmp_path, folder, other_embedder, models
):
    with Gallery.create(tmp_path / "named", Embedder.default(), models=models) as gallery:
        facebits.index(folder / "group.jpg", gallery)
        reembed(gallery, bits=512)
        assert gallery.info().takes_embeddings
        reembed(gallery, other_embedder)
        assert not gallery.info().takes_embeddings


def test_nothing_is_lost_unasked(tmp_path, folder, gallery, index):
    gallery.add("bare", codes=gallery.codes("group.jpg"))
    (folder / "Eileen").rename(tmp_path / "Eileen")
    revision = gallery.revision
    with pytest.raises(MissingFacesError, match="2 of its faces") as refusal:
        reembed(gallery, bits=512)
    assert [face.item for face in refusal.value.faces] == ["Eileen/b.jpg", "bare"]
    assert gallery.revision == revision

    done = reembed(gallery, bits=512, drop_missing=True)
    assert (done.faces, reasons_of(done.dropped).keys()) == (3, {"b.jpg", "bare"})
    (tmp_path / "Eileen").rename(folder / "Eileen")
    assert index(subjects="folders").new == 1

    folder.rename(tmp_path / "unplugged")
    with pytest.raises(MissingFacesError, match="all of them"):
        reembed(gallery, bits=256, drop_missing=True)


def test_a_changed_photo_is_searched_for_the_same_people(folder, gallery, other_embedder, models):
    annotate(gallery, "group.jpg#2", "Eileen in the group")
    changes = {"group.jpg": swapped(), "Eileen/b.jpg": retagged(collins())}
    write_folder(folder, {**changes, "Grace/a.jpg": collins()})
    done = reembed(gallery, other_embedder, drop_missing=True)
    assert reasons_of(done.dropped) == {"a.jpg": f"{folder}/Grace/a.jpg no longer shows this face."}
    main = gallery.search(images=folder / "group.jpg", k=1)
    assert (main.ids, main.distances.tolist()) == ([["group.jpg#2"]], [[0]])


def test_stopping_at_any_stage_changes_nothing(gallery):
    class Stopped(BaseException):
        pass

    revision, files = gallery.revision, set(gallery.path.iterdir())
    for stage in ("Looking at photos", "Embedding photos", "Copying faces"):

        def stop(progress, stage=stage):
            if progress.stage == stage:
                raise Stopped

        with pytest.raises(Stopped):
            reembed(gallery, bits=512, progress=stop)
        assert (gallery.revision, set(gallery.path.iterdir())) == (revision, files)


def test_what_is_written_meanwhile_is_kept(folder, gallery, models):
    def change_everything(other):
        other.rename_subject("Grace", "Hopper")
        other.remove("group.jpg#2")
        write_folder(folder, {"Eileen/b.jpg": mirrored(collins())})
        facebits.index(folder, other)
        other.purge()

    def add_one(other):
        facebits.index(write_folder(folder, {f"{len(other)}.jpg": hopper()}), other)

    writes = [change_everything, add_one, add_one]  # so that the last is done under the lock

    def meddle(progress):
        if (progress.stage, progress.done) == ("Looking at photos", 0) and writes:
            with Gallery.open(gallery.path, models=models) as other:
                writer = threading.Thread(target=writes.pop(0), args=[other])
                writer.start()
                writer.join()

    assert reembed(gallery, bits=512, progress=meddle).faces == 5
    assert subjects_of(gallery)["Grace/a.jpg"] == "Hopper"
    ids = sorted(gallery.ids())
    assert gallery.search(images=[folder / id_ for id_ in ids], k=1).distances.max() == 0


def test_a_writer_that_waited_for_the_swap_stores_no_old_code(gallery, models, monkeypatch):
    encode, embedders = coding.encode, []

    def overtaken(*arguments):
        encoded = encode(*arguments)
        if embedders:
            reembed(gallery, embedders.pop())
        return encoded

    monkeypatch.setattr(coding, "encode", overtaken)
    embedders.append(Embedder.default(512))
    with pytest.raises(FacebitsError, match="another embedder during this call"):
        gallery.add("code", codes=gallery.codes("group.jpg"))
    embedders.append(Embedder.default(256))
    gallery.add("late", images=file_bytes(hopper()))
    assert gallery.search(images=file_bytes(hopper()), k=1).distances.tolist() == [[0]]


def test_bad_requests_are_refused(gallery):
    unnamed = replace(Embedder.default(), model=None)
    for options, words in [
        ({"embedder": unnamed}, "takes no photos"),
        ({"embedder": unnamed, "fit": True}, "its own face model"),
        ({"model": "dlib"}, "load_face_model"),
        ({"bits": 100}, "multiple of 8"),
        ({"fit": True}, "facebits fit"),
    ]:
        with pytest.raises(FacebitsError, match=words):
            reembed(gallery, **options)
    gallery.rotate_key(Key.generate())
    with Gallery.open(gallery.path) as keyless, pytest.raises(FacebitsError, match="needs its key"):
        reembed(keyless, bits=512)
