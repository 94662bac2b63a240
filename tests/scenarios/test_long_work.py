"""Clusters, duplicates, checks, backups and the ledger: over gRPC, most are jobs or streams."""

import io

import numpy as np
import pytest

import facebits
from facebits import Gallery
from facebits_core.errors import ExistsError, InputError, NotFoundError
from facebits_core.results import Box, Origin
from facebits_indexer.ledger.naming import photo_key

PEOPLE = np.repeat(np.arange(40), 5)
IDS = [f"person-{person}/{row % 5}" for row, person in enumerate(PEOPLE)]


@pytest.fixture
def filled(gallery, population):
    gallery.add(IDS, embeddings=population.faces(PEOPLE))
    return gallery


def assert_same(clusters, expected):
    assert (clusters.ids, clusters.names) == (expected.ids, expected.names)
    assert clusters.rescored == expected.rescored
    for column in ("labels", "fits"):
        np.testing.assert_array_equal(
            getattr(clusters, column), getattr(expected, column), strict=True
        )


def test_clusters_are_stored_and_edited(place, filled):
    on_disk = Gallery.open(place.root / "people")
    assert_same(found := filled.cluster(), on_disk.clusters())
    label = dict(zip(found.ids, found.labels.tolist(), strict=True))
    first, second = label["person-0/0"], label["person-1/0"]
    sizes = np.bincount(found.labels)

    assert filled.name_cluster(first, "Zoë") == sizes[first]
    assert filled.merge_clusters(second, into=first) == sizes[second]
    assert filled.split_cluster("person-2/0") not in label.values()
    assert filled.clusters().names == {first: "Zoë"}
    assert_same(filled.clusters(), on_disk.clusters())
    assert filled.name_cluster(first, None) == sizes[first] + sizes[second]
    assert filled.clusters().names == {}

    options = {"method": "dbscan", "radius": 1, "min_faces": 3, "ignore_subjects": True}
    assert_same(filled.cluster(**options), on_disk.cluster(**options))
    for unknown in (10**6, 10**30):
        with pytest.raises(NotFoundError):
            filled.name_cluster(unknown, "Ann")
    with pytest.raises(InputError, match="looseness"):
        filled.cluster(looseness=2)


def test_duplicates_in_one_gallery_and_between_two(place, filled, embedder):
    filled.add([f"copy-{n}" for n in range(60)], codes=filled.codes(IDS[:60]), subjects=["A"] * 60)
    other = place.create("other", embedder)
    other.add("twin", codes=filled.codes(IDS[-1]))
    ours, theirs = (Gallery.open(place.root / name) for name in ("people", "other"))
    assert len(found := filled.duplicates()) >= 60
    assert found == ours.duplicates()
    options = {"kinds": "same-photo", "confidence": 0.9}
    assert filled.duplicates(other, **options) == ours.duplicates(theirs, **options) != []
    for wrong in (filled, "other"):
        with pytest.raises(InputError):
            filled.duplicates(wrong)


def test_a_backup_restores_and_overwrites_only_a_backup(filled, tmp_path_factory):
    folder, stages = tmp_path_factory.mktemp("backups"), []
    filled.remove(IDS[0])
    assert filled.check() == 199
    stream = io.BytesIO()
    assert filled.backup(stream, progress=stages.append) == 199
    assert stages
    (folder / "backup").write_bytes(stream.getvalue())
    assert Gallery.check_backup(folder / "backup") == 199
    assert filled.backup(folder / "backup") == 199
    Gallery.restore(folder / "backup", folder / "copy")
    assert (Gallery.open(folder / "copy").codes(IDS[1:]) == filled.codes(IDS[1:])).all()

    (folder / "notes").write_text("mine")
    with pytest.raises(ExistsError):
        filled.backup(folder / "notes")
    assert (folder / "notes").read_text() == "mine"


def test_an_add_that_may_not_replace_and_the_ledger(gallery, population):
    origin = Origin("/photos", "a", Box(1, 2, 3, 4))
    gallery.add("a", embeddings=population.faces([0]), origins=[origin], replace=False)
    with pytest.raises(ExistsError):
        gallery.add(["b", "a"], embeddings=population.faces([1, 2]), replace=False)
    assert gallery.ids() == ["a"]

    assert gallery.ledger.read().shape == (0, 8)
    entries = np.arange(2**63, 2**63 + 1600, dtype=np.uint64).reshape(200, 8)
    gallery.ledger.write(entries[::-1])
    np.testing.assert_array_equal(gallery.ledger.read(), entries, strict=True)
    keys = np.array([*range(1, 1000), photo_key(origin.source, origin.path)], np.uint64)
    assert gallery.ledger.faces(keys) == gallery.faces("a")


def test_a_gallery_is_exported_and_indexed_again(place, filled, embedder, tmp_path_factory):
    file, other = tmp_path_factory.mktemp("export") / "faces.npz", place.create("other", embedder)
    assert facebits.export(filled, file) == facebits.index(file, other).new == 200
    np.testing.assert_array_equal(other.codes(IDS), filled.codes(IDS))
