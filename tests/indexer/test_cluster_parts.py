import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits import Embedder, Gallery
from facebits_core.keys import Key
from facebits_embedder.frame import unit_rows
from facebits_indexer.cluster_scores import pairwise_f
from facebits_indexer.clusters import newcomers
from facebits_indexer.clusters.bars import Bars
from facebits_indexer.clusters.copies import distinct_codes
from facebits_indexer.clusters.means import Means
from facebits_indexer.clusters.numbering import continue_ids
from facebits_indexer.clusters.routing import highest
from tests.oracle import KINDS, awkward_codes, hamming
from tests.people import Crowd

seeds = st.integers(0, 1000)


@given(seeds, st.sampled_from([3, 128, 515]))
def test_means_give_average_cosines(seed, width):
    random = np.random.default_rng(seed)
    vectors, groups = random.normal(size=(40, width)).astype(np.float32), np.arange(40) % 6
    then, unit = np.array([0, 1, 0, 0, 2, 2]), unit_rows(vectors)
    means = Means.of_each(40, width, vectors.__getitem__, 1).merged(groups).merged(then)
    left, right = np.indices((3, 3)).reshape(2, -1)
    members = [unit[then[groups] == group] for group in range(3)]
    naive = [(members[a] @ members[b].T).mean() for a, b in zip(left, right, strict=True)]
    np.testing.assert_allclose(means.cosines(left, right, 1), naive, atol=2e-4)


@given(seeds)
def test_bars_agree_with_sets(seed):
    random = np.random.default_rng(seed)
    sides, (left, right) = random.integers(-6, 3, (2, 12)).clip(-1), random.integers(0, 12, (2, 30))
    holders, tokens = random.integers(0, 12, 14), random.integers(0, 8, 14)
    bars = Bars.none(12).with_sides(sides[0]).with_sides(sides[1]).with_tokens(holders, tokens)

    def allowed(a, b):
        opposed = any(len(set(kind[a | b]) - {-1}) > 1 for kind in sides)
        return not opposed and not set(tokens[a[holders]]) & set(tokens[b[holders]])

    each = np.arange(12)
    assert bars.allow(left, right).tolist() == [
        allowed(each == a, each == b) for a, b in zip(left, right, strict=True)
    ]
    labels = each.copy()
    for a, b in zip(left, right, strict=True):
        if allowed(labels == labels[a], labels == labels[b]):
            labels[labels == labels[a]] = labels[b]
    assert pairwise_f(bars.join(left, right), labels) == 1


@given(st.sampled_from(KINDS), st.sampled_from([0, 1, 2, 60]), st.sampled_from([8, 72, 1024]))
def test_distinct_codes_come_in_one_order(kind, faces, bits):
    random = np.random.default_rng(faces)
    codes = awkward_codes(kind, faces, bits, random)
    firsts, places = distinct_codes(codes)
    assert (codes[firsts][places] == codes).all()
    assert len(firsts) == len(np.unique(codes, axis=0))
    order = random.permutation(faces)
    assert (distinct_codes(codes[order])[1] == places[order]).all()


@given(seeds, st.sampled_from([(1, 1), (40, 1), (40, 12), (33, 33), (1000, 6), (1000, 32)]))
def test_highest_finds_the_highest_and_most_of_the_next(seed, shape):
    (columns, wanted), random = shape, np.random.default_rng(seed)
    cosines = (random.permuted(np.tile(np.arange(columns), (50, 1)), axis=1) / 500 - 1).astype("f")
    ranks = (-cosines).argsort().argsort()
    found = np.take_along_axis(ranks, highest(cosines, wanted), axis=1)
    assert not found[:, 0].any()
    assert np.diff(np.sort(found)).all()
    assert np.mean(found < wanted) >= (0.9 if columns > 100 else 1)


def test_an_id_goes_with_most_of_its_faces():
    groups, earlier = [0, 0, 0, 1, 1, 2, 2, 2, 3, 4, 4], [7, 7, 3, 7, -1, 5, 5, 3, -1, -1, -1]
    ids = continue_ids(np.array(groups), np.array(earlier), 9)
    assert ids.tolist() == [7, 7, 7, 9, 9, 5, 5, 5, 11, 10, 10]


@pytest.fixture
def gallery(tmp_path):
    with Gallery.create(tmp_path / "people", Embedder.default(), Key.generate()) as gallery:
        yield gallery


def add(gallery, embeddings, first=0):
    ids = [str(first + row) for row in range(len(embeddings))]
    gallery.add(ids, embeddings=embeddings)
    return ids


def labels_of(clusters):
    return clusters.labels[np.argsort(list(map(int, clusters.ids)))]


def test_fits_are_mean_likenesses(gallery):
    owners = np.array([0, 0, 0, 1, 2, 2])
    ids = add(gallery, Crowd().photos(owners))
    likeness = 1 - hamming(gallery.codes(ids), gallery.codes(ids)) / 512
    mates = (owners[:, None] == owners) & ~np.eye(6, dtype=bool)
    naive = [
        row[own].mean() if own.any() else np.nan for row, own in zip(likeness, mates, strict=True)
    ]
    np.testing.assert_allclose(gallery.cluster().fits, naive, atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "dbscan"])
def test_new_faces_are_placed_from_a_part_of_the_gallery(gallery, monkeypatch, method):
    monkeypatch.setattr(newcomers, "_BYSTANDERS", 250)
    owners = np.r_[np.arange(3000) // 3, 5, 5, 700, 1000, 1000, 1001]
    embeddings = Crowd().photos(owners)
    add(gallery, embeddings[:3000])
    before = labels_of(gallery.cluster())
    add(gallery, embeddings[3000:], 3000)
    stages = []
    after = labels_of(gallery.cluster(method=method, new_only=True, progress=stages.append))
    assert (after[:3000] == before).all()
    assert pairwise_f(after, owners) == 1
    assert 0 < max(stage.total for stage in stages) < 1500


@pytest.mark.parametrize("purge", [False, True])
def test_what_users_do_during_a_run_holds(gallery, purge):
    add(gallery, Crowd().photos(np.arange(12) // 4))
    first, waiting = labels_of(gallery.cluster()), [True]

    def meddle(progress):
        if progress.stage == "Storing" and waiting and waiting.pop():
            gallery.split_cluster("0")
            gallery.merge_clusters(first[4], into=first[8])
            gallery.name_cluster(first[1], "Ada")
            gallery.remove("3")
            if purge:
                gallery.purge()

    found = gallery.cluster(progress=meddle)
    assert labels_of(found).tolist() == [3, first[1], first[1], *[first[8]] * 8]
    assert found.names == {first[1]: "Ada"}


def test_a_stopped_run_stores_nothing(gallery):
    add(gallery, Crowd().photos(np.arange(12) // 4))

    def stop(progress):
        if progress.stage == "Merging":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gallery.cluster(progress=stop)
    assert gallery.clusters().ids == []
