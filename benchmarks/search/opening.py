"""The time to a first answer, and the memory that it takes, in a new process."""

import subprocess
import sys
import time

from benchmarks.search.corpus import BITS, Corpus

_SCRIPT = """
import re, sys, time
import numpy as np
from facebits import Gallery

def memory(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

start = time.perf_counter()
gallery = Gallery.open(sys.argv[1], threads=int(sys.argv[2]))
getattr(gallery, sys.argv[3])(codes=np.frombuffer(bytes.fromhex(sys.argv[4]), np.uint8))
print(time.perf_counter() - start, memory("VmHWM"))
"""


def measure(corpus: Corpus) -> None:
    with corpus.gallery() as gallery:
        path = gallery.path
    probe = corpus.probes(1).tobytes().hex()
    for call in ("search", "identify"):
        runs = []
        for _ in range(3):
            start = time.perf_counter()
            command = [sys.executable, "-c", _SCRIPT, path, str(corpus.threads), call, probe]
            seconds, peak = map(float, subprocess.check_output(command).split())
            runs.append((seconds, time.perf_counter() - start, peak))
        seconds, whole, peak = sorted(runs)[1]
        print(
            f"Open and {call}: {seconds:.2f} s, or {whole:.2f} s with Python's start and exit. "
            f"The process peaks at {peak / 1e6:,.0f} MB, {peak / (corpus.faces * BITS / 8):.2f}x "
            "the codes.",
            flush=True,
        )
