"""What only the client does. The scenarios cover what it shares with `Gallery`."""

import os
import socket
import subprocess
import sys

import numpy as np
import pytest

from facebits import Client, Gallery
from facebits_core import limits
from facebits_core.errors import InputError, LimitError, StateError, UnavailableError
from facebits_server.server import Server
from tests.serving import FREE_PORT

SCRIPT = """
import contextlib, io, sys, numpy
from facebits import AsyncClient, Client, FacebitsError, Filter, Key
with Client(sys.argv[1]) as client:
    gallery = client.create_gallery("people", key=Key.generate())
    gallery.add("a", codes=numpy.ones(128, "uint8"))
    print(*gallery.identify(codes=numpy.ones(128, "uint8")).subjects)
    gallery.check(), gallery.clusters(), gallery.backup(io.BytesIO()), client.jobs()
from facebits.cli import main
with contextlib.redirect_stdout(io.StringIO()):
    for command in (["info", sys.argv[1] + "/people"], ["jobs", "list", sys.argv[1]]):
        main(command, standalone_mode=False)
print(*{name.split(".")[0] for name in sys.modules})
"""


@pytest.fixture
def refusing_address():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_it_is_light_and_takes_no_proxy_to_loopback(tmp_path, refusing_address):
    proxies = dict.fromkeys(
        ["grpc_proxy", "https_proxy", "http_proxy"], f"http://{refusing_address}"
    )
    environment = os.environ | proxies | {"no_proxy": "", "no_grpc_proxy": ""}
    with Server(tmp_path, FREE_PORT) as server:
        command = [sys.executable, "-c", SCRIPT, server.address.replace("127.0.0.1", "localhost")]
        subject, *modules = subprocess.check_output(command, env=environment, text=True).split()
    assert subject == "a"
    assert "grpc" in modules
    heavy = {"cv2", "numba", "faiss", "PIL", "facebits_embedder", "facebits_indexer"}
    assert not heavy.intersection(modules)


def test_no_server_is_a_clear_error(refusing_address):
    with Client(refusing_address) as client, pytest.raises(UnavailableError) as caught:
        client.gallery("people")
    assert f"No answer from a facebits server at {refusing_address}" in str(caught.value)


def test_a_closed_client_refuses_and_so_do_its_galleries(tmp_path):
    with Server(tmp_path, FREE_PORT) as server:
        with Client(server.address) as client:
            gallery = client.create_gallery("people")
        for call in (client.galleries, gallery.ids):
            with pytest.raises(StateError, match="closed"):
                call()


@pytest.mark.parametrize("embedder", ["default", 1024])
def test_an_embedder_must_be_one(refusing_address, embedder):
    with Client(refusing_address) as client, pytest.raises(InputError, match="an Embedder"):
        client.create_gallery("people", embedder)


def test_one_photo_past_the_message_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 10_000)
    Gallery.create(tmp_path / "people").close()
    pixels = np.zeros((100, 100, 3), np.uint8)
    with Server(tmp_path, FREE_PORT) as server, Client(server.address) as client:
        gallery = client.gallery("people")
        with pytest.raises(LimitError, match="FACEBITS_MAX_MESSAGE_BYTES"):
            gallery.search(images=pixels)
        with pytest.raises(LimitError, match="FACEBITS_MAX_MESSAGE_BYTES"):
            gallery.add("a", images=pixels)


def test_a_photo_that_vanishes_during_an_add_is_named(tmp_path):
    path = tmp_path / "1.jpg"
    path.write_bytes(b"photo")

    class Vanishing(os.PathLike):
        """There when the add measures it, and gone when it is read."""

        places = iter([path, tmp_path / "gone.jpg"])

        def __fspath__(self):
            return str(next(self.places))

    with Server(tmp_path, FREE_PORT) as server, Client(server.address) as client:
        gallery = client.create_gallery("people")
        with pytest.raises(InputError, match="cannot be read: No such file"):
            gallery.add("a", images=Vanishing())
        assert len(gallery) == 0
