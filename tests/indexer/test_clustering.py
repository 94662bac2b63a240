import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.errors import InputError
from facebits_core.keys import Key
from facebits_embedder.embedder import Embedder
from facebits_indexer.cluster_scores import bcubed_f, pairwise_f
from facebits_indexer.clusters.grouping import cluster_codes
from tests.oracle import KINDS, awkward_codes
from tests.people import Crowd

DEFAULT = Embedder.default()


def cluster(embeddings, embedder=DEFAULT):
    return cluster_codes(embedder.encode(embeddings), embedder.calibration.hamming, 1)


def uneven_owners(people):
    """Most people have one photo and a few have dozens."""
    return np.arange(people).repeat(np.random.default_rng(0).zipf(2, people).clip(max=60))


@pytest.mark.parametrize(
    "owners",
    [[0], [0, 0], [0, 1], [0] * 20, [0] * 3000, range(20), range(2000), [0, 1, 2, 3, 4] * 4],
    ids=lambda owners: f"{len(owners)} faces of {len(set(owners))}",
)
def test_plain_cases_are_exactly_right(owners):
    assert pairwise_f(cluster(Crowd(alike=0.6).photos(np.array(owners))), owners) == 1


@pytest.mark.parametrize(
    ("crowd", "fit"),
    [(Crowd(alike=0.55), False), (Crowd(shared=0.3), False), (Crowd(0, 512, 0.4, 0.85), True)],
    ids=["varied photos", "a population that is alike", "another face model"],
)
def test_the_level_follows_the_data(crowd, fit):
    owners = uneven_owners(500)
    embeddings = crowd.photos(owners)
    labels = cluster(embeddings, Embedder.fit(embeddings) if fit else DEFAULT)
    assert min(pairwise_f(labels, owners), bcubed_f(labels, owners)) > 0.99


def test_strangers_stay_apart_under_an_exact_calibration():
    embedder = Embedder.fit(Crowd(99).strangers(1500))
    merged = [999 - cluster(Crowd(seed).strangers(1000), embedder).max() for seed in range(8)]
    assert sum(merged) <= 2


def test_one_person_with_most_photos_is_neither_split_nor_a_magnet():
    owners = np.r_[np.zeros(5000, int), 1 + np.arange(200) // 4]
    assert bcubed_f(cluster(Crowd(alike=0.6).photos(owners)), owners) == 1


def test_bursts_longer_than_the_neighbour_list_are_joined():
    crowd, owners = Crowd(), np.arange(40) // 4
    bursts = crowd.photos(owners).repeat(30, axis=0) + 0.1 * crowd.directions(1200)
    assert pairwise_f(cluster(bursts), owners.repeat(30)) == 1


def test_neither_order_nor_key_nor_threads_change_doubtful_groups():
    embedder, owners = Embedder.default(128), uneven_owners(400)  # short codes tie often
    codes = embedder.encode(Crowd(alike=0.6).photos(owners))
    labels = cluster_codes(codes, embedder.calibration.hamming, 1)
    assert 0.3 < bcubed_f(labels, owners) < 1
    order = np.random.default_rng(0).permutation(len(codes))
    again = cluster_codes(Key(bytes(32)).protect(codes[order]), embedder.calibration.hamming, 2)
    assert pairwise_f(again, labels[order]) == 1


def test_identical_codes_take_linear_memory():
    codes = DEFAULT.encode(Crowd().strangers(2)).repeat([30_000, 70_000], axis=0)
    cluster_codes(codes[::1000], DEFAULT.calibration.hamming, 1)  # loads the kernels
    tracemalloc.start()
    labels = cluster_codes(codes, DEFAULT.calibration.hamming, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert labels.tolist() == [1] * 30_000 + [0] * 70_000
    assert peak < 6 * codes.nbytes


@given(st.sampled_from(KINDS), st.sampled_from([0, 1, 2, 23, 250]), st.sampled_from([8, 72, 1024]))
def test_any_codes_get_labels_numbered_from_the_largest_group(kind, faces, bits):
    codes = awkward_codes(kind, faces, bits, np.random.default_rng(faces))
    labels = cluster_codes(codes, DEFAULT.calibration.hamming, 1)
    sizes = np.bincount(labels).tolist()
    assert (labels.dtype, len(labels)) == (np.int64, faces)
    assert sizes == sorted(filter(None, sizes), reverse=True)


def test_lfw(lfw):
    labels = cluster(lfw["embeddings"])
    assert pairwise_f(labels, lfw["subjects"]) > 0.99
    assert bcubed_f(labels, lfw["subjects"]) > 0.98


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc")), min_size=5, max_size=25))
def test_scores_match_their_definitions(faces):
    labels, truth = zip(*faces, strict=True)
    pairs = np.array([(a[0] == b[0], a[1] == b[1]) for a, b in itertools.combinations(faces, 2)])
    assert pairwise_f(labels, truth) == pytest.approx(2 * pairs.all(axis=1).sum() / pairs.sum())
    precision = np.mean([faces.count(face) / labels.count(face[0]) for face in faces])
    recall = np.mean([faces.count(face) / truth.count(face[1]) for face in faces])
    assert bcubed_f(labels, truth) == pytest.approx(2 / (1 / precision + 1 / recall))


@pytest.mark.parametrize("score", [pairwise_f, bcubed_f])
def test_scores_at_the_edges(score):
    assert score([], []) == score([1, 2], ["a", "b"]) == 1
    with pytest.raises(InputError, match="2 labels but 1"):
        score([1, 2], [1])
