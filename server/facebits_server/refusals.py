"""What a client is told when its call fails. The server's files are no business of its."""

import logging
import os

from facebits_core.errors import BusyError, FacebitsError, StorageError, UnavailableError
from facebits_server.logs import fault_of
from facebits_server.tenants import Tenant

_log = logging.getLogger("facebits.server")


def refusal_of(
    error: Exception, method: str, tenant: Tenant | None
) -> tuple[type[FacebitsError], str]:
    """The kind of error and its message. What is held back goes to the log."""
    fields = {"method": method, "tenant": tenant and tenant.name}
    if not isinstance(error, FacebitsError):
        _log.error("A call failed", extra=fields | fault_of(error))
        return FacebitsError, "The server failed. Its log says where."

    # A client knows a gallery by its name.
    message = str(error).replace(f"{tenant.folder}{os.sep}", "") if tenant else str(error)
    is_servers_own = isinstance(error, StorageError | UnavailableError)
    if is_servers_own and not isinstance(error, BusyError):
        _log.error("A call failed", extra=fields | {"reason": str(error)})
        if os.sep in message:
            what = (
                "cannot read or write its files"
                if isinstance(error, StorageError)
                else "lacks a face model or a package that this needs"
            )
            message = f"The server {what}. Its log says more."
    return type(error), message
