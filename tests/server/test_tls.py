"""Where the server will listen, and TLS. Only loopback is ever bound."""

import http.client
import ssl
from dataclasses import replace
from pathlib import Path

import grpc
import pytest

from facebits import Client
from facebits_core.errors import InputError, TokenError
from facebits_proto import pb
from facebits_proto.gallery_pb2_grpc import GalleryServiceStub
from facebits_server.listening import listening_address
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.serving import FREE_PORT, failure_of, plain_channel
from tests.tenancy import add_tenant, audit_of, bearer, certificates


@pytest.fixture(scope="module")
def pems(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("pems"))


@pytest.fixture
def tls(pems):
    return Settings(tls_cert=pems.server, tls_key=pems.server_key)


@pytest.mark.parametrize("listen", ["0.0.0.0:50051", "[::]:50051", "192.0.2.1:50051"])
def test_an_address_beyond_loopback_needs_tls_and_tokens_or_the_proxy_flag(listen):
    plain, tls = Settings(), Settings(tls_cert=Path("cert"), tls_key=Path("key"))
    for settings, guarded, lacking in [
        (plain, False, "without TLS .* and tokens"),
        (plain, True, r"without TLS [^:]*key\):"),
        (tls, False, "without tokens"),
        (replace(tls, client_ca=Path("ca")), False, "without tokens"),
    ]:
        with pytest.raises(InputError, match=lacking):
            listening_address(listen, settings, guarded)
    assert str(listening_address(listen, tls, True)) == listen
    assert str(listening_address(listen, Settings(behind_proxy=True), False)) == listen


def test_a_host_name_is_not_listened_on():
    with pytest.raises(InputError, match="IP address"):
        listening_address("unix:50051", Settings(behind_proxy=True), True)


def status_over(channel, token):
    with channel:
        listing = GalleryServiceStub(channel).ListGalleries
        return failure_of(lambda: listing(pb.ListGalleriesRequest(), metadata=bearer(token))).code()


def secure_channel(address, *files):
    credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))
    return grpc.secure_channel(address, credentials, [("grpc.enable_http_proxy", 0)])


def test_with_tls_nothing_is_served_in_the_clear(root, pems, tls):
    token = add_tenant(root, "acme")
    with Server(root, FREE_PORT, tls) as server:
        with Client(server.address, token=token, ca=pems.ca) as client:
            assert len(client.create_gallery("people")) == 0
        assert status_over(plain_channel(server.address), token) == grpc.StatusCode.UNAVAILABLE


def test_mutual_tls_needs_the_authoritys_certificate_and_a_token(root, tmp_path, pems, tls):
    token, foreign = add_tenant(root, "acme"), certificates(tmp_path / "foreign")
    settings = replace(tls, client_ca=pems.ca, metrics_listen=FREE_PORT)
    own = {"ca": pems.ca, "cert": pems.client, "cert_key": pems.client_key}
    with Server(root, FREE_PORT, settings) as server:
        for files in ([], [foreign.client_key, foreign.client]):
            channel = secure_channel(server.address, pems.ca, *files)
            assert status_over(channel, token) == grpc.StatusCode.UNAVAILABLE
        with Client(server.address, **own) as client, pytest.raises(TokenError):
            client.galleries()
        with Client(server.address, token=token, **own) as client:
            client.create_gallery("people")

        def scrape(context):
            connection = http.client.HTTPSConnection(server.metrics_address, context=context)
            try:
                connection.request("GET", "/metrics", headers=dict(bearer(token)))
                return connection.getresponse().status
            finally:
                connection.close()

        context = ssl.create_default_context(cafile=pems.ca)
        with pytest.raises((ssl.SSLError, ConnectionError)):
            scrape(context)
        context.load_cert_chain(pems.client, pems.client_key)
        assert scrape(context) == 200
    [made] = [event for event in audit_of(root) if event["action"] == "CreateGallery"]
    assert made["certificate"] == "kiosk"


def test_wrong_tls_files_are_named(root, pems, tls):
    for changes, reason in [
        ({"tls_key": None}, "needs both"),
        ({"tls_cert": None, "tls_key": None, "client_ca": pems.ca}, "needs both"),
        ({"tls_key": pems.client_key}, "not a certificate and its key"),
        ({"tls_cert": pems.server_key}, "not a certificate and its key"),
        ({"tls_cert": root / "missing.pem"}, "missing.pem cannot be read"),
        ({"client_ca": pems.client_key}, "holds no certificate"),
    ]:
        with pytest.raises(InputError, match=reason):
            Server(root, FREE_PORT, replace(tls, **changes))
