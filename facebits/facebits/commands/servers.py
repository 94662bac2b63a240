"""A server's address as an argument, and the options that say how to reach it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facebits_core.errors import InputError

if TYPE_CHECKING:
    from facebits.commands.served import ServedPlace
    from facebits_client.client import Client
    from facebits_indexer.places import Place

_SERVED = re.compile(r"(?P<address>(?:\[[^/\]]+\]|[\w.-]+):[0-9]{1,5})(?:/(?P<name>.*?)/?)?")
_SETTINGS = "facebits.connection"  # in click's `meta`
_MAX_TOKEN_BYTES = 8192


def as_place(text: str) -> Place:
    """HOST:PORT/NAME is on a server, unless there is a folder called HOST:PORT."""
    if "://" in text:
        raise click.BadParameter(f"give a gallery on a server as HOST:PORT/NAME, not as {text}.")
    match = _SERVED.fullmatch(text)
    if match is None or os.path.lexists(match["address"]):
        from facebits_indexer.places import LocalPlace

        return LocalPlace(Path(text))
    if not match["name"]:
        raise click.BadParameter(
            f"name a gallery on that server, as {match['address']}/NAME, or a folder, as ./{text}."
        )
    from facebits.commands.served import ServedPlace

    return ServedPlace(match["address"], match["name"])


def on_server(place: Place) -> ServedPlace:
    from facebits.commands.served import ServedPlace

    if not isinstance(place, ServedPlace):
        raise click.UsageError(f"Give a gallery on a server, as HOST:PORT/NAME, not {place}.")
    return place


def connect(address: str) -> Client:
    """With this command's options. The client is closed when the command ends."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it would repeat our errors, less readably
    from facebits_client.client import Client

    context = click.get_current_context()
    settings = dict(context.meta[_SETTINGS])
    token_file = settings.pop("token_file")
    token = _read_token(token_file) if token_file else os.environ.get("FACEBITS_TOKEN") or None
    return context.with_resource(Client(address, token=token, **settings))


def _read_token(path: str) -> str:
    with Path(path).open(encoding="utf-8-sig", errors="replace") as file:
        token = file.read(_MAX_TOKEN_BYTES).strip()
    if not token:
        raise InputError(f"{path} is empty. It must hold a token.")
    return token


def _remember(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta.setdefault(_SETTINGS, {})[option.name] = value


def _option(flags: str, variable: str, text: str, **more: Any) -> Callable[[Any], Any]:
    return click.option(
        flags, envvar=variable, expose_value=False, callback=_remember, help=text, **more
    )


_OPTIONS = (
    _option(
        "--token-file",
        "FACEBITS_TOKEN_FILE",
        "For a server: the token.  [default: FACEBITS_TOKEN]",
        metavar="FILE",
    ),
    _option(
        "--tls/--no-tls",
        "FACEBITS_CLIENT_TLS",
        "For a server: whether to encrypt.  [default: yes, except on loopback]",
        default=None,
    ),
    _option("--ca", "FACEBITS_CA", "For a server: who signed its certificate.", metavar="FILE"),
    _option("--cert", "FACEBITS_CLIENT_CERT", "For a server: your certificate.", metavar="FILE"),
    _option("--cert-key", "FACEBITS_CLIENT_CERT_KEY", "The key of --cert.", metavar="FILE"),
)


def connection_options(command: Callable[..., None]) -> Callable[..., None]:
    """`connect` reads them; the command is not given them."""
    return reduce(lambda decorated, option: option(decorated), reversed(_OPTIONS), command)


def server(command: Callable[..., None]) -> Callable[..., None]:
    """HOST:PORT, which the command gets as a `client`."""

    @click.argument("address", metavar="HOST:PORT")
    @connection_options
    @wraps(command)
    def connected(address: str, **given: Any) -> None:
        command(client=connect(address), **given)

    return connected
