"""What many small galleries cost a server, and what tokens, TLS and the audit add to a call.

It reads Linux's /proc. Run it from the checkout's top: python -m benchmarks.tenancy
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from facebits import Client
from facebits.commands.output import print_table
from facebits_server.galleries import Common
from facebits_server.purging import Purger
from facebits_server.shelf import Shelf
from facebits_server.tenants import Tenants
from tests.serving import numbered, random_codes
from tests.tenancy import add_tenant, certificates

FACES, TENANTS = 100, 100


@contextmanager
def started(root: Path, *options: object) -> Iterator[tuple[int, str]]:
    """The server's process id and address."""
    words = ["-m", "facebits", "serve", root, "--listen", "127.0.0.1:0", "--log-level", "error"]
    command = [sys.executable, *map(str, [*words, *options])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.pid, server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def footprint(pid: int) -> list[int]:
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    kib = [int(status[name].split()[0]) for name in ("VmRSS", "VmSize")]
    maps = Path(f"/proc/{pid}/maps").read_text().count("\n")
    return [len(list(Path(f"/proc/{pid}/fd").iterdir())), maps, kib[0] >> 10, kib[1] >> 20]


def processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def many_galleries(root: Path, count: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))  # the usual limit; it is inherited
    tokens = [add_tenant(root, f"tenant-{number}") for number in range(TENANTS)]
    ids, codes, rows = numbered(FACES), random_codes(FACES), []
    with started(root) as (pid, address), ExitStack() as stack:
        clients = [stack.enter_context(Client(address, token=token)) for token in tokens]
        galleries = []
        for number in range(count):
            galleries.append(clients[number % TENANTS].create_gallery(f"gallery-{number}"))
            galleries[-1].add(ids, codes=codes)
            galleries[-1].identify(codes=codes[0])
            if len(galleries) in (1, 100, count):
                rows.append([f"{len(galleries):,} made and used", *footprint(pid), ""])
        for label, visited in [("each in turn", galleries), ("one", galleries[:1] * 500)]:
            before = processor_seconds(pid)
            for gallery in visited:
                if (named := gallery.identify(codes=codes[7]).subjects) != [ids[7]]:
                    raise SystemExit(f"A wrong answer: {named}")
            each = (processor_seconds(pid) - before) / len(visited)
            rows.append([f"identify in {label}", *footprint(pid), f"{1000 * each:.1f}"])
    print_table(["After", "Files", "Maps", "Memory MiB", "Address GiB", "CPU ms a call"], rows)

    purger = Purger(Tenants(root, Common(Shelf(1), None, 1)), None, threading.Event())
    for which in ("first", "second"):
        start = time.process_time()
        purger.sweep()
        print(f"The {which} look for removed faces: {time.process_time() - start:.2f} s of CPU")


def call_overhead(folder: Path) -> None:
    """The servers take turns, so that noise falls on all alike."""
    pems, galleries = certificates(folder / "pems"), {}
    tls = ["--tls-cert", pems.server, "--tls-key", pems.server_key]
    with ExitStack() as stack:
        for label, guarded, options in [
            ("No tenants, no audit", False, ["--no-audit"]),
            ("Token, rate limit, audit", True, []),
            ("And TLS", True, tls),
        ]:
            root = folder / str(len(galleries))
            token = add_tenant(root, "acme", calls_a_second=1e9) if guarded else None
            _, address = stack.enter_context(started(root, *options))
            client = Client(address, token=token, ca=pems.ca if options is tls else None)
            galleries[label] = stack.enter_context(client).create_gallery("people")
        seconds = {label: [] for label in galleries}
        for _ in range(30):
            for label, gallery in galleries.items():
                for _ in range(100):
                    start = time.perf_counter()
                    len(gallery)
                    seconds[label].append(time.perf_counter() - start)
    rows = [[label, round(1e6 * np.median(taken))] for label, taken in seconds.items()]
    print_table(["Counting a gallery's faces", "Median µs"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["galleries", "calls"])
    parser.add_argument("--galleries", type=int, default=1000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.part == "galleries":
            many_galleries(Path(folder), given.galleries)
        else:
            call_overhead(Path(folder))


if __name__ == "__main__":
    main()
