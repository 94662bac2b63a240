"""Which addresses the server may listen on, and its side of TLS."""

import ssl
from pathlib import Path
from typing import NamedTuple

import grpc

from facebits_core.errors import InputError, UnavailableError
from facebits_proto.addresses import Address
from facebits_server.settings import Settings


class Tls(NamedTuple):
    for_grpc: grpc.ServerCredentials
    for_http: ssl.SSLContext


def listening_address(listen: str, settings: Settings, guarded: bool) -> Address:
    """Always one IP address: given a name, gRPC is content to bind any one of those behind it."""
    address = Address.parse(listen)
    if address.ip is None:
        raise InputError(f"Cannot listen on {listen}: give an IP address, or localhost.")
    needed = {
        "TLS (--tls-cert and --tls-key)": settings.tls_cert is not None,
        "tokens (facebits tenants add)": guarded,
    }
    lacking = [what for what, there in needed.items() if not there]
    if lacking and not (address.is_loopback or settings.behind_proxy):
        raise InputError(
            f"Refusing to listen on {listen} without {' and '.join(lacking)}: whoever reaches it "
            "could read and erase galleries. Listen on 127.0.0.1, or pass --behind-proxy if only "
            "a proxy that sees to this can reach that address."
        )
    return address._replace(host=str(address.ip))


def cannot_listen(address: Address, option: str) -> UnavailableError:
    return UnavailableError(
        f"Cannot listen on {address}: the port is in use or reserved, or the address is not this "
        f"machine's. Choose another with {option}."
    )


def load_tls(settings: Settings) -> Tls | None:
    """Python's ssl reads the files first, since gRPC reports any fault as a port in use."""
    cert, key, authority = settings.tls_cert, settings.tls_key, settings.client_ca
    if cert is None or key is None:
        if cert or key or authority:
            raise InputError("TLS needs both --tls-cert and --tls-key.")
        return None
    pair = _read(key), _read(cert)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")  # or it would ask for one
    except ssl.SSLError:
        raise InputError(
            f"{cert} and {key} are not a certificate and its key, in PEM and with no password."
        ) from None
    if authority is None:
        return Tls(grpc.ssl_server_credentials([pair]), context)
    trusted = _read(authority)
    try:
        context.load_verify_locations(authority)
    except ssl.SSLError:
        raise InputError(f"{authority} holds no certificate in PEM.") from None
    context.verify_mode = ssl.CERT_REQUIRED
    return Tls(grpc.ssl_server_credentials([pair], trusted, require_client_auth=True), context)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
