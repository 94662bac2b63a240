"""All GPU tests, then the benchmarks: python -m benchmarks.gpu

It needs torch, Triton, Numba and NumPy, and adds FAISS and the tests of whole galleries where
those are installed. Times are wall time from probes on the host to results on the host.
"""

import argparse
import os
import subprocess
import sys
import unittest
from importlib.util import find_spec

import torch

from benchmarks.gpu import ROOT


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--codes", type=int, default=10_000_000)
    parser.add_argument("--only", choices=["tests", "speed", "tiles"])
    parser.add_argument(
        "--rehearse", action="store_true", help="tiny sizes, which need no GPU and measure nothing"
    )
    given = parser.parse_args()
    if not torch.cuda.is_available():
        if not given.rehearse:
            sys.exit("torch finds no CUDA GPU. --rehearse runs in Triton's interpreter.")
        os.environ["TRITON_INTERPRET"] = "1"
    from benchmarks.gpu import speed

    passed = given.only not in (None, "tests") or run_tests(given.rehearse)
    if given.only != "tests":
        bench = speed.Bench(speed.TINY if given.rehearse else speed.Sizes(given.codes))
        if given.only != "tiles":
            bench.against_peers()
            bench.other_work()
        if given.only != "speed":
            bench.sweep_tiles()
    sys.exit(0 if passed else "Some tests failed.")


def run_tests(rehearse: bool) -> bool:
    checks = unittest.defaultTestLoader.loadTestsFromName("tests.gpu.checks")
    passed = unittest.TextTestRunner(verbosity=2).run(checks).wasSuccessful()
    if rehearse or not all(map(find_spec, ("facebits", "lmdb", "pytest", "xdist"))):
        print("The tests of whole galleries, photos and training are left out.")
        return passed
    command = [sys.executable, "-m", "pytest", "tests/gpu", "--ignore=tests/gpu/test_kernels.py"]
    return subprocess.run(command, cwd=ROOT).returncode == 0 and passed


main()
