"""Opening the channel to a server, and saying who calls."""

import os
import re
import ssl
from typing import NamedTuple, TypeAlias

import grpc

from facebits_core import limits
from facebits_core.errors import InputError
from facebits_core.inputs import as_path
from facebits_proto.addresses import Address

StrPath: TypeAlias = str | os.PathLike[str]
Headers: TypeAlias = tuple[tuple[str, str], ...]

_TOKEN = re.compile("[!-~]{1,4096}")


class Security(NamedTuple):
    """As `Client` was given it."""

    tls: bool | None
    ca: StrPath | None
    cert: StrPath | None
    cert_key: StrPath | None

    def encrypts(self, address: Address) -> bool:
        has_files = any(file is not None for file in (self.ca, self.cert, self.cert_key))
        if not isinstance(self.tls, bool | None):  # or "" from a settings file would turn it off
            raise InputError(f"tls must be True, False or None, not {self.tls!r}.")
        if self.tls is False and has_files:
            raise InputError("Certificates are for TLS, which was turned off.")
        return (has_files or not address.is_loopback) if self.tls is None else self.tls


def open_channel(address: Address, security: Security) -> grpc.Channel:
    options = [
        ("grpc.max_send_message_length", limits.MAX_MESSAGE_BYTES),
        ("grpc.enable_http_proxy", int(not address.is_loopback)),
        ("grpc.service_config_disable_resolution", 1),
        ("grpc.enable_retries", 0),  # they are ours to make, and gRPC's would copy every request
        # Despite its name, how long an attempt to connect may take.
        ("grpc.min_reconnect_backoff_ms", 5000),
        # A server that comes back is found within a second, and by a new client at once.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        ("grpc.use_local_subchannel_pool", 1),
        # Notices a dead server. By default, servers hang up on more than a ping in five minutes.
        ("grpc.keepalive_time_ms", 330_000),
        # Streamed answers are read on the caller's thread, not on one started for each call.
        ("SingleThreadedUnaryStream", 1),
    ]
    target = f"dns:///{address}"
    if security.encrypts(address):
        return grpc.secure_channel(target, _credentials(security), options)
    return grpc.insecure_channel(target, options)


def headers_of(token: str | None) -> Headers:
    if token is None:
        return ()
    if not isinstance(token, str) or not _TOKEN.fullmatch(token := token.strip()):
        raise InputError("A token is one word of ASCII, as `facebits tenants` printed it.")
    return (("authorization", f"Bearer {token}"),)


def _credentials(security: Security) -> grpc.ChannelCredentials:
    """gRPC would take any bytes, and report each fault as a server that does not answer."""
    if security.cert is None and security.cert_key is not None:
        raise InputError("A certificate's key was given without the certificate.")
    key_file = security.cert if security.cert_key is None else security.cert_key
    ca, cert, key = _read(security.ca), _read(security.cert), _read(key_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if security.ca is not None:
            context.load_verify_locations(security.ca)
    except ssl.SSLError:
        raise InputError(f"{security.ca} holds no certificate in PEM form.") from None
    try:
        if security.cert is not None:
            context.load_cert_chain(security.cert, key_file, password="")
    except ssl.SSLError:
        raise InputError(
            f"{security.cert} must be a certificate, and {key_file} must hold its key, both in PEM "
            "form and with no password."
        ) from None
    return grpc.ssl_channel_credentials(ca, key, cert)


def _read(file: StrPath | None) -> bytes | None:
    try:
        return None if file is None else as_path(file, "A certificate's file").read_bytes()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
