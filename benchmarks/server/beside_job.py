"""Identification while a clustering job runs on the same gallery, and without one."""

import time

from benchmarks.server.setting import Corpus, calling, serving
from facebits.commands.output import print_table

_LOADS = {"1 caller, 10 ms apart": (1, 0.01), "32 callers": (32, 0)}
_HEAD_START = 5  # seconds, for the job to be well into its work


def measure(corpus: Corpus, seconds: float) -> None:
    rows = []
    with corpus.copy("clustered") as name, serving(corpus.root, corpus.threads) as (client, server):
        gallery = client.gallery(name)

        def identify(probe: int) -> None:
            gallery.identify(embeddings=corpus.probes[probe])

        def job_seconds() -> float:
            return sum(sum(child.cpu_times()[:2]) for child in server.process.children())

        def add_rows(beside: str) -> None:
            for load, (callers, pause) in _LOADS.items():
                before = job_seconds()
                times = calling(identify, callers, seconds, pause)
                figures = times.rate, times.ms(50), times.ms(99)
                cores = f"{(job_seconds() - before) / times.took:.2f}"
                rows.append([load, beside, *(f"{figure:,.1f}" for figure in figures), cores])

        gallery.identify(embeddings=corpus.probes)
        calling(identify, 32, 0.1)
        add_rows("nothing")
        job = gallery.start_cluster()
        time.sleep(_HEAD_START)
        add_rows("clustering")
        start = time.perf_counter()
        if job.cancel().state != "cancelled":
            raise SystemExit("The job ended before the measurement did. Use more --faces.")
        cancelling = time.perf_counter() - start
    print_table(["Load", "Beside", "Calls/s", "Median, ms", "p99, ms", "Job's cores"], rows)
    print(f"Cancelling the job took {1000 * cancelling:.0f} ms.")
