"""Everything on Ray is in this file, so that one cluster of two nodes serves for all of it."""

import ipaddress
import pickle
import runpy
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import facebits
from facebits import Client, Embedder, Filter, Gallery, Key
from facebits_core import limits
from facebits_core.errors import InputError, LimitError, StateError, UnavailableError
from facebits_core.progress import watching
from facebits_indexer.distributed import library, photos, stripes, tiles
from facebits_indexer.distributed.engine import engine_on
from facebits_indexer.distributed.library import ray
from facebits_indexer.engines import CPU
from facebits_indexer.scan.hits import join
from tests.people import Crowd
from tests.photos import both, collins, faceless, hopper, write_folder
from tests.ray_cluster import kill, local_cluster
from tests.serving import FACEBITS, numbered, random_codes, serve_command

FACES = 3 * stripes.STRIPE + 700  # two stripes on one shard, and one and a part on the other


@pytest.fixture(scope="module")
def cluster():
    with local_cluster() as started:
        yield started


@pytest.fixture
def engine(cluster):
    return engine_on(cluster.address)


@pytest.fixture
def pair(cluster, tmp_path):
    """One keyed gallery, opened on Ray and alone. Each code is there twice, so that ties abound."""
    key, path = Key.generate(), tmp_path / "people"
    with (
        Gallery.create(path, Embedder.default(), key, ray=cluster.address) as on_ray,
        Gallery.open(path, key) as alone,
    ):
        alone.add(numbered(FACES), codes=np.tile(random_codes(FACES // 2), (2, 1)))
        yield on_ray, alone


def assert_same(pair, method, **arguments):
    got, wanted = (getattr(gallery, method)(**arguments) for gallery in pair)
    assert got.ids == wanted.ids
    assert [row.tolist() for row in got.distances] == [row.tolist() for row in wanted.distances]
    return got


def faces_held(engine):
    return ray.get([actor.faces.remote() for actor in engine.holders().actors])


def wait_for(condition):
    for _ in range(2000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("It never came about.")


def once(action, at=1):
    """A callback that does it on that call, and whether it has."""
    calls = []

    def callback(*_):
        calls.append(None)
        if len(calls) == at:
            action()

    return callback, lambda: len(calls) >= at


def kill_a_holder(cluster):
    [first, *_] = cluster.workers("Holder")
    first.kill()


def test_searches_equal_one_machines_from_shards_on_both_nodes(cluster, engine, pair):
    on_ray, alone = pair
    probes = random_codes(2100, seed=1)  # more than one call takes
    assert_same(pair, "search", codes=probes, k=3)
    assert faces_held(engine) == [2 * stripes.STRIPE, stripes.STRIPE + 700]
    homes = [cluster.processes(node) for node in cluster.nodes]
    assert [len(set(home) & set(cluster.workers("Holder"))) for home in homes] == [1, 1]

    assert_same(pair, "search", codes=probes[:1], k=10_000)
    assert_same(pair, "search", codes=probes[:0])
    assert_same(pair, "search", stored=["face-5", "face-12000"], k=2)
    assert_same(pair, "search", codes=probes[:5], among=Filter(ids=["face-1", "face-4100"]))
    assert sum(map(len, assert_same(pair, "range_search", codes=probes[:9], radius=465).ids)) > 50

    faces = Crowd().photos([0, 1, 0, 1, 2])
    alone.add(["a", "b"], embeddings=faces[:2], subjects=["Ann", "Bo"])
    for method in "exact", "sieve":
        named = on_ray.identify(embeddings=faces[2:], method=method)
        assert named.subjects == ["Ann", "Bo", None]
    assert on_ray.identify(embeddings=faces) == alone.identify(embeddings=faces)


def test_the_next_search_sees_writes_and_a_purge_empties_the_old_shards(engine, pair):
    on_ray, alone = pair
    codes = random_codes(5000, seed=2)
    assert_same(pair, "search", codes=codes[:9])
    for first, end in (0, 1), (1, 600), (600, 5000):
        alone.add([f"new-{n}" for n in range(first, end)], codes=codes[first:end])
        found = assert_same(pair, "search", codes=codes[[first, end - 1]], k=1)
        assert found.ids == [[f"new-{first}"], [f"new-{end - 1}"]]
    alone.remove([f"new-{n}" for n in range(4999)])
    assert ["new-0"] not in assert_same(pair, "search", codes=codes[[0, -1]], k=1).ids
    on_ray.purge()
    assert_same(pair, "search", codes=codes[[0, -1]])
    wait_for(lambda: sum(faces_held(engine)) == FACES + 1)


def test_an_empty_gallery_and_one_too_small_for_every_shard(cluster, tmp_path):
    with Gallery.create(tmp_path / "few", bits=136, ray=cluster.address) as gallery:
        codes = random_codes(3, bits=136)
        assert gallery.search(codes=codes).ids == [[], [], []]
        gallery.add(numbered(3), codes=codes)
        assert gallery.search(codes=codes, k=1).ids == [[name] for name in numbered(3)]


def test_the_limit_on_matches_counts_all_shards(pair, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MATCHES", FACES - 1)
    with pytest.raises(LimitError, match="FACEBITS_MAX_MATCHES"):
        pair[0].range_search(codes=random_codes(1), radius=1024)


@pytest.mark.parametrize("lists", [1, 7])
@pytest.mark.parametrize("shard_bytes", [1000, 1 << 20], ids=["two shards", "two copies"])
def test_the_graphs_tiles_equal_one_machines_search(engine, lists, shard_bytes, monkeypatch):
    monkeypatch.setattr(tiles, "_BYTES_A_SHARD", shard_bytes)
    random = np.random.default_rng(lists)
    codes = random_codes(9000, bits=128)
    members = np.split(random.permutation(9000), np.sort(random.integers(9000, size=lists - 1)))
    probes, among = random.permutation(9000), random.random(9000) < 0.7
    routes = random.random((9000, lists)).argsort()[:, :3].astype(np.uint16)
    for radius, admitted in (128, None), (47, among):
        got, wanted = (
            join(list(each.listed(codes, members, 1).search(probes, routes, 5, radius, admitted)))
            for each in (engine, CPU)
        )
        assert len(wanted.rows) > 9000
        np.testing.assert_equal(tuple(got), tuple(wanted))
    got, wanted = (each.nearest_among(codes, codes[:70], 4, 1) for each in (engine, CPU))
    np.testing.assert_equal(got, wanted)


def test_clusters_equal_one_machines_when_a_worker_is_killed_midway(
    cluster, engine, tmp_path, monkeypatch
):
    with Gallery.create(tmp_path / "people", Embedder.default()) as alone:
        alone.add(numbered(10_000), embeddings=Crowd().photos(np.arange(10_000) // 2))
        wanted = alone.cluster(ignore_subjects=True)
    strike, struck = once(lambda: kill_a_holder(cluster))
    monkeypatch.setattr(tiles, "_PROBES_A_TILE", 256)
    monkeypatch.setattr(tiles, "_BYTES_A_SHARD", 1000)

    def listen(step):
        if step.stage == "Finding neighbours" and step.done < step.total > stripes.STRIPE:
            assert struck() or all(faces_held(engine))
            strike()

    with Gallery.open(tmp_path / "people", ray=cluster.address) as on_ray:
        got = on_ray.cluster(ignore_subjects=True, progress=listen)
    assert struck()
    assert (got.ids, got.labels.tolist()) == (wanted.ids, wanted.labels.tolist())


def test_workers_get_no_key_and_no_plain_code(cluster, engine, tmp_path, monkeypatch):
    sent, submit = [], ray.actor.ActorMethod._remote

    def spy(method, args, *others, **more):
        sent.append(pickle.dumps([each for each in args if not isinstance(each, ray.ObjectRef)]))
        return submit(method, args, *others, **more)

    monkeypatch.setattr(ray.actor.ActorMethod, "_remote", spy)
    key, codes = Key.generate(), random_codes(5000)
    with Gallery.create(tmp_path / "keyed", key=key, ray=cluster.address) as gallery:
        gallery.add(numbered(5000), codes=codes)
        gallery.search(codes=codes[:1])
        [stored] = gallery.protected_codes(["face-0"])
    engine.nearest_among(codes, codes[:1], 1, 1)
    everything = b"".join(sent)
    assert len(everything) > 2 * codes.nbytes
    assert stored.tobytes() in everything
    assert codes[0].tobytes() not in everything
    assert key.secret not in everything


def test_a_silent_shard_is_an_error_and_a_dead_one_is_replaced(cluster, engine, pair, monkeypatch):
    on_ray, _ = pair
    probes = random_codes(4, seed=3)
    assert_same(pair, "search", codes=probes)
    [frozen, _] = cluster.workers("Holder")
    frozen.suspend()
    try:
        with monkeypatch.context() as patch:
            patch.setattr(limits, "RAY_SECONDS", 0.2)
            with pytest.raises(UnavailableError, match="did not answer"):
                on_ray.identify(codes=probes)
    finally:
        frozen.resume()

    actor = engine.holders().actors[1]
    ray.kill(actor, no_restart=True)
    wait_for(lambda: len(cluster.workers("Holder")) == 1)
    with pytest.raises(UnavailableError, match="no result"):
        on_ray.identify(codes=probes)
    assert_same(pair, "search", codes=probes)


def test_indexing_survives_a_killed_worker_and_carries_on_after_a_stop(
    cluster, tmp_path, models, capsys
):
    pictures = {
        f"{n % 3}/{n}.jpg": (collins, hopper, both)[n % 3]().rotate(n / 9) for n in range(45)
    }
    odd = {"bad.jpg": b"no photo", "sky.jpg": faceless(), "caf\udce9.jpg": both()}
    folder = write_folder(tmp_path / "photos", pictures | odd)
    alone = Gallery.create(tmp_path / "alone", models=models)
    wanted = facebits.index(folder, alone, subjects="folders")
    on_ray = Gallery.create(tmp_path / "on-ray", models=models, ray=cluster.address)

    def stop(step):
        if step.stage == "Reading photos" and step.done:
            raise KeyboardInterrupt

    def kill_a_reader():
        wait_for(lambda: readers.extend(cluster.workers("Map(")) or readers)
        kill(readers[:1])

    readers = []
    with ThreadPoolExecutor() as pool:
        killing = pool.submit(kill_a_reader)
        with pytest.raises(KeyboardInterrupt):
            facebits.index(folder, on_ray, subjects="folders", progress=stop)
        killing.result()
    assert not capsys.readouterr().out
    stored = len(on_ray)
    got = facebits.index(folder, on_ray, subjects="folders")
    assert (got.unchanged, got.new, got.replaced) == (stored, wanted.new - stored, 0)
    assert 0 < stored < wanted.new
    assert got.skipped == wanted.skipped != []
    ids = alone.ids()
    assert on_ray.ids() == ids
    assert on_ray.faces(ids) == alone.faces(ids)
    np.testing.assert_equal(on_ray.codes(ids), alone.codes(ids))
    np.testing.assert_equal(on_ray.ledger.read(), alone.ledger.read())

    model = facebits.load_face_model(folder=models)
    with pytest.raises(UnavailableError, match=r"does not see .*unmounted"):
        list(photos.read_on_ray("auto", model, str(tmp_path / "unmounted"), [("a", False)], False))


def test_the_server_searches_on_ray(cluster, pair):
    _, alone = pair
    alone.rotate_key(None)
    before, probes = set(cluster.workers("Holder")), random_codes(3, seed=4)
    with (
        serve_command(alone.path.parent, "--ray", cluster.address) as (process, address),
        Client(address) as client,
    ):
        served = client.gallery("people")
        served.add(["new"], codes=probes[:1])
        assert assert_same((served, alone), "search", codes=probes).ids[0][0] == "new"
        own = set(cluster.workers("Holder")) - before
        assert len(own) == 2
        process.terminate()
        assert process.wait() == 0
    wait_for(lambda: not own & set(cluster.workers("Holder")))


def test_a_node_lost_in_the_middle_of_a_search_changes_no_result(cluster, pair, monkeypatch):
    probes = random_codes(500, seed=5)
    assert_same(pair, "search", codes=probes[:1])
    assert set(cluster.workers("Holder")) & set(cluster.processes(cluster.nodes[-1]))
    monkeypatch.setattr(stripes, "BITS_A_CALL", 1)  # so that it takes eight calls
    strike, struck = once(cluster.lose_node, at=4)
    with watching(check=strike):
        got = pair[0].search(codes=probes)
    assert struck()
    assert got.ids == pair[1].search(codes=probes).ids


def test_the_cluster_has_no_socket_beyond_loopback(cluster):
    sockets = [each for process in cluster.processes() for each in process.net_connections()]
    ends = [
        ipaddress.ip_address(end.ip) for each in sockets for end in (each.laddr, each.raddr) if end
    ]
    assert ends
    assert all((getattr(end, "ipv4_mapped", None) or end).is_loopback for end in ends)


def test_bad_addresses_are_refused(engine, tmp_path):
    for address in "local", "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:70000", 6379:
        with pytest.raises(InputError, match="HOST:PORT"):
            Gallery.create(tmp_path / "people", ray=address)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(StateError, match="has joined"):
            Gallery.create(tmp_path / "people", ray=address)
        command = [FACEBITS, "serve", tmp_path, "--listen", "127.0.0.1:0", "--ray", address]
        run = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert (run.returncode, "cannot be joined" in run.stderr) == (1, True)
    assert not (tmp_path / "people").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(UnavailableError, match='the "ray" extra'):
        runpy.run_path(library.__file__)
