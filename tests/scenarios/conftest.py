"""Each scenario runs on a `Gallery`, over gRPC, and over gRPC with messages too small for it."""

from contextlib import ExitStack

import numpy as np
import pytest

from facebits import Client, Embedder, Gallery, Key
from facebits.synthetic import Population
from facebits_core import limits
from facebits_server.server import Server
from tests.serving import FREE_PORT


class Local:
    def __init__(self, root, cleanup, models):
        self.root, self._cleanup, self._models = root, cleanup, models

    def create(self, name="people", embedder=None, key=None, bits=None):
        gallery = Gallery.create(self.root / name, embedder, key, bits=bits, models=self._models)
        return self._cleanup.enter_context(gallery)

    def open(self, name="people", key=None):
        return self._cleanup.enter_context(Gallery.open(self.root / name, key, models=self._models))


class Remote:
    def __init__(self, root, cleanup, models):
        server = cleanup.enter_context(Server(root, FREE_PORT, models=models))
        self.root, self._client = root, cleanup.enter_context(Client(server.address))

    def create(self, name="people", embedder=None, key=None, bits=None):
        return self._client.create_gallery(name, embedder, key, bits=bits)

    def open(self, name="people", key=None):
        return self._client.gallery(name, key)


class Splitting(Remote):
    def create(self, name="people", embedder=None, key=None):
        Gallery.create(self.root / name, embedder, key).close()  # an embedder needs a whole message
        return self.open(name, key if isinstance(key, Key) else None)


@pytest.fixture
def face_models():
    """The scenarios with photos override this."""


@pytest.fixture
def small_message_bytes():
    return 4096


@pytest.fixture(params=[Local, Remote, Splitting], ids=["local", "remote", "splitting"])
def place(request, tmp_path, monkeypatch, face_models, small_message_bytes):
    """Where galleries are created and opened."""
    if request.param is Splitting:
        monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", small_message_bytes)
    with ExitStack() as cleanup:
        yield request.param(tmp_path, cleanup, face_models)


@pytest.fixture
def both_places(tmp_path, face_models):
    """The same folder, in process and over gRPC."""
    with ExitStack() as cleanup:
        yield Local(tmp_path, cleanup, face_models), Remote(tmp_path, cleanup, face_models)


@pytest.fixture(scope="session")
def embedder():
    population = Population(2100)
    return Embedder.fit(population.faces(np.arange(100, 2100)))


@pytest.fixture
def population():
    """Whom `embedder` was made for; it has not seen the first hundred."""
    return Population(2100)


@pytest.fixture
def gallery(place, embedder):
    return place.create(embedder=embedder)
