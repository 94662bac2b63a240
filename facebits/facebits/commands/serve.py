"""`facebits serve`."""

import gc
import logging
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import click

from facebits.commands import options
from facebits.commands.output import print_line, say

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@click.command()
@click.argument("root", type=options.PATH)
@click.option(
    "--listen", default="127.0.0.1:50051", metavar="HOST:PORT", help="Port 0 takes any free one."
)
@click.option(
    "--behind-proxy",
    is_flag=True,
    help="Allow an address other than loopback, which only a proxy with TLS and log-in can reach.",
)
@options.models
@options.threads
def serve(root: Path, listen: str, behind_proxy: bool, models: Path | None, threads: int) -> None:
    """Serve the galleries in ROOT over gRPC.

    ROOT/people is the gallery "people". On Ctrl-C or SIGTERM the calls under way are finished;
    a second signal ends them at once.
    """
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it would repeat our errors, less readably
    from facebits_server.server import Server

    gc.set_threshold(1000)  # so that a failed call's key and files are soon let go
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with Server(root, listen, behind_proxy=behind_proxy, models=models, threads=threads) as server:
        with suppress(KeyboardInterrupt):
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.default_int_handler)
            served = len(server.galleries.names())
            galleries = "1 gallery" if served == 1 else f"{served:,} galleries"
            print_line(f"Serving {galleries} from {root} on {server.address}")
            while True:
                time.sleep(1)  # Python hears of a signal that another thread took only on waking
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        say("Finishing the calls under way.")
