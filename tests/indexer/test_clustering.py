import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facebits_core.errors import InputError
from facebits_core.grouping import Grouping
from facebits_core.keys import Key
from facebits_embedder.embedder import Embedder
from facebits_embedder.frame import unit_rows
from facebits_indexer.cluster_scores import bcubed_f, pairwise_f
from facebits_indexer.clusters import graph
from facebits_indexer.clusters.constraints import Constraints
from facebits_indexer.clusters.grouping import Faces, group
from tests.oracle import KINDS, awkward_codes, hamming
from tests.people import Crowd

DEFAULT = Embedder.default()
with_and_without_key = pytest.mark.parametrize("keyless", [False, True], ids=["decoded", "keyless"])


def group_codes(codes, embedder=DEFAULT, keyless=False, threads=1, **how):
    decode = None if keyless else embedder.binariser.reconstruct
    faces = Faces(codes, embedder, decode, lambda rows: list(map(str, rows)))
    return group(faces, Constraints.none(len(codes)), Grouping(**how), None, threads)


def cluster(embeddings, embedder=DEFAULT, **options):
    return group_codes(embedder.encode(embeddings), embedder, **options)


@pytest.fixture
def short_lists(monkeypatch):
    """So that a few thousand faces are searched by lists, as a million are."""
    monkeypatch.setattr(graph, "_MIN_LIST", 16)
    monkeypatch.setattr(graph, "_ROUTING_COST", 0)


def uneven_owners(people):
    """Most people have one photo and a few have dozens."""
    return np.arange(people).repeat(np.random.default_rng(0).zipf(2, people).clip(max=60))


@pytest.mark.parametrize(
    "owners",
    [[0], [0, 0], [0, 1], [0] * 20, [0] * 3000, range(20), range(2000), [0, 1, 2, 3, 4] * 4],
    ids=lambda owners: f"{len(owners)} faces of {len(set(owners))}",
)
@with_and_without_key
def test_plain_cases_are_exactly_right(owners, keyless):
    labels = cluster(Crowd(alike=0.6).photos(np.array(owners)), keyless=keyless)
    assert pairwise_f(labels, owners) == 1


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


def test_one_person_is_one_group_where_the_model_has_many_look_alikes():
    strangers = replace(DEFAULT.calibration.rescored, spread=0.05, tail=0.1)
    embedder = replace(DEFAULT, calibration=replace(DEFAULT.calibration, rescored=strangers))
    assert not cluster(Crowd(alike=0.68).photos(np.zeros(300, int)), embedder).any()


def test_a_few_strangers_stay_apart_where_the_embedder_leaves_the_mean_in():
    strangers = replace(DEFAULT.calibration.rescored, centre=0.39)
    embedder = replace(DEFAULT, calibration=replace(DEFAULT.calibration, rescored=strangers))
    assert cluster(Crowd(shared=0.35).strangers(6), embedder).max() == 5


def test_one_person_with_most_photos_is_neither_split_nor_a_magnet():
    owners = np.r_[np.zeros(5000, int), 1 + np.arange(200) // 4]
    assert bcubed_f(cluster(Crowd(alike=0.6).photos(owners)), owners) == 1


def test_bursts_longer_than_the_neighbour_list_are_joined():
    crowd, owners = Crowd(), np.arange(40) // 4
    bursts = crowd.photos(owners).repeat(30, axis=0) + 0.1 * crowd.directions(1200)
    assert pairwise_f(cluster(bursts), owners.repeat(30)) == 1


def test_two_halves_of_a_person_with_many_photos_meet_where_the_level_is_high():
    crowd, owners = Crowd(dimensions=48), np.r_[np.zeros(600, int), 1 + np.arange(3000) // 2]
    embeddings = crowd.photos(owners)
    embeddings[:600] += 0.4 * crowd.directions(2).repeat(300, axis=0)  # with and without glasses
    labels = cluster(embeddings, Embedder.fit(embeddings))
    assert np.bincount(labels[:600]).max() > 570


def test_relatives_with_many_photos_stay_apart():
    crowd, owners = Crowd(), np.r_[np.arange(400) // 200, 2 + np.arange(1200) // 3]
    embeddings = crowd.photos(owners)
    embeddings[:400] += 0.7 * crowd.directions(1)  # their means have a cosine of about 0.4
    assert pairwise_f(cluster(embeddings), owners) > 0.99


def test_poor_faces_bridge_nobody():
    crowd, owners = Crowd(), np.arange(600) // 10
    good = crowd.photos(owners)
    between = good[:590:10] + good[10::10]  # like two people at once
    blurred = 0.6 * good[5::10] + crowd.directions(1)  # like each other
    embeddings = np.vstack([good, unit_rows(between), unit_rows(blurred)])
    assert pairwise_f(cluster(embeddings)[:600], owners) == 1
    assert pairwise_f(cluster(embeddings, method="dbscan")[:600], owners) < 0.5


def test_a_few_wide_axes_do_not_decide():
    crowd, owners = Crowd(alike=0.65), uneven_owners(800)
    traits = crowd.random.normal(0, 0.3, (800, 5)) @ crowd.directions(5)
    embeddings = crowd.photos(owners) + traits[owners]
    assert bcubed_f(cluster(embeddings, Embedder.fit(embeddings)), owners) > 0.99


@pytest.mark.parametrize("method", ["auto", "dbscan"])
def test_looseness_orders_the_results(method):
    codes = DEFAULT.encode(Crowd(alike=0.4).photos(uneven_owners(300)))
    counts = [group_codes(codes, method=method, looseness=each).max() for each in (-1, 0, 1)]
    assert counts[0] > counts[1] > counts[2]


@pytest.mark.parametrize("bits", [128, 1024])  # short codes tie often
@with_and_without_key
def test_neither_order_nor_key_nor_threads_change_doubtful_groups(bits, keyless, short_lists):
    embedder, owners = Embedder.default(bits), uneven_owners(500)
    codes = embedder.encode(Crowd(alike=0.6 if bits == 128 else 0.36).photos(owners))
    labels = group_codes(codes, embedder, keyless)
    assert 0.3 < bcubed_f(labels, owners) < 0.99
    order = np.random.default_rng(0).permutation(len(codes))
    shuffled = Key(bytes(32)).protect(codes[order]) if keyless else codes[order]
    assert group_codes(shuffled, embedder, keyless, threads=2).tolist() == labels[order].tolist()


@with_and_without_key
def test_lists_lose_little(keyless, short_lists):
    owners = uneven_owners(2500)
    assert graph._count_lists(len(owners), len(owners), graph.VISITS) > 1
    assert bcubed_f(cluster(Crowd().photos(owners), keyless=keyless), owners) > 0.99


def test_the_graph_by_lists_has_true_distances_and_most_mates(short_lists):
    codes = DEFAULT.encode(Crowd().photos(np.arange(3000) // 2))
    rows, distances = graph.neighbour_graph(codes, 3, 2, 8)
    assert (distances == np.bitwise_count(codes[:, None] ^ codes[rows]).sum(axis=2)).all()
    assert (rows[:, 0] == np.arange(3000)).all()
    assert 0.8 < np.mean(rows[:, 1] == np.arange(3000) ^ 1) < 1


@pytest.mark.parametrize("method", ["auto", "dbscan"])
def test_identical_codes_take_linear_memory(method):
    codes = DEFAULT.encode(Crowd().strangers(2)).repeat([30_000, 70_000], axis=0)
    group_codes(codes[::1000], method=method)  # loads the kernels
    tracemalloc.start()
    labels = group_codes(codes, method=method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pairwise_f(labels, np.arange(100_000) < 30_000) == 1
    assert peak < 6 * codes.nbytes


@given(
    st.sampled_from(KINDS),
    st.sampled_from([0, 1, 2, 23, 250]),
    st.sampled_from([128, 136, 1024]),
    st.booleans(),
)
def test_any_codes_get_groups_and_equal_codes_the_same(kind, faces, bits, keyless):
    codes = awkward_codes(kind, faces, bits, np.random.default_rng(faces))
    labels = group_codes(codes, Embedder.default(bits), keyless)
    assert (labels.dtype, len(labels)) == (np.int64, faces)
    assert np.bincount(labels).all()
    assert (labels[:, None] == labels)[hamming(codes, codes) == 0].all()


@pytest.mark.parametrize(("burst", "min_faces"), [(1, 1), (1, 2), (1, 4), (40, 2), (300, 20)])
def test_dbscan_agrees_with_scikit_learn(burst, min_faces):
    from sklearn.cluster import DBSCAN

    crowd = Crowd(alike=0.45)
    embeddings = crowd.photos(uneven_owners(150))
    bursts = crowd.photos(np.arange(4) // 3).repeat(burst, axis=0)
    embeddings = np.vstack([embeddings, embeddings[:9], bursts + 0.2 * crowd.directions(4 * burst)])
    codes, radius = DEFAULT.encode(embeddings), 385
    distances = hamming(codes, codes)
    theirs = DBSCAN(radius, min_samples=min_faces, metric="precomputed").fit(distances)
    ours = group_codes(codes, method="dbscan", radius=radius, min_faces=min_faces)
    core = theirs.core_sample_indices_
    assert pairwise_f(ours[core], theirs.labels_[core]) == 1
    assert (np.isin(ours, ours[core]) == (theirs.labels_ >= 0)).all()
    nearest = distances[:, core].min(axis=1, keepdims=True) == distances[:, core]
    assert (nearest & (ours[:, None] == ours[core])).any(axis=1)[theirs.labels_ >= 0].all()


@with_and_without_key
def test_lfw(lfw, keyless):
    labels = cluster(lfw["embeddings"], keyless=keyless)
    assert pairwise_f(labels, lfw["subjects"]) > 0.996
    assert bcubed_f(labels, lfw["subjects"]) > 0.988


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


def test_an_embedder_that_expects_too_many_look_alikes_is_overruled():
    strangers = replace(DEFAULT.calibration.rescored, tail=0.1)
    wary = replace(DEFAULT, calibration=replace(DEFAULT.calibration, rescored=strangers))
    owners = np.arange(8000) // 2
    assert bcubed_f(cluster(Crowd(alike=0.5).photos(owners), wary), owners) > 0.98
