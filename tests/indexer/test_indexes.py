"""IVF and HNSW through the gallery, with a test for each way in which FAISS can mislead."""

import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import faiss
import numpy as np
import pytest

from facebits import Embedder, Filter, Gallery, Key
from facebits_core.errors import InputError, StateError, UnavailableError
from facebits_indexer.indexes.second_photos import second_photos
from tests.oracle import flipped, hamming

EMBEDDER = Embedder.default(512)
RANDOM = np.random.default_rng(0)
PEOPLE = RANDOM.standard_normal((8200, 128), np.float32)
CODES = EMBEDDER.encode(PEOPLE)
IDS = [str(row) for row in range(len(CODES))]
SEEN_AGAIN = (PEOPLE + RANDOM.standard_normal(PEOPLE.shape, np.float32))[:1500]
SECOND_PHOTOS = EMBEDDER.encode(SEEN_AGAIN)
NEAR = flipped(CODES[:50], 10, RANDOM)


@pytest.fixture(scope="module", params=["ivf", "hnsw"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def original(tmp_path_factory, kind):
    with Gallery.create(tmp_path_factory.mktemp(kind), EMBEDDER) as gallery:
        gallery.add(IDS, codes=CODES)
        gallery.build_index(kind, recall=0.95)
        return gallery.path


@pytest.fixture
def gallery(original, tmp_path):
    with Gallery.open(shutil.copytree(original, tmp_path / "gallery")) as gallery:
        yield gallery


def index_file(gallery):
    [file] = gallery.path.glob("*/*.faiss")
    return file


def recall_of(gallery, kind, probes, form="codes"):
    exact = gallery.identify(**{form: probes}, method="exact").subjects
    result = gallery.identify(**{form: probes}, method=kind)
    assert result.method == kind
    return np.mean(
        [ours == true for ours, true in zip(result.subjects, exact, strict=True) if true]
    )


def test_the_recall_asked_for_holds_on_second_photos(gallery, kind):
    # Also fails if the tuned effort does not reach the search, as when FAISS resets nprobe to 1.
    [usual] = gallery.info().indexes
    assert (usual.kind, usual.faces, usual.target_recall) == (kind, len(IDS), 0.95)
    assert min(usual.measured_recall, recall_of(gallery, kind, SECOND_PHOTOS)) >= 0.95
    assert recall_of(gallery, kind, SEEN_AGAIN, "embeddings") >= 0.95

    file = index_file(gallery)
    hasty = gallery.build_index(kind, recall=0.4)
    assert index_file(gallery) == file  # tuned again, not built again
    assert hasty.effort < usual.effort
    real = recall_of(gallery, kind, SEEN_AGAIN, "embeddings")
    assert 0.4 <= hasty.measured_recall <= real < min(0.95, hasty.measured_recall + 0.25)


def test_the_recall_holds_on_real_faces(lfw, kind, tmp_path):
    _, first = np.unique(lfw["subjects"], return_index=True)
    codes = Embedder.default().encode(lfw["embeddings"])
    with Gallery.create(tmp_path, Embedder.default()) as gallery:
        gallery.add(lfw["subjects"][first], codes=codes[first])
        gallery.build_index(kind, recall=0.9)
        assert recall_of(gallery, kind, np.delete(codes, first, axis=0)[::4]) >= 0.9


def test_tuning_probes_lie_at_the_distances_asked_for():
    distances = np.arange(200)
    probes = second_photos(CODES[:200], CODES[:1000], distances, 128, np.random.default_rng(0))
    assert hamming(probes, CODES[:200]).diagonal().tolist() == distances.tolist()


def test_distances_are_true_and_sorted(gallery, kind):
    # FAISS numbers a byte's bits the other way round, which must not matter.
    found = gallery.search(codes=SECOND_PHOTOS[:20], k=30, method=kind)
    true = np.take_along_axis(hamming(SECOND_PHOTOS[:20], CODES), np.array(found.ids, int), 1)
    assert np.array_equal(found.distances, true)
    assert (np.diff(true) >= 0).all()


def test_changes_count_at_once_and_renumber_nothing(gallery, kind):
    file = index_file(gallery)
    gallery.remove(IDS[:10])
    gallery.add(IDS[10:20], codes=~CODES[10:20])
    gallery.add(["new", "gone"], codes=CODES[:2])
    gallery.remove("gone")
    probes = np.vstack([NEAR[:30], ~NEAR[10:20]])
    result = gallery.identify(codes=probes, radius=20, method=kind)
    assert result.subjects == ["new", *[None] * 19, *IDS[20:30], *IDS[10:20]]
    assert (result.method, index_file(gallery)) == (kind, file)


def test_an_index_with_almost_nothing_left_gives_no_padding(gallery, kind):
    # Beside id -1, HNSW reports the distance INT_MIN, which would pass any threshold.
    gallery.remove(IDS[3:])
    found = gallery.search(codes=SECOND_PHOTOS[5:15], k=10, method=kind)
    assert found.ids == gallery.search(codes=SECOND_PHOTOS[5:15], k=10).ids
    assert gallery.identify(codes=NEAR[5:15], method=kind).subjects == [None] * 10
    gallery.remove(IDS)
    assert gallery.search(codes=NEAR[0], method=kind).ids == [[]]
    gallery.purge()
    gallery.add("only", codes=CODES[0])
    for _ in range(2):
        assert gallery.search(codes=NEAR[0], method=kind).ids == [["only"]]


def test_k_above_the_size_and_no_probes_just_work(gallery, kind):
    found = gallery.search(codes=NEAR[0], k=10_000, method=kind)
    assert found.ids == gallery.search(codes=NEAR[0], k=10_000).ids
    assert gallery.search(codes=NEAR[:0], method=kind).ids == []


def test_the_radius_is_inclusive(gallery, kind):
    # FAISS's is strict, and HNSW has no range search.
    assert gallery.range_search(codes=NEAR, radius=10, method=kind).ids == [[i] for i in IDS[:50]]
    assert gallery.range_search(codes=NEAR, radius=9, method=kind).ids == [[]] * 50


def test_a_filter_costs_no_recall(gallery, kind):
    # FAISS's selector raises on IVF and loses hits on HNSW.
    among = Filter(ids=IDS[::100])
    found = gallery.search(codes=SECOND_PHOTOS[:40], among=among, method=kind)
    assert found.ids == gallery.search(codes=SECOND_PHOTOS[:40], among=among).ids


def test_identical_and_crowded_codes_do_not_hide(kind, tmp_path):
    crowded = flipped(CODES[1:2].repeat(600, axis=0), 5, np.random.default_rng(1))
    codes = np.vstack([CODES[:1].repeat(5000, axis=0), crowded, CODES[2:2600]])
    with Gallery.create(tmp_path, EMBEDDER) as gallery:
        gallery.add(IDS[: len(codes)], codes=codes)
        gallery.build_index(kind)
        gallery.remove(IDS[:7])
        assert gallery.search(codes=NEAR[0], k=3, method=kind).ids == [IDS[7:10]]
        found = gallery.range_search(codes=NEAR[:2], radius=15, method=kind)
        assert [sorted(map(int, ids)) for ids in found.ids] == [
            list(range(7, 5000)),
            list(range(5000, 5600)),
        ]
        assert recall_of(gallery, kind, SECOND_PHOTOS) >= 0.98


def test_searches_run_beside_adds_and_rebuilds(gallery, kind):
    # Adding to a FAISS index during a search crashes.
    done = threading.Event()

    def search():
        while not done.wait(0.005):
            assert gallery.identify(codes=CODES[:5], method=kind).subjects == IDS[:5]

    with ThreadPoolExecutor(2) as pool:
        searchers = [pool.submit(search) for _ in range(2)]
        try:
            for turn in range(10):
                gallery.add(f"late-{turn}", codes=~CODES[turn])
                assert gallery.search(codes=~CODES[turn], k=1, method=kind).ids == [
                    [f"late-{turn}"]
                ]
            gallery.remove(IDS[3000:])
            gallery.build_index(kind)
        finally:
            done.set()
        for searcher in searchers:
            searcher.result()


@pytest.mark.parametrize("damage", ["flipped", "cut", "missing", "another's"])
def test_a_damaged_or_stale_file_is_rebuilt(gallery, kind, damage):
    # FAISS loads a flipped byte silently.
    gallery.remove(IDS[1100:])  # for a quick rebuild
    file = index_file(gallery)
    content = bytearray(file.read_bytes())
    content[content.index(CODES[0].tobytes())] ^= 0xFF
    file.write_bytes(content if damage == "flipped" else content[:1000])
    if damage == "missing":
        file.unlink()
    elif damage == "another's":
        faiss.write_index_binary(faiss.IndexBinaryFlat(512), str(file))
    assert gallery.search(codes=NEAR[0], k=1, method=kind).distances.tolist() == [[10]]
    assert index_file(gallery) != file
    assert gallery.info().indexes[0].faces == 1100
    assert gallery.identify(codes=NEAR, method=kind).method == kind


def test_overwriting_the_file_does_not_disturb_a_loaded_index(gallery, kind):
    before = gallery.search(codes=NEAR, method=kind).ids
    index_file(gallery).write_bytes(b"")  # a crash, had FAISS mapped it
    assert gallery.search(codes=NEAR, method=kind).ids == before


def test_purge_and_rotation_rebuild_the_index_without_the_old_codes(gallery, kind):
    gallery.remove(IDS[1100:])
    gallery.purge()
    assert CODES[0].tobytes() in index_file(gallery).read_bytes()
    assert CODES[-1].tobytes() not in index_file(gallery).read_bytes()
    gallery.rotate_key(Key.generate())
    assert CODES[0].tobytes() not in index_file(gallery).read_bytes()
    result = gallery.identify(codes=NEAR, method=kind)
    assert (result.subjects, result.method) == (IDS[:50], kind)


def test_faiss_reads_the_file(gallery, kind):
    index = faiss.read_index_binary(str(index_file(gallery)))
    assert type(index) is {"ivf": faiss.IndexBinaryIVF, "hnsw": faiss.IndexBinaryHNSW}[kind]
    assert index.ntotal == len(IDS)
    assert np.median(index.search(NEAR, 1)[0]) == 10


def test_the_caller_s_own_faiss_threads_are_left_alone(gallery, kind):
    def use():
        faiss.omp_set_num_threads(3)
        gallery.search(codes=NEAR, method=kind)
        return faiss.omp_get_max_threads()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(use).result() == 3


def test_a_forked_child_can_search_and_build(gallery, kind):
    gallery.remove(IDS[1100:])
    script = """
import os, signal, sys, faiss, facebits
gallery = facebits.Gallery.open(sys.argv[1], threads=2)
probes = gallery.codes([str(row) for row in range(600)])
flat = faiss.IndexBinaryFlat(512)
flat.add(probes)
flat.search(probes, 1)  # starts OpenMP's threads, which a child lacks
gallery.search(codes=probes, method=sys.argv[2])
if not os.fork():
    signal.alarm(60)
    gallery.search(codes=probes, method=sys.argv[2])
    gallery.build_index(sys.argv[2])
    gallery.add("child", codes=probes[0])
    os._exit(0)
sys.exit(os.wait()[1] or "child" not in gallery)
"""
    subprocess.run([sys.executable, "-c", script, gallery.path, kind], check=True)


def test_a_dropped_index_is_gone(gallery, kind):
    gallery.drop_index(kind)
    assert not gallery.info().indexes
    assert not list(gallery.path.glob("*/*.faiss"))
    with pytest.raises(StateError, match=f"no {kind} index"):
        gallery.search(codes=NEAR, method=kind)


def test_without_faiss_the_error_names_the_extra_and_the_rest_works(gallery, kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(UnavailableError, match='"cpu" extra'):
        gallery.search(codes=NEAR, method=kind)
    gallery.purge()
    assert gallery.identify(codes=NEAR).subjects == IDS[:50]


def test_bad_requests_are_refused(tmp_path):
    with Gallery.create(tmp_path) as gallery:
        with pytest.raises(InputError, match="ivf or hnsw"):
            gallery.build_index("lsh")
        with pytest.raises(InputError, match="recall"):
            gallery.build_index("ivf", recall=95)
        with pytest.raises(StateError, match="empty"):
            gallery.build_index("ivf")
