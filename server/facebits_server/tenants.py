"""The tenants of a running server, kept in step with the registry, and who a token is."""

import logging
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import grpc

from facebits_core.errors import StorageError, TokenError
from facebits_server.galleries import REMOVED, Common, Galleries
from facebits_server.key_files import KeyFiles
from facebits_server.lease import Lease
from facebits_server.quotas import Ledger, Usage
from facebits_server.rates import RateLimit
from facebits_server.registry import (
    REGISTRY_FILE,
    Record,
    Registry,
    Token,
    digest_of,
    read_registry,
)

_log = logging.getLogger("facebits.server")
_NO_TOKEN = Token("", "admin", "", "")
_NO_FILE = (0, 0, 0)


class Tenant:
    """The one named "" owns the root itself, and is served only while there is no registry."""

    def __init__(self, record: Record, among: "Tenants") -> None:
        root = among.root
        self.record, self.id, self.name = record, record.id, record.name
        self.folder = root / record.name
        self.galleries = Galleries(
            self.folder,
            Lease(self.folder, lambda: among.confirm(self)),
            Ledger(self.folder, record.quotas),
            KeyFiles(root, record.key_files, among.refresh),
            among.common,
        )
        self.rate_limit = RateLimit()
        self.calls: dict[grpc.ServicerContext, Token] = {}  # under way
        self._digests = {token.digest for token in record.tokens}
        self._on_removal: list[Callable[[], object]] = []

    def usage(self) -> Usage:
        with self.galleries.lease:
            return self.galleries.ledger.usage()

    def on_removal(self, callback: Callable[[], object]) -> None:
        """It runs while the registry is being read, so it must wait for no lock."""
        self._on_removal.append(callback)

    def update(self, record: Record) -> None:
        self.record, self.galleries.ledger.quotas = record, record.quotas
        self.galleries.keys.set_paths(record.key_files)
        self.keep_only(record.tokens)

    def enter(self, context: grpc.ServicerContext, token: Token) -> None:
        """Listed first, so that a revocation at this moment either finds the call or is found."""
        self.calls[context] = token
        if token.digest not in self._digests:
            raise TokenError(REMOVED)

    def keep_only(self, tokens: list[Token]) -> None:
        self._digests = {token.digest for token in tokens}
        for context, token in self.calls.copy().items():
            if token.digest not in self._digests:
                context.cancel()

    def remove(self) -> None:
        self.keep_only([])
        self.galleries.close()
        while self._on_removal:
            self._on_removal.pop()()


class Caller(NamedTuple):
    tenant: Tenant
    token: Token


class _State(NamedTuple):
    """Replaced whole, so that a call reads it without a lock."""

    stamp: tuple[int, int, int] | None
    guarded: bool  # once true it stays so, whatever becomes of the file
    by_id: dict[str, Tenant]
    by_digest: dict[str, Caller]
    monitor: Token | None = None
    broken: bool = False


class Tenants:
    def __init__(self, root: Path, common: Common) -> None:
        self.root, self.common = root, common
        self._file = str(root / REGISTRY_FILE)
        self._lock = threading.Lock()
        self.of_root = Tenant(Record("", "root", tokens=[_NO_TOKEN]), self)
        self._state = _State(None, False, {}, {})
        self._adopt(self._stamp(), read_registry(root))

    @property
    def guarded(self) -> bool:
        """Whether calls need a token."""
        return self.refresh().guarded

    def served(self) -> list[Tenant]:
        state = self.refresh()
        return list(state.by_id.values()) if state.guarded else [self.of_root]

    def authenticate(self, authorization: str | None) -> Caller:
        state = self.refresh()
        if not state.guarded:
            if authorization is not None:  # or two customers would share the root unawares
                raise TokenError("This server has no tenants, so no token is valid. Send none.")
            return Caller(self.of_root, _NO_TOKEN)
        if state.broken:
            raise StorageError(f"{self._file} cannot be read.")
        # How long the look-up takes tells of the digest, which is no help in finding a token.
        if caller := state.by_digest.get(_digest(authorization)):
            return caller
        raise TokenError("The token is not valid. It may have been revoked.")

    def is_monitor(self, authorization: str | None) -> bool:
        monitor = self.refresh().monitor
        return monitor is not None and monitor.digest == _digest(authorization)

    def refresh(self) -> _State:
        """Before every call, so that a revoked token is refused from the very next one."""
        if self._stamp() != self._state.stamp:
            with self._lock:
                if (stamp := self._stamp()) != self._state.stamp:
                    self._reread(stamp)
        return self._state

    def _reread(self, stamp: tuple[int, int, int]) -> None:
        try:
            registry = read_registry(self.root)
        except StorageError as error:
            if not self._state.broken:
                _log.error("Refusing all calls", extra={"reason": str(error)})
            # With no stamp it is read again, as the cause may pass without the file changing.
            self._state = _State(None, True, self._state.by_id, {}, broken=True)
        else:
            self._adopt(stamp, registry)

    def _adopt(self, stamp: tuple[int, int, int], registry: Registry | None) -> None:
        before, by_id = self._state, {}
        by_digest: dict[str, Caller] = {}
        for record in (registry or Registry()).tenants.values():
            if not record.removing:
                known = before.by_id.get(record.id)
                tenant = known or Tenant(record, self)
                tenant.update(record)
                by_id[record.id] = tenant
                by_digest |= {token.digest: Caller(tenant, token) for token in record.tokens}
        guarded = before.guarded or registry is not None
        monitor = registry.monitor if registry else None
        self._state = _State(stamp, guarded, by_id, by_digest, monitor)
        if guarded:
            self.of_root.keep_only([])
        for tenant in before.by_id.values():
            if tenant.id not in by_id:
                tenant.remove()

    def confirm(self, tenant: Tenant) -> None:
        """Raise if it has been removed. This changes nothing, as the lease's lock is held."""
        if tenant is self.of_root:
            return
        state = self._state
        if self._stamp() == state.stamp:
            current = state.by_id.get(tenant.id) is tenant
        else:
            record = (read_registry(self.root) or Registry()).tenants.get(tenant.name)
            current = record is not None and record.id == tenant.id and not record.removing
        if not current:
            raise TokenError(REMOVED)

    def _stamp(self) -> tuple[int, int, int]:
        try:
            status = os.stat(self._file)  # noqa: PTH116 - before every call, and twice as fast
        except (FileNotFoundError, NotADirectoryError):
            return _NO_FILE
        except OSError as error:
            raise StorageError(f"{self._file} cannot be read: {error.strerror}.") from None
        return status.st_ino, status.st_ctime_ns, status.st_size


def _digest(authorization: str | None) -> str:
    scheme, _, secret = (authorization or "").partition(" ")
    if scheme.lower() != "bearer":
        raise TokenError('This server needs a token. Send it as "authorization: Bearer TOKEN".')
    return digest_of(secret.strip())
