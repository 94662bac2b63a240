"""`facebits serve`."""

from __future__ import annotations

import gc
import logging
import os
import resource
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from facebits.commands import options
from facebits.commands.output import print_line
from facebits.commands.serve_config import configurable
from facebits_server.settings import DEFAULTS, Settings

if TYPE_CHECKING:
    from facebits_server.server import Server

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_log = logging.getLogger("facebits.server")


@configurable
@click.command()
@click.argument("root", type=options.PATH)
@click.option(
    "--listen", default="127.0.0.1:50051", metavar="HOST:PORT", help="Port 0 takes any free one."
)
@click.option("--tls-cert", type=options.PATH, metavar="FILE", help="The certificate chain (PEM).")
@click.option("--tls-key", type=options.PATH, metavar="FILE", help="Its private key (PEM).")
@click.option(
    "--client-ca",
    type=options.PATH,
    metavar="FILE",
    help="Mutual TLS: take only clients with a certificate from this authority.",
)
@click.option(
    "--behind-proxy",
    is_flag=True,
    help="Allow an address other than loopback without TLS or tokens, because only a proxy that "
    "sees to them can reach it.",
)
@click.option("--metrics-listen", metavar="HOST:PORT", help="Serve /metrics for Prometheus there.")
@click.option(
    "--audit/--no-audit", default=DEFAULTS.audit, help="Record who did what in ROOT/.audit."
)
@click.option(
    "--audit-days",
    type=click.IntRange(min=1),
    metavar="N",
    help="Delete audit files older than this.  [default: never]",
)
@click.option(
    "--log-level",
    type=click.Choice(["info", "warning", "error"], case_sensitive=False),
    default="info",
    help="The log is JSON lines on standard error.",
)
@click.option(
    "--purge-within",
    type=float,
    default=DEFAULTS.purge_within,
    metavar="SECONDS",
    help="Erase removed faces within this time.",
)
@click.option(
    "--drain",
    type=float,
    default=DEFAULTS.drain,
    metavar="SECONDS",
    help="How long calls under way get to finish on a stop.",
)
@click.option(
    "--open-galleries",
    type=click.IntRange(min=1),
    default=DEFAULTS.open_galleries,
    metavar="N",
    help="How many galleries stay loaded between calls.",
)
@click.option(
    "--max-calls",
    type=click.IntRange(min=1),
    default=DEFAULTS.max_calls,
    metavar="N",
    help="Calls under way at once. More are refused as busy.",
)
@click.option(
    "--call-memory",
    type=click.IntRange(min=1),
    default=DEFAULTS.call_memory,
    metavar="MIB",
    help="Memory for the messages and answers of calls under way, besides the largest call.",
)
@click.option(
    "--stall",
    type=float,
    default=DEFAULTS.stall,
    metavar="SECONDS",
    help="End a call whose client takes longer to send or to take one message.",
)
@click.option(
    "--jobs-at-once",
    type=click.IntRange(min=1),
    default=DEFAULTS.jobs_at_once,
    metavar="N",
    help="How many jobs on large galleries run side by side.",
)
@click.option(
    "--keep-jobs",
    type=float,
    default=DEFAULTS.keep_jobs,
    metavar="SECONDS",
    help="How long a job and its results are kept after it ends.",
)
@options.models
@options.device
@options.threads
@options.ray
def serve(
    root: Path, listen: str, log_level: str, models: Path | None, threads: int, **settings: Any
) -> None:
    """Serve the galleries in ROOT over gRPC.

    ROOT/people is the gallery "people". Once ROOT has tenants, each has a folder of its own and
    every call needs a token. An address other than loopback needs both tenants and TLS.

    Each option is also a variable, such as FACEBITS_TLS_CERT. On Ctrl-C or SIGTERM the calls under
    way are finished; a second signal ends them at once.
    """
    checked = Settings(**settings)
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it would repeat our errors, less readably
    from facebits_indexer.engines.choice import engine_for
    from facebits_server import allocator
    from facebits_server.logs import log_to_standard_error
    from facebits_server.server import Server

    engine_for(None, None)  # a missing GPU or cluster fails the start, and not each call
    gc.set_threshold(1000)  # so that a failed call's key and files are soon let go
    allocator.keep_little()
    gc.freeze()  # or each full collection would stall every call to look through the libraries
    log_to_standard_error(log_level)
    with suppress(ValueError, OSError):  # each connection is a file; macOS may refuse
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with Server(root, listen, checked, models=models, threads=threads) as server:
        with suppress(KeyboardInterrupt):
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.default_int_handler)
            _announce(server, root)
            while True:
                time.sleep(1)  # Python hears of a signal that another thread took only on waking
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        _log.info("Finishing the calls under way")
    _log.info("Stopped")


def _announce(server: Server, root: Path) -> None:
    own = len(server.tenants.of_root.galleries.names())
    if server.tenants.guarded:
        tenants = len(server.tenants.served())
        served = "1 tenant" if tenants == 1 else f"{tenants:,} tenants"
        if own:
            _log.warning("Galleries outside a tenant's folder are not served", extra={"count": own})
    else:
        served = "1 gallery" if own == 1 else f"{own:,} galleries"
    fields = {"address": server.address, "metrics": server.metrics_address}
    _log.info("Serving", extra=fields | {"tokens_needed": server.tenants.guarded})
    print_line(f"Serving {served} from {root} on {server.address}")
