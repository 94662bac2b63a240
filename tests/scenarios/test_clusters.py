import numpy as np
import pytest

from facebits import FacebitsError, Key
from facebits_core.results import Box, Origin
from tests.people import Crowd


class Album:
    """Four people, "a" to "d", with nine photos each: "a0" to "d8"."""

    def __init__(self, gallery):
        self.gallery = gallery
        photos = Crowd().photos(np.arange(36) // 9)
        ids = [f"{person}{photo}" for person in "abcd" for photo in range(9)]
        self.photos = dict(zip(ids, photos, strict=True))

    def add(self, ids, **more):
        self.gallery.add(ids.split(), embeddings=[self.photos[id_] for id_ in ids.split()], **more)

    def cluster(self, **how):
        found = self.gallery.cluster(**how)
        self.names = found.names
        return dict(zip(found.ids, found.labels.tolist(), strict=True))

    def who(self, id_):
        return self.gallery.identify(embeddings=self.photos[id_]).subjects[0]


def groups(labels):
    together = (sorted(id_ for id_ in labels if labels[id_] == each) for each in {*labels.values()})
    return sorted(" ".join(ids) for ids in together)


@pytest.fixture
def album(gallery):
    album = Album(gallery)
    album.add("a0 a1 a2 a3 b0 b1 b2 c0 c1")
    return album


@pytest.mark.parametrize("new_only", [False, True])
def test_ids_stay_through_new_faces_removals_and_purges(album, new_only):
    before = album.cluster(new_only=new_only)
    assert [before[id_] for id_ in ("a0", "b0", "c0")] == [0, 1, 2]
    album.add("c2 c3 c4 c5 d0 d1")
    album.gallery.remove(["a0", "a1", "a2", "a3", "b0"])
    album.gallery.purge()
    assert sorted(album.gallery.clusters().ids) == ["b1", "b2", "c0", "c1"]
    after = album.cluster(new_only=new_only)
    assert groups(after) == ["b1 b2", "c0 c1 c2 c3 c4 c5", "d0 d1"]
    assert [after[id_] for id_ in ("b1", "c5", "d0")] == [1, 2, 3]


def test_a_name_is_a_subject_and_follows_the_cluster(album):
    gallery = album.gallery
    album.cluster()
    assert gallery.name_cluster(0, "Ada") == 4
    assert album.who("a8") == "Ada"
    album.add("a4 a5")
    assert album.cluster(new_only=True)["a5"] == 0
    assert album.who("a5") == "Ada"
    gallery.rename_subject("Ada", "Ada L.")
    gallery.remove(["a0", "a1", "a2", "a3"])  # all the faces that the user named
    album.add("a6")
    album.cluster()
    assert (album.names, gallery.subjects()["Ada L."]) == ({0: "Ada L."}, 3)
    assert gallery.name_cluster(0, None) == 3
    assert "Ada L." not in gallery.subjects()


def test_only_a_face_that_merely_joined_can_lose_the_name(album):
    album.cluster()
    album.gallery.name_cluster(0, "Ada")
    album.add("a4")
    album.cluster()
    strict = album.cluster(method="dbscan", radius=0)
    assert "a0 a1 a2 a3" in groups(strict)
    assert [face.subject for face in album.gallery.faces(["a3", "a4"])] == ["Ada", None]


def test_a_subject_that_corrects_a_joined_face_passes_to_no_other(album):
    album.cluster()
    album.gallery.name_cluster(0, "Ada")
    album.add("a4")
    album.cluster()
    album.add("a4 b0", subjects=["Bo", "Bo"])
    album.cluster()
    assert album.gallery.subjects()["Bo"] == 2


def test_one_name_makes_one_cluster(album):
    album.cluster()
    album.gallery.name_cluster(1, "Bo")
    album.gallery.name_cluster(2, "Bo")
    assert album.gallery.clusters().names == {1: "Bo"}
    assert groups(album.cluster()) == ["a0 a1 a2 a3", "b0 b1 b2 c0 c1"]


@pytest.mark.parametrize("method", ["auto", "dbscan"])
def test_merges_and_splits_survive_everything(album, method):
    gallery = album.gallery
    album.cluster()
    assert gallery.merge_clusters([2], into=1) == 2
    assert (gallery.split_cluster(["a0"]), gallery.split_cluster(["a1"])) == (3, 4)
    album.add("a0 b0", metadata=[{"again": True}] * 2)
    gallery.rotate_key(Key.generate())
    album.add("d0")
    labels = album.cluster(method=method, looseness=0.5)
    assert groups(labels) == ["a0", "a1", "a2 a3", "b0 b1 b2 c0 c1", "d0"]
    assert [labels[id_] for id_ in ("a0", "a1", "a2", "c0")] == [3, 4, 0, 1]
    gallery.merge_clusters([3], into=0)  # the user's last word holds
    assert groups(album.cluster(method=method))[:2] == ["a0 a2 a3", "a1"]


def test_a_face_replaced_by_another_persons_starts_afresh(album):
    album.cluster()
    album.gallery.merge_clusters([2], into=1)
    album.gallery.add("c0", embeddings=album.photos["a8"])
    assert "c0" not in album.gallery.clusters().ids
    assert album.cluster()["c0"] == 0


@pytest.mark.parametrize("run_between", [False, True])
def test_decisions_follow_faces_that_come_back_under_new_ids(album, run_between):
    """As `index` stores the photos of a folder that was renamed."""
    gallery = album.gallery
    album.cluster()
    gallery.merge_clusters([2], into=1)
    gallery.split_cluster(["b0"])
    gallery.name_cluster(0, "Ada")
    old = gallery.ids()
    subjects = [face.subject for face in gallery.faces(old)]
    gallery.add([id_.upper() for id_ in old], codes=gallery.codes(old), subjects=subjects)
    if run_between:
        album.cluster()
    gallery.remove(old)
    album.add("a4")
    labels = album.cluster()
    assert groups(labels) == ["A0 A1 A2 A3 a4", "B0", "B1 B2 C0 C1"]
    assert [labels[id_] for id_ in ("A0", "C0", "B0")] == [0, 1, 3]
    assert gallery.faces("a4")[0].subject == "Ada"


def test_subjects_decide_unless_ignored(album):
    album.add("a0 a1 b0 c0", subjects=["Ada", "Twin", "Bo", "Bo"])
    assert groups(album.cluster(ignore_subjects=True)) == ["a0 a1 a2 a3", "b0 b1 b2", "c0 c1"]
    assert album.gallery.clusters().ids == []
    labels = album.cluster()
    assert labels["a0"] != labels["a1"]
    assert {labels["a2"], labels["a3"]} <= {labels["a0"], labels["a1"]}
    assert labels["b0"] == labels["c0"]
    assert sorted(album.names.values()) == ["Ada", "Bo", "Twin"]
    assert album.gallery.faces("a2")[0].subject is None  # nobody named its cluster


@pytest.mark.parametrize("method", ["auto", "dbscan"])
@pytest.mark.parametrize("new_only", [False, True])
def test_two_faces_of_one_photo_stay_apart(album, method, new_only):
    album.cluster()
    twins = [Origin("/photos", "twins.jpg", Box(x, 0, 50, 50)) for x in (0, 60, 120)]
    faces = [album.photos[id_] for id_ in ("a4", "a5", "a5")]
    album.gallery.add(["t0", "t1", "t2"], embeddings=faces, origins=twins)
    labels = album.cluster(method=method, new_only=new_only)
    assert len({labels["t0"], labels["t1"], labels["t2"]}) == 3
    assert labels["a0"] in {labels["t0"], labels["t1"], labels["t2"]}


def test_a_face_that_is_stored_under_two_ids_is_not_two_faces_of_its_photo(album):
    origins = [Origin("/photos", name, Box(0, 0, 50, 50)) for name in ("1.jpg", "2.jpg")] * 2
    faces = [album.photos[id_] for id_ in ("d0", "d1")] * 2
    album.gallery.add(["d0", "d1", "e0", "e1"], embeddings=faces, origins=origins)
    assert "d0 d1 e0 e1" in groups(album.cluster())


def test_a_keyed_gallery_is_clustered_with_its_key_or_without(place, embedder):
    album = Album(place.create(embedder=embedder, key=Key.generate()))
    album.add("a0 a1 b0 b1 b2")
    keyless = place.open()
    assert not keyless.cluster().rescored
    keyless.name_cluster(0, "Bo")
    found = album.gallery.cluster()
    assert (found.rescored, found.names, sorted(found.labels)) == (True, {0: "Bo"}, [0, 0, 0, 1, 1])


def test_refusals_name_the_cause_and_change_nothing(album):
    gallery = album.gallery
    with pytest.raises(FacebitsError, match=r"no cluster 0\. Cluster its faces first"):
        gallery.name_cluster(0, "Ada")
    before = album.cluster()
    gallery.name_cluster(1, "Bo")
    gallery.name_cluster(2, "Cy")
    album.add("d0")
    for call, cause in [
        (lambda: gallery.name_cluster(2**70, "Ada"), "cluster"),
        (lambda: gallery.name_cluster(-1, "Ada"), "whole number"),
        (lambda: gallery.name_cluster(0, ""), "empty"),
        (lambda: gallery.merge_clusters([1, 9], into=0), "no cluster 9"),
        (lambda: gallery.merge_clusters([1, 2], into=0), "named 'Bo' and 'Cy'"),
        (lambda: gallery.split_cluster(["c0", "c1"]), "all the faces"),
        (lambda: gallery.split_cluster(["a0", "d0"]), "'d0' is in no cluster yet"),
        (lambda: gallery.split_cluster([]), "at least one"),
        (lambda: gallery.split_cluster("nobody"), "no face"),
        (lambda: gallery.cluster(method="kmeans"), "dbscan"),
        (lambda: gallery.cluster(looseness=float("nan")), "from -1"),
        (lambda: gallery.cluster(radius=300), "dbscan"),
        (lambda: gallery.cluster(progress=3), "progress must be a function"),
        (lambda: gallery.merge_clusters(np.array(9), into=0), "no cluster 9"),
    ]:
        with pytest.raises(FacebitsError, match=cause):
            call()
    found = gallery.clusters()
    assert dict(zip(found.ids, found.labels, strict=True)) == before
