"""Who did what. Of a request it keeps the galleries' names and a count: no id, subject or face."""

import logging
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import grpc

from facebits_core.errors import StorageError
from facebits_server.audit_files import append_events
from facebits_server.calls import Call
from facebits_server.folders import is_gallery_name
from facebits_server.logs import timestamp

_log = logging.getLogger("facebits.server")


class _Event(NamedTuple):
    action: str
    status: str
    tenant: str | None = None
    token: str | None = None
    peer: str | None = None
    certificate: str | None = None
    galleries: tuple[str, ...] = ()


@dataclass(slots=True)
class _Tally:
    time: float
    calls: int = 0
    faces: int = 0


class Audit:
    """A change is written before it is acknowledged.

    Reads and refusals wait for `flush`, and those that are alike share a line, so that neither
    heavy use nor a flood of bad tokens fills the disk.
    """

    def __init__(self, root: Path, certificates: bool) -> None:
        self._root, self._certificates = root, certificates
        self._pending: dict[_Event, _Tally] = {}
        self._lock = threading.Lock()
        try:
            append_events(root, [], sync=False)
        except StorageError as error:
            raise StorageError(f"{error} To serve without one, pass --no-audit.") from None

    def record(
        self, method: str, context: grpc.ServicerContext, call: Call | None, status: str
    ) -> None:
        peer = context.peer().rpartition(":")[0]  # "ipv4:HOST", without the port
        certificate = _common_name(context) if self._certificates else None
        if call is None:
            self._count(_Event(method, status, None, None, peer, certificate), 0)
            return
        names = call.galleries if status == "OK" else tuple(filter(is_gallery_name, call.galleries))
        event = _Event(method, status, call.tenant.name, call.token.id, peer, certificate, names)
        self._count(event, call.faces)
        if call.changes and status == "OK":
            self.flush()

    def record_own(self, action: str, tenant: str, gallery: str) -> None:
        """What the server does unasked."""
        self._count(_Event(action, "OK", tenant, galleries=(gallery,)), 0)
        self.flush()

    def flush(self) -> None:
        with self._lock:
            pending, self._pending = self._pending, {}
        if lines := [_line(event, tally) for event, tally in pending.items()]:
            try:
                append_events(self._root, lines, sync=False)
            except StorageError as error:  # a full disk must not stop the calls that free it
                _log.error("Not audited", extra={"reason": str(error), "events": lines})

    def _count(self, event: _Event, faces: int) -> None:
        with self._lock:
            tally = self._pending.get(event) or self._pending.setdefault(event, _Tally(time.time()))
            tally.calls += 1
            tally.faces += faces


def _line(event: _Event, tally: _Tally) -> dict[str, object]:
    peer = event.peer and unquote(event.peer.partition(":")[2])
    fields = event._replace(peer=peer)._asdict() | {"calls": tally.calls, "faces": tally.faces}
    return {"time": timestamp(tally.time)} | {name: told for name, told in fields.items() if told}


def _common_name(context: grpc.ServicerContext) -> str | None:
    names = [
        *context.auth_context().get("x509_common_name", ()),
        *(context.peer_identities() or ()),
    ]
    return names[0].decode(errors="replace") if names else None
