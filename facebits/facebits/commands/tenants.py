"""`facebits tenants`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facebits.commands import options
from facebits.commands.output import Cell, print_json, print_line, print_table, say, watched
from facebits_core.errors import InputError
from facebits_core.progress import watching

if TYPE_CHECKING:
    from facebits_server.registry import Record, Scope

_UNLIMITED = "unlimited"
_QUOTAS = {  # option: field, factor, help
    "--max-faces": ("faces", 1, "Faces in all its galleries."),
    "--max-galleries": ("galleries", 1, "Galleries."),
    "--max-disk-mb": ("disk_bytes", 10**6, "Megabytes on disk."),
    "--rate": ("calls_a_second", None, "Calls a second."),
}

_root = click.argument("root", type=options.PATH)
_name = click.argument("name")


def _quota_options(command: Callable[..., None]) -> Callable[..., None]:
    for option, (field, _, text) in reversed(_QUOTAS.items()):
        command = click.option(option, field, metavar=f"N|{_UNLIMITED}", help=text)(command)
    return command


def _quotas_given(given: dict[str, str | None]) -> dict[str, Any]:
    quotas: dict[str, float | None] = {}
    for option, (field, factor, _) in _QUOTAS.items():
        if (text := given[field]) == _UNLIMITED:
            quotas[field] = None
        elif text is not None:
            try:
                quotas[field] = float(text) if factor is None else int(text) * factor
            except ValueError:
                number = "a number" if factor is None else "a whole number"
                raise click.UsageError(f"{option} takes {number}, or {_UNLIMITED}.") from None
    return quotas


@click.group()
def tenants() -> None:
    """Manage a server's tenants and their tokens.

    ROOT is the folder that `facebits serve` is given. A running server follows every change.
    """


@tenants.command()
@_root
@_name
@_quota_options
@click.option(
    "--key-file", type=options.PATH, metavar="FILE", help="Key its galleries. Outside ROOT."
)
def add(root: Path, name: str, key_file: Path | None, **quotas: str | None) -> None:
    """Make a tenant, and print its first token, of the scope admin.

    From the first tenant on, every call to ROOT's server needs a token.
    """
    from facebits_server.administration import add_tenant
    from facebits_server.folders import gallery_names
    from facebits_server.registry import Quotas

    secret = add_tenant(root, name, Quotas(**_quotas_given(quotas)), key_file)
    say(f"Made {name}, whose galleries are in {root / name}. Its token is shown only now.")
    if own := gallery_names(root):
        say(f"Not served until moved into a tenant's folder: {', '.join(own)}.")
    print_line(secret)


@tenants.command()
@_root
@_name
@click.option("--scope", type=click.Choice(["read", "write", "admin"]), default="read")
@click.option("--label", default="", help="Who or what it is for.")
def token(root: Path, name: str, scope: Scope, label: str) -> None:
    """Print a new token. Only its hash is kept.

    read searches and lists. write also changes faces, subjects and clusters. admin also makes and
    deletes galleries, builds indexes, purges and rotates keys.
    """
    from facebits_server.administration import issue_token

    print_line(issue_token(root, name, scope, label))


@tenants.command()
@_root
@_name
@click.argument("token_id", metavar="TOKEN")
def revoke(root: Path, name: str, token_id: str) -> None:
    """Revoke a token, given whole or by its id. Its calls under way are ended."""
    from facebits_server.administration import revoke_token

    revoked = revoke_token(root, name, token_id)
    print_line(f"Revoked {revoked.id}, of the scope {revoked.scope}.")


@tenants.command("monitor-token")
@_root
def monitor_token(root: Path) -> None:
    """Print a token for Prometheus, which reads all metrics and nothing else.

    The one before it stops working.
    """
    from facebits_server.administration import issue_monitor_token

    print_line(issue_monitor_token(root))


@tenants.command("set")
@_root
@_name
@_quota_options
def set_(root: Path, name: str, **quotas: str | None) -> None:
    """Change the quotas that are given. Nothing that is stored is deleted."""
    from facebits_server.administration import registry_of, set_quotas

    if not (changes := _quotas_given(quotas)):
        raise click.UsageError(f"Give one or more of {', '.join(_QUOTAS)}.")
    set_quotas(root, name, changes)
    _print_tenants([_describe(root, registry_of(root).tenant(name))])


@tenants.command("set-key")
@_root
@_name
@click.argument("key_file", metavar="FILE", type=options.PATH)
@options.threads
def set_key(root: Path, name: str, key_file: Path, threads: int) -> None:
    """Give a tenant a key, or a new one, from a file that `new-key` wrote outside ROOT.

    Its galleries with no key or with its old one are rotated. The server reads FILE when it needs
    the key, so keep it there.
    """
    from facebits_server import administration

    with watched() as listener, watching(listener):
        rotated = administration.set_key(root, name, key_file, threads)
    print_line(f"{name} has the key in {key_file}. Galleries rotated: {rotated:,}.")
    if apart := administration.under_other_keys(root, name):
        say(f"Left under keys that the server does not have: {', '.join(apart)}.")


@tenants.command("list")
@_root
@options.as_json
def list_(root: Path, as_json: bool) -> None:
    """List the tenants, with what they use and may use."""
    from facebits_server.administration import registry_of

    described = [_describe(root, record) for _, record in sorted(registry_of(root).tenants.items())]
    if as_json:
        print_json(described)
    else:
        _print_tenants(described)


@tenants.command()
@_root
@_name
@options.as_json
def show(root: Path, name: str, as_json: bool) -> None:
    """Show a tenant and its tokens."""
    from facebits_server.administration import registry_of

    described = _describe(root, registry_of(root).tenant(name))
    if as_json:
        print_json([described])
        return
    _print_tenants([described])
    print_line()
    rows = [list(token.values()) for token in described["tokens"]]
    print_table(("Token", "Scope", "Label", "Made"), rows)


@tenants.command()
@_root
@_name
@click.option("--yes", is_flag=True, help="Do not ask.")
def remove(root: Path, name: str, yes: bool) -> None:
    """Erase a tenant and all its galleries, also while it is being served.

    With no tenant left, the server refuses every call.
    """
    from facebits_server.administration import registry_of, remove_tenant

    if name not in (registry := registry_of(root)).tenants:
        registry.tenant(name)
    if not yes and not sys.stdin.isatty():
        raise InputError(f"This erases {root / name} for good. Pass --yes to go ahead.")
    if not yes:
        click.confirm(f"Erase {root / name} for good?", abort=True, err=True)
    with watched() as listener, watching(listener):
        erased = remove_tenant(root, name)
    print_line(f"Erased {name}. Galleries: {erased:,}.")


def _describe(root: Path, record: Record) -> dict[str, Any]:
    from facebits_server.quotas import Ledger, Usage

    usage = Usage() if record.removing else Ledger(root / record.name, record.quotas).usage()
    return {
        "name": record.name,
        "removing": record.removing,
        "usage": usage._asdict(),
        "quotas": asdict(record.quotas),
        "key_file": next(reversed(record.key_files.values()), None),
        "tokens": [
            {"id": token.id, "scope": token.scope, "label": token.label, "created": token.created}
            for token in record.tokens
        ],
    }


def _print_tenants(described: list[dict[str, Any]]) -> None:
    rows: list[list[Cell]] = []
    for tenant in described:
        used, most, rate = tenant["usage"], tenant["quotas"], tenant["quotas"]["calls_a_second"]
        shares = [
            f"{used[field] / unit:,.0f}"
            + ("" if most[field] is None else f" of {most[field] / unit:,.0f}")
            for field, unit, _ in _QUOTAS.values()
            if unit
        ]
        name = tenant["name"] + (" (half removed: remove it again)" if tenant["removing"] else "")
        calls = _UNLIMITED if rate is None else f"{rate:g}"
        rows.append([name, *shares, calls, len(tenant["tokens"]), tenant["key_file"] or "none"])
    print_table(("Tenant", "Faces", "Galleries", "MB", "Calls/s", "Tokens", "Key file"), rows)
