"""Starting and stopping a server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Self

import grpc

from facebits_core import limits
from facebits_proto import pb
from facebits_proto.addresses import Address
from facebits_server import allocator, watchdog
from facebits_server.admission import Admission
from facebits_server.audit import Audit
from facebits_server.audit_files import delete_older_than
from facebits_server.chores import Chores
from facebits_server.folders import prepare_root
from facebits_server.galleries import Common
from facebits_server.gate import Gate
from facebits_server.handlers import GalleryService
from facebits_server.jobs import Jobs
from facebits_server.listening import cannot_listen, listening_address, load_tls
from facebits_server.metrics import Metrics
from facebits_server.metrics_endpoint import MetricsEndpoint
from facebits_server.passes import Passes
from facebits_server.public import Public
from facebits_server.purging import Purger
from facebits_server.receipts import Receipts
from facebits_server.settings import DEFAULTS, Settings
from facebits_server.shelf import Shelf
from facebits_server.tenants import Tenants

SERVICE_NAME = pb.SERVICE.full_name
_SPARE_THREADS = 16  # beside those of the calls let in: they turn others away, and answer checks


class Server:
    """Serves the galleries in `root` from the moment it is made until `stop`."""

    def __init__(
        self,
        root: Path,
        listen: str,
        settings: Settings = DEFAULTS,
        *,
        models: Path | None = None,
        threads: int | None = None,
    ) -> None:
        self._settings, self._shelf = settings, Shelf(settings.open_galleries)
        self.tenants = Tenants(root.resolve(), Common(self._shelf, models, threads))
        self.metrics = Metrics(self.tenants)
        self.admission, self._threads = Admission(settings, threads), threads
        self.metrics_address: str | None = None
        self._stopping = ExitStack()  # it runs the last step first
        try:
            self._start(listen)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """Turn new calls away, and let those under way finish."""
        self._stopping.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _start(self, listen: str) -> None:
        settings, root, on_stop = self._settings, self.tenants.root, self._stopping.callback
        on_stop(self._shelf.drop_all)
        self._workers = ThreadPoolExecutor(settings.max_calls + _SPARE_THREADS, "facebits-call")
        self._grpc = grpc.server(
            self._workers,
            options=[
                ("grpc.so_reuseport", 0),  # or a second server would silently share the port
                ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
                # Seconds. By default, a machine that stands still for 30 has its calls cancelled.
                ("grpc.server_max_unrequested_time_in_server", 3600),
            ],
            # Should even refusing fall behind, gRPC does it without a thread.
            maximum_concurrent_rpcs=2 * settings.max_calls + _SPARE_THREADS,
        )
        self._listen(listen)
        prepare_root(root)
        audit = Audit(root, settings.client_ca is not None) if settings.audit else None
        self.jobs, self.passes = Jobs(self.tenants, settings, self._threads), Passes()
        on_stop(self.jobs.close)
        self._start_chores(audit)

        gate = Gate(self.tenants, self.metrics, audit, self.admission.admit)
        receipts = self._stopping.enter_context(closing(Receipts(root)))
        gate.serve(self._grpc, pb.SERVICE, GalleryService(self.jobs, self.passes, receipts))
        self._public = Public(self._grpc)

        self._grpc.start()
        on_stop(self._workers.shutdown)
        on_stop(self._drain)
        on_stop(self.jobs.close)  # before the drain too, as that ends the calls that watch them

    def _drain(self) -> None:
        drained = self._grpc.stop(self._settings.drain)
        self._public.stop()
        drained.wait()

    def _listen(self, listen: str) -> None:
        allowed = partial(listening_address, settings=self._settings, guarded=self.tenants.guarded)
        wanted: Address = allowed(listen)
        tls = load_tls(self._settings)
        if self._settings.metrics_listen is not None:
            address = allowed(self._settings.metrics_listen)
            endpoint = MetricsEndpoint(address, tls and tls.for_http, self.metrics, self.tenants)
            self._stopping.callback(endpoint.stop)
            self.metrics_address = endpoint.address
        try:
            if tls is None:
                port = self._grpc.add_insecure_port(str(wanted))
            else:
                port = self._grpc.add_secure_port(str(wanted), tls.for_grpc)
        except RuntimeError:
            raise cannot_listen(wanted, "--listen") from None
        self.address = str(wanted._replace(port=port))

    def _start_chores(self, audit: Audit | None) -> None:
        chores, settings, metrics = Chores(), self._settings, self.metrics
        if audit is not None:
            self._stopping.callback(audit.flush)
        self._stopping.callback(chores.stop)
        dog = watchdog.Watchdog(self.admission, settings)
        chores.every(watchdog.TICK, dog.tick)
        chores.every(0.5, dog.give_back)
        chores.every(10, allocator.trim)
        chores.every(0.2, self.tenants.refresh)  # `tenants remove` waits for this
        chores.every(1, self._shelf.drop_outdated, metrics.forget_removed)
        chores.every(5, self.jobs.tidy)
        if audit is not None:
            chores.every(1, audit.flush)
        if settings.audit_days is not None:
            chores.every(3600, partial(delete_older_than, self.tenants.root, settings.audit_days))
        # Twice within the time, which leaves the other half for the work.
        purger = Purger(self.tenants, audit, chores.stopping)
        chores.every(settings.purge_within / 2, purger.sweep)
        metrics.gauge("facebits_open_galleries", "Galleries kept loaded.", self._shelf.__len__)
        admission, jobs, passes = self.admission, self.jobs, self.passes
        metrics.gauge("facebits_calls_under_way", "Calls let in.", admission.visits.__len__)
        metrics.gauge("facebits_call_memory_bytes", "What they are taken to hold.", admission.held)
        metrics.gauge("facebits_queued_jobs", "Jobs waiting their turn.", jobs.count_queued)
        metrics.gauge("facebits_running_jobs", "Jobs at work.", jobs.count_running)
        metrics.counter("facebits_passes", "Passes that calls could share.", lambda: passes.passes)
        metrics.counter("facebits_pass_calls", "Calls that they served.", lambda: passes.riders)
        metrics.counter("facebits_purges", "Purges made unasked.", lambda: purger.purges)
        metrics.counter("facebits_failed_purges", "Those that failed.", lambda: purger.failures)
