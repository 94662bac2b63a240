"""Erasing removed faces unasked, in every gallery under the root."""

import logging
import threading
from contextlib import suppress

from facebits_core.errors import FacebitsError, NotFoundError, TokenError
from facebits_core.progress import watching
from facebits_indexer.gallery import is_gallery
from facebits_server.audit import Audit
from facebits_server.folders import finish_erasing
from facebits_server.logs import fault_of
from facebits_server.tenants import Tenant, Tenants

_log = logging.getLogger("facebits.server")


class _StoppedError(Exception):
    pass


class Purger:
    """It keeps no list of what is due: the galleries themselves say, whoever changed them."""

    def __init__(self, tenants: Tenants, audit: Audit | None, stopping: threading.Event) -> None:
        self._tenants, self._audit, self._stopping = tenants, audit, stopping
        self.purges = self.failures = 0

    def sweep(self) -> None:
        # The root's own galleries are not served once there are tenants, but may still be due.
        for tenant in {self._tenants.of_root, *self._tenants.served()}:
            for name in self._names(tenant):
                if self._stopping.is_set():
                    return
                try:
                    with suppress(_StoppedError, NotFoundError, TokenError):  # gone meanwhile
                        self._purge_if_due(tenant, name)
                except Exception as error:  # whatever it is, the other galleries are still due
                    if is_gallery(tenant.folder / name):
                        self._failed(tenant, name, error)

    def _names(self, tenant: Tenant) -> list[str]:
        try:
            with suppress(TokenError), tenant.galleries.lease:
                finish_erasing(tenant.folder)
                return tenant.galleries.names()
        except (FacebitsError, OSError) as error:
            self._failed(tenant, None, error)
        return []

    def _purge_if_due(self, tenant: Tenant, name: str) -> None:
        def check() -> None:
            if self._stopping.is_set() or tenant.galleries.closed:
                raise _StoppedError

        with tenant.galleries.lease:
            removed = tenant.galleries.ledger.tallies.of(name).removed
        if not removed:
            return
        with tenant.galleries.writing(name, None) as gallery, watching(check=check):
            gallery.purge()
        self.purges += 1
        _log.info("Purged", extra={"tenant": tenant.name, "gallery": name, "faces": removed})
        if self._audit is not None:
            self._audit.record_own("Purge", tenant.name, name)

    def _failed(self, tenant: Tenant, name: str | None, error: Exception) -> None:
        self.failures += 1
        why = (
            {"reason": str(error)}
            if isinstance(error, FacebitsError | OSError)
            else fault_of(error)
        )
        _log.error("Could not purge", extra={"tenant": tenant.name, "gallery": name} | why)
