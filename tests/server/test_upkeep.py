"""What the server does unasked: purging, and letting go of galleries and of idle calls."""

import queue
import time
from contextlib import suppress
from pathlib import Path

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from facebits import Client, Gallery, Key
from facebits_server import tallies
from facebits_server.public import AT_ONCE
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.serving import FREE_PORT, plain_channel, random_codes
from tests.tenancy import add_tenant, all_bytes, audit_of, eventually

CODES = random_codes(2, bits=128)
MAPS = Path("/proc/self/maps")


def with_a_removed_face(gallery):
    gallery.add(["erase-me", "kept"], codes=CODES, subjects=["erase-my-name", None])
    gallery.remove("erase-me")
    return gallery


def is_erased(root):
    with suppress(FileNotFoundError):  # a purge is under way
        return b"erase-m" not in all_bytes(root)


def mapped(root):
    files = {line.split(maxsplit=5)[-1] for line in MAPS.read_text().splitlines()}
    return {file for file in files if file.startswith(f"{root}/") and ".mdb" in file}


def test_removed_faces_are_erased_while_serving(root):
    with (
        Server(root, FREE_PORT, Settings(purge_within=0.1)) as server,
        Client(server.address) as client,
    ):
        people = with_a_removed_face(client.create_gallery("people", key=Key.generate(), bits=128))
        eventually(lambda: is_erased(root))
        assert people.search(codes=CODES[1]).ids == [["kept"]]
    purges = [event for event in audit_of(root) if event["action"] == "Purge"]
    assert [event["galleries"] for event in purges] == [["people"]]


def test_what_was_due_before_a_restart_is_erased_without_any_call(root, caplog):
    add_tenant(root, "acme")
    for path in ("acme/people", "acme/z", "unserved", "acme/.erasing-killed"):
        with_a_removed_face(Gallery.create(root / path, bits=128)).close()
    Gallery.create(root / "acme/clean", bits=128).close()
    (root / "acme/damaged").mkdir()
    (root / "acme/damaged/gallery.json").write_text("?")
    untouched = sorted((root / "acme/clean").iterdir())
    assert not is_erased(root)
    with Server(root, FREE_PORT):
        eventually(lambda: is_erased(root))
    assert sorted((root / "acme/clean").iterdir()) == untouched
    failed = [record.gallery for record in caplog.records if record.msg == "Could not purge"]
    assert failed == ["damaged"]


def test_a_count_that_was_remembered_follows_the_gallery(tmp_path, monkeypatch):
    monkeypatch.setattr(tallies, "_SETTLED_NS", 20_000_000)
    counted = tallies.Tallies(tmp_path)
    with Gallery.create(tmp_path / "people", bits=128) as gallery:
        for change, expected in [
            (lambda: gallery.add(["a", "b"], codes=CODES), (2, 0)),
            (lambda: gallery.remove("a"), (1, 1)),
            (gallery.purge, (1, 0)),
        ]:
            change()
            assert counted.of("people") == expected
            time.sleep(0.03)
            assert counted.of("people") is counted.of("people")


@pytest.mark.skipif(not MAPS.exists(), reason="it reads Linux's list of mapped files")
def test_only_the_galleries_last_used_stay_open_and_no_deleted_file(root):
    with (
        Server(root, FREE_PORT, Settings(open_galleries=3)) as server,
        Client(server.address) as client,
    ):
        for number in range(10):
            gallery = client.create_gallery(f"g{number}", bits=128)
            gallery.add(str(number), codes=CODES[0])
            assert gallery.search(codes=CODES[0]).ids == [[str(number)]]
        assert client.gallery("g0").ids() == ["0"]
        eventually(lambda: {Path(file).parts[-3] for file in mapped(root)} == {"g0", "g8", "g9"})

        with Gallery.open(root / "g9") as beside:
            beside.purge()
        client.delete_gallery("g8")
        eventually(lambda: not any("deleted" in file for file in mapped(root)))
    assert not mapped(root)


def test_silent_callers_without_a_token_starve_no_one_and_hold_up_no_stop(root):
    token, silence = add_tenant(root, "acme"), queue.Queue()
    server = Server(root, FREE_PORT, Settings(max_calls=4, drain=3600))
    with server, plain_channel(server.address) as channel:
        checks = HealthStub(channel)
        watching = checks.Watch(HealthCheckRequest())
        assert next(watching).status == HealthCheckResponse.SERVING
        silent = []
        for method in 10 * [
            "/grpc.health.v1.Health/Check",
            "/grpc.health.v1.Health/Watch",
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
        ]:
            silent.append(channel.stream_stream(method)(iter(silence.get, None)))
            assert checks.Check(HealthCheckRequest(), timeout=120).status
        eventually(lambda: sum(not call.done() for call in silent) <= AT_ONCE)
        with Client(server.address, token=token) as client:
            assert client.galleries() == []
        server.stop()
        assert [answer.status for answer in watching] == [HealthCheckResponse.NOT_SERVING]
    for _ in silent:
        silence.put(None)
