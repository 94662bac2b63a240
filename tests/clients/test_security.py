"""What the client sends, and to whom. tests/server/test_tls.py has the server's side."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from facebits import Client, Key
from facebits_client.channels import Security
from facebits_core.errors import InputError, TokenError, UnavailableError
from facebits_proto.addresses import Address
from facebits_server.server import Server
from facebits_server.settings import Settings
from tests.serving import FREE_PORT
from tests.tenancy import add_tenant, certificates

TLS_HANDSHAKE, HTTP2_IN_THE_CLEAR = b"\x16\x03", b"PR"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return certificates(tmp_path_factory.mktemp("tls"))


def test_only_loopback_goes_unencrypted_by_default():
    default = Security(None, None, None, None)
    hosts = ["127.0.0.1", "127.8.0.1", "LOCALHOST", "[::1]"]
    hosts += ["10.0.0.1", "0.0.0.0", "localhost.example", "127.0.0.1.example", "[::]", "faces"]
    encrypted = [default.encrypts(Address.parse(f"{host}:1")) for host in hosts]
    assert encrypted == [False] * 4 + [True] * 6


@pytest.mark.parametrize(("tls", "start"), [(None, TLS_HANDSHAKE), (False, HTTP2_IN_THE_CLEAR)])
def test_another_machine_gets_nothing_in_the_clear_unless_asked(monkeypatch, tls, start):
    """The test's own socket stands for that machine."""
    for name in [name for name in os.environ if "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(Address, "is_loopback", False)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        with Client(f"127.0.0.1:{listener.getsockname()[1]}", token="secret", tls=tls) as client:
            call = pool.submit(client.gallery, "people", Key.generate())
            with listener.accept()[0] as connection:
                assert connection.recv(2, socket.MSG_WAITALL) == start
        assert call.exception()


def test_a_token_and_certificates(tmp_path, files):
    token = add_tenant(root := tmp_path / "root", "acme", faces=10)
    settings = Settings(tls_cert=files.server, tls_key=files.server_key, client_ca=files.ca)
    (both := tmp_path / "both.pem").write_bytes(
        files.client.read_bytes() + files.client_key.read_bytes()
    )
    with Server(root, FREE_PORT, settings) as server:
        for own in ({"cert": files.client, "cert_key": files.client_key}, {"cert": both}):
            with Client(server.address, token=f"{token}\n", ca=files.ca, **own) as client:
                assert (client.usage().scope, client.usage().max_faces) == ("admin", 10)
                assert token not in repr(client)
        with Client(server.address, ca=files.ca, cert=both) as client, pytest.raises(TokenError):
            client.galleries()
        for lacking in ({}, {"ca": files.ca}, {"cert": both}):
            with (
                Client(server.address, token=token, **lacking) as client,
                pytest.raises(UnavailableError, match="TLS"),
            ):
                client.galleries()


def test_galleries_of_two_tenants_are_not_compared_by_name(tmp_path):
    tokens = [add_tenant(tmp_path, name) for name in ("acme", "rival")]
    with Server(tmp_path, FREE_PORT) as server:
        ours, theirs = (Client(server.address, token=token) for token in tokens)
        with ours, theirs, pytest.raises(InputError, match="same server, with the same token"):
            ours.create_gallery("a", bits=128).duplicates(theirs.create_gallery("b", bits=128))


def test_settings_that_cannot_work_are_refused_by_name(files, tmp_path):
    for settings, reason in [
        ({"token": "two words"}, "one word"),
        ({"token": ""}, "one word"),
        ({"tls": ""}, "tls must be"),
        ({"tls": False, "ca": files.ca}, "turned off"),
        ({"ca": tmp_path / "none.pem"}, "none.pem cannot be read"),
        ({"ca": files.client_key}, "holds no certificate"),
        ({"cert": files.client}, "must hold its key"),
        ({"cert": files.client, "cert_key": files.server_key}, "must hold its key"),
        ({"cert_key": files.client_key}, "without the certificate"),
        ({"timeout": -1}, "timeout must be"),
        ({"retry_seconds": float("nan")}, "retry_seconds must be"),
    ]:
        with pytest.raises(InputError, match=reason):
            Client("127.0.0.1:1", **settings)  # which connects to nothing before its first call
