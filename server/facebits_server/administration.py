"""What an operator does to tenants. It all works beside a running server."""

import fcntl
import os
import pwd
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from facebits_core.errors import ExistsError, InputError, NotFoundError, StorageError
from facebits_core.keys import Key
from facebits_core.progress import report
from facebits_indexer.gallery import Gallery
from facebits_indexer.store.folder import Folder
from facebits_server.audit_files import append_events
from facebits_server.folders import erase_gallery, gallery_names, prepare_root
from facebits_server.key_files import read_key_file
from facebits_server.lease import folder_lock
from facebits_server.logs import timestamp
from facebits_server.registry import (
    Quotas,
    Record,
    Registry,
    Scope,
    Token,
    check_tenant_name,
    digest_of,
    editing,
    read_registry,
)


def registry_of(root: Path) -> Registry:
    if (registry := read_registry(root)) is None:
        raise NotFoundError(f"{root} has no tenants. Make one with `facebits tenants add`.")
    return registry


def add_tenant(root: Path, name: str, quotas: Quotas, key_file: Path | None = None) -> str:
    """Return its first token, of the scope admin."""
    check_tenant_name(name)
    record = Record(name, quotas=quotas)
    if key_file is not None:
        record.key_files[read_key_file(key_file, root).fingerprint] = str(key_file.absolute())
    secret, token = _new_token("admin", "first")
    record.tokens.append(token)
    prepare_root(root)
    with editing(root) as registry:
        if name in registry.tenants:
            state = "is still being removed" if registry.tenants[name].removing else "exists"
            raise ExistsError(f"The tenant {name!r} {state}.")
        folder = root / name
        # An empty folder may be a mount point, or be left from an attempt that was killed.
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            raise ExistsError(
                f"{folder} exists and is not an empty folder. The tenant would own it, and be "
                "erased with it. Choose another name, or move it away."
            )
        folder.mkdir(0o700, exist_ok=True)
        Folder(root).hand_over(folder)
        registry.tenants[name] = record
        _audit(root, "AddTenant", name, token=token.id, quotas=asdict(quotas))
    return secret


def issue_token(root: Path, name: str, scope: Scope, label: str = "") -> str:
    secret, token = _new_token(scope, label)
    registry_of(root)
    with editing(root) as registry:
        registry.tenant(name).tokens.append(token)
        _audit(root, "IssueToken", name, token=token.id, scope=scope)
    return secret


def issue_monitor_token(root: Path) -> str:
    """It replaces the last."""
    secret, token = _new_token("read", "monitor")
    registry_of(root)
    with editing(root) as registry:
        registry.monitor = token
        _audit(root, "IssueMonitorToken", None, token=token.id)
    return secret


def revoke_token(root: Path, name: str, given: str) -> Token:
    """By its id, or by the token itself."""
    registry_of(root)
    with editing(root) as registry:
        tokens = registry.tenant(name).tokens
        found = [token for token in tokens if token.id == given or token.digest == digest_of(given)]
        if not found:
            raise NotFoundError(f"{name} has no such token. See `facebits tenants show`.")
        tokens.remove(found[0])
        _audit(root, "RevokeToken", name, token=found[0].id)
    return found[0]


def set_quotas(root: Path, name: str, changes: dict[str, Any]) -> None:
    registry_of(root)
    with editing(root) as registry:
        record = registry.tenant(name)
        record.quotas = replace(record.quotas, **changes)
        _audit(root, "SetQuotas", name, quotas=asdict(record.quotas))


def set_key(root: Path, name: str, key_file: Path, threads: int | None = None) -> int:
    """Rotate the galleries that have no key or the tenant's old one, and count them.

    The server holds both keys meanwhile. If this is killed, running it again finishes it.
    """
    key = read_key_file(key_file, root)
    registry_of(root)
    with editing(root) as registry:
        files = registry.tenant(name).key_files
        files.pop(key.fingerprint, None)
        old: dict[str | None, Key | None] = {None: None}
        for fingerprint, path in list(files.items()):
            if found := _old_key(root, name, fingerprint, Path(path)):
                old[fingerprint] = found
            else:
                del files[fingerprint]
        files[key.fingerprint] = str(key_file.absolute())
        _audit(root, "SetKey", name, fingerprint=key.fingerprint)

    rotated = 0
    # Until none is left, as a call that began before may yet create one under the old key.
    while more := sum(
        _rotate(root / name / gallery, old, key, threads) for gallery in gallery_names(root / name)
    ):
        rotated += more
    with editing(root) as registry:
        record = registry.tenant(name)
        record.key_files = {new: path for new, path in record.key_files.items() if new not in old}
    return rotated


def under_other_keys(root: Path, name: str) -> list[str]:
    """The galleries with a client's own key, or restored from before a change of the tenant's."""
    own = {None, *registry_of(root).tenant(name).key_files}
    return [gallery for gallery, its in _fingerprints(root / name) if its not in own]


def remove_tenant(root: Path, name: str) -> int:
    """Erase it, and count its galleries. If this is killed, running it again finishes it."""
    registry_of(root)
    with editing(root) as registry:
        record = registry.tenants.get(name) or registry.tenant(name)
        record.removing, record.tokens = True, []
        _audit(root, "RemoveTenant", name)

    folder, names = root / name, []
    if folder.is_dir():
        report("Waiting for the server to let go")
        with folder_lock(folder, fcntl.LOCK_EX):
            # Another removal may have finished meanwhile, and the name been given anew.
            if registry_of(root).tenants.get(name, Record(name)).id != record.id:
                return 0
            names = gallery_names(folder)
            for done, gallery in enumerate(names):
                report("Erasing", done, len(names))
                erase_gallery(folder / gallery)
            _empty(folder)
    with editing(root) as registry:
        if registry.tenants.get(name, Record(name)).id == record.id:
            del registry.tenants[name]
    return len(names)


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
    with suppress(OSError):  # a mount point, or a link to another disk, stays behind empty
        folder.rmdir()


def _fingerprints(folder: Path) -> Iterator[tuple[str, str | None]]:
    for name in gallery_names(folder):
        with suppress(NotFoundError), Gallery.open(folder / name) as gallery:
            yield name, gallery.info().key_fingerprint


def _old_key(root: Path, name: str, fingerprint: str, path: Path) -> Key | None:
    """None if it is lost, and no gallery needs it."""
    with suppress(InputError):
        if (key := read_key_file(path, root)).fingerprint == fingerprint:
            return key
    if names := [gallery for gallery, its in _fingerprints(root / name) if its == fingerprint]:
        raise StorageError(
            f"{path} no longer holds the tenant's key {fingerprint}, or cannot be read. Put that "
            "key back and keep the new one in another file. If it is lost for good, delete the "
            f"galleries under it: {', '.join(names)}."
        )
    return None


def _rotate(path: Path, old: dict[str | None, Key | None], new: Key, threads: int | None) -> bool:
    with suppress(NotFoundError):  # it was deleted meanwhile
        with Gallery.open(path) as gallery:
            fingerprint = gallery.info().key_fingerprint
        if fingerprint in old:
            with Gallery.open(path, old[fingerprint], threads=threads) as gallery:
                gallery.rotate_key(new)
            return True
    return False


def _new_token(scope: Scope, label: str) -> tuple[str, Token]:
    secret = f"facebits_{secrets.token_hex(32)}"  # the prefix is for scanners of leaked secrets
    return secret, Token(digest_of(secret), scope, label, timestamp(time.time()))


def _audit(root: Path, action: str, tenant: str | None, **details: object) -> None:
    user: str | int = os.getuid()
    with suppress(KeyError):  # in a container it may have no name
        user = pwd.getpwuid(os.getuid()).pw_name
    event = {"time": timestamp(time.time()), "action": action, "tenant": tenant, "user": user}
    append_events(root, [event | details], sync=True)
