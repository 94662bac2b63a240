"""GET /metrics. A tenant's token is shown that tenant, and the monitor's the whole server."""

import socket
import ssl
import threading
from collections.abc import Iterable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from facebits_core.errors import StorageError, TokenError
from facebits_proto.addresses import Address
from facebits_server.listening import cannot_listen
from facebits_server.metrics import Metrics
from facebits_server.tenants import Tenants

_CONNECTIONS = 8  # more are closed at once


class _Collected(NamedTuple):
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class MetricsEndpoint(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(
        self, address: Address, tls: ssl.SSLContext | None, metrics: Metrics, tenants: Tenants
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__(address, _Scrape)
        except OSError:
            raise cannot_listen(address, "--metrics-listen") from None
        if tls is not None:  # the handshake is left to the connection's own thread
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.address = str(address._replace(port=self.socket.getsockname()[1]))
        self._metrics, self._tenants = metrics, tenants
        self._room = threading.BoundedSemaphore(_CONNECTIONS)
        threading.Thread(target=self.serve_forever, args=[0.1], name="facebits-metrics").start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def page_for(self, authorization: str | None) -> bytes:
        if not self._tenants.guarded or self._tenants.is_monitor(authorization):
            return generate_latest(_Collected(self._metrics.of_server()))
        tenant = self._tenants.authenticate(authorization).tenant
        return generate_latest(_Collected(self._metrics.of_tenant(tenant)))

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._room.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError:
            pass  # the client has gone, or its handshake failed
        finally:
            self._room.release()


class _Scrape(BaseHTTPRequestHandler):
    server: MetricsEndpoint
    timeout = 5

    def do_GET(self) -> None:
        status, page = HTTPStatus.NOT_FOUND, b"See /metrics.\n"
        if self.path.partition("?")[0] == "/metrics":
            try:
                status, page = HTTPStatus.OK, self.server.page_for(self.headers["Authorization"])
            except TokenError as error:
                status, page = HTTPStatus.UNAUTHORIZED, f"{error}\n".encode()
            except StorageError:
                status, page = HTTPStatus.INTERNAL_SERVER_ERROR, b"The server's log says why.\n"
        self.send_response_only(status)
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", "Bearer")
        self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, format: str, *args: Any) -> None:
        """It would put a client's text among the log's JSON lines."""
