"""Tenants, tokens and certificates for tests."""

import json
import time
from types import SimpleNamespace

import trustme

from facebits_server import administration
from facebits_server.registry import Quotas


def add_tenant(root, name, key_file=None, **quotas):
    """Returns its admin token."""
    return administration.add_tenant(root, name, Quotas(**quotas), key_file)


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def certificates(folder):
    """Paths of an authority's PEM files: ca, server, server_key, client and client_key."""
    folder.mkdir(exist_ok=True)
    authority = trustme.CA()
    server = authority.issue_cert("localhost", "127.0.0.1")
    client = authority.issue_cert("kiosk.example", common_name="kiosk")
    blobs = {
        "ca": authority.cert_pem,
        "server": server.cert_chain_pems[0],
        "server_key": server.private_key_pem,
        "client": client.cert_chain_pems[0],
        "client_key": client.private_key_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / f"{name}.pem")
    return SimpleNamespace(**{name: folder / f"{name}.pem" for name in blobs})


def audit_of(root):
    files = sorted((root / ".audit").iterdir())
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def all_bytes(folder):
    """Every name and content below it."""
    paths = list(folder.rglob("*"))
    names = "\n".join(str(path.relative_to(folder)) for path in paths).encode()
    return names + b"".join(path.read_bytes() for path in paths if path.is_file())


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
