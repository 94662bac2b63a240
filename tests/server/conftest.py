import pytest

from facebits import Client
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_server.server import Server
from tests.serving import FREE_PORT, plain_channel


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def server(root):
    with Server(root, FREE_PORT) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.address) as connected:
        yield connected


@pytest.fixture
def channel(server):
    with plain_channel(server.address) as connected:
        yield connected


@pytest.fixture
def stub(channel):
    return GalleryServiceStub(channel)


@pytest.fixture
def people(client):
    return client.create_gallery("people")
