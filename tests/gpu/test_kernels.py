import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")

ROOT = Path(__file__).parents[2]

# Of our dependencies, only those of a bare GPU machine are left.
BARE = """
import importlib.metadata as metadata, re, runpy, sys
others = {re.match(r"[\\w-]+", each)[0].lower() for each in metadata.requires("facebits")}
others -= {"numba", "numpy", "torch", "triton"}
for module, owners in metadata.packages_distributions().items():
    if others & {owner.lower().replace("_", "-") for owner in owners}:
        sys.modules[module] = None
assert sys.modules["lmdb"] is sys.modules["faiss"] is sys.modules["pytest"] is None
runpy.run_module("benchmarks.gpu", run_name="__main__")
"""


def python(*arguments, **variables):
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env=os.environ | variables,
        text=True,
        capture_output=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_the_kernels_pass_their_checks_and_the_benchmark_runs_on_a_bare_machine():
    done = python("-c", BARE, "--rehearse")
    assert "test_every_kind_of_code_at_every_kind_of_width" in done.stderr
    assert "torch product" in done.stdout


def test_the_kernels_compile_to_tensor_core_code_without_spills():
    lines = python("-m", "tests.gpu.compiling", "80", "90", TRITON_INTERPRET="0").stdout
    binaries = [json.loads(line) for line in lines.splitlines()]
    assert not any(binary["spilled"] for binary in binaries)
    for capability, product in (80, "mma.sync"), (90, "wgmma.mma_async"):
        wanted = {"multiply_groups": product, "count_groups": "popc", "count_rows": "popc"}
        own = [binary for binary in binaries if binary["capability"] == capability]
        assert {binary["kernel"] for binary in own} == {*wanted, "pick_lowest"}
        for binary in own:
            assert "".join(binary["uses"]).startswith(wanted.get(binary["kernel"], ""))
            assert binary["shared"] <= 75 * 1024  # three programs on an H100's multiprocessor
