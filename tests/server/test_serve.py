"""Starting and stopping, mostly through the real command."""

import json
import shutil
import signal
import subprocess
import threading
import time

import pytest

from facebits import Client, FacebitsError, Gallery, Key
from facebits_core.errors import UnavailableError, WrongKeyError
from facebits_proto import pb
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_server.server import Server
from tests.serving import (
    FACEBITS,
    FREE_PORT,
    add_request,
    plain_channel,
    random_codes,
    serve_command,
)

CODES = random_codes(3)


def test_what_another_process_does_is_seen_by_the_next_call(root):
    with serve_command(root) as (process, address), Client(address) as client:
        assert client.galleries() == []
        with Gallery.create(root / "people") as local:
            remote = client.gallery("people")
            local.add(["a", "b"], codes=CODES[:2])
            assert remote.search(codes=CODES[0]).ids == [["a", "b"]]
            local.remove("a")
            local.purge()
            remote.add("c", codes=CODES[2])
            assert remote.ids() == local.ids() == ["b", "c"]
            local.rotate_key(Key.generate())
            with pytest.raises(WrongKeyError):
                remote.search(codes=CODES[0])
        shutil.rmtree(root / "people")
        with Gallery.create(root / "people") as local:
            local.add("again", codes=CODES[0])
        assert remote.search(codes=CODES[0]).ids == [["again"]]

        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        log = [json.loads(line) for line in process.stderr]
        assert [line["level"] for line in log] == ["info"] * len(log)
        assert (log[0]["address"], log[-1]["message"]) == (address, "Stopped")


def test_sigterm_lets_a_call_finish_and_turns_new_ones_away(root):
    draining = threading.Event()

    def stream():
        yield add_request(["a"], CODES[:1])
        draining.wait(30)
        yield pb.AddFacesRequest(commit=True)

    Gallery.create(root / "people").close()
    with serve_command(root) as (process, address), plain_channel(address) as channel:
        stub = GalleryServiceStub(channel)
        adding = stub.AddFaces.future(stream(), wait_for_ready=True)
        for _ in range(2):  # on the same connection, so the add has arrived
            stub.CountFaces(pb.CountFacesRequest(gallery={"name": "people"}))
        process.terminate()
        late = Client(address, retry_seconds=0)
        with late, pytest.raises(UnavailableError):  # noqa: PT012
            for _ in range(1000):
                late.galleries()
                time.sleep(0.01)
        draining.set()
        assert adding.result(30).added == 1
        assert process.wait(30) == 0
    with Gallery.open(root / "people") as gallery:
        assert gallery.ids() == ["a"]


def test_a_port_in_use_is_an_error(tmp_path, server):
    listen = server.address.replace("127.0.0.1", "localhost")
    command = [FACEBITS, "serve", tmp_path / "second", "--listen", listen]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith(f"Error: Cannot listen on {server.address}: the port is in use")
    assert not (tmp_path / "second").exists()


def test_a_root_that_is_a_gallery_or_a_file_is_refused(tmp_path):
    Gallery.create(tmp_path / "people").close()
    (tmp_path / "file").touch()
    for name, reason in [("people", "folder that holds it"), ("file", "cannot be a folder")]:
        with pytest.raises(FacebitsError, match=reason):
            Server(tmp_path / name, FREE_PORT)
