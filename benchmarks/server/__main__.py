"""python -m benchmarks.server [PART]..."""

import gc
import tempfile
from pathlib import Path

import click

from benchmarks.server import beside_job, callers, conveniences, overhead, overload, soak
from benchmarks.server.setting import Corpus
from facebits_core.limits import THREADS

_PARTS = ("callers", "batches", "ingest", "beside-job", "overload", "conveniences", "soak")


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--faces", default=1_000_000)
@click.option("--threads", default=THREADS)
@click.option("--seconds", default=3.0, help="Of each timed load.")
@click.option("--repeats", default=3, help="Of an add, and a third of those of a batch.")
@click.option("--minutes", default=10.0, help="Of the soak.")
@click.option("--rate", default=40.0, help="Calls a second in the soak.")
@click.option("--work", type=Path, help="Keep the galleries here for later runs.")
def main(parts, faces, threads, seconds, repeats, minutes, rate, work) -> None:
    """Time `facebits serve` on loopback, with made-up people. By default, all but the soak."""
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Corpus(faces, work or Path(scratch), threads)
        gc.freeze()  # collections in the callers would count against either server
        for part in parts or _PARTS[:-1]:
            print(f"\n{part}: {faces:,} faces, {threads} threads", flush=True)
            match part:
                case "callers":
                    callers.measure(corpus, seconds)
                case "batches":
                    overhead.batches(corpus, 3 * repeats)
                case "ingest":
                    overhead.ingest(corpus, repeats)
                case "beside-job":
                    beside_job.measure(corpus, seconds)
                case "overload":
                    overload.measure(corpus, seconds)
                case "conveniences":
                    conveniences.measure(corpus)
                case "soak":
                    soak.measure(corpus, minutes, rate)


if __name__ == "__main__":
    main()
