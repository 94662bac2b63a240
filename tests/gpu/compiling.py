"""Compile the kernels as searches launch them, for a GPU that is not there, and describe each.

python -m tests.gpu.compiling CAPABILITY... [--bits N]
"""

import argparse
import json
import re
import subprocess
import tempfile
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from facebits_indexer.gpu import trial
from facebits_indexer.gpu.card import Card


def compile_for(capability, bits):
    target, compiled = GPUTarget("cuda", capability, 32), {}
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: capability,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: target,
        )
    )

    def launcher(kernel, grid):
        def launch(*arguments, **options):
            binary = kernel.warmup(*arguments, grid=grid, **options)
            compiled[binary.hash] = binary

        return launch

    card = Card(torch.device("cpu"))
    card.keys = lambda *shape: torch.zeros(shape, dtype=torch.int64)
    with (
        mock.patch.object(triton.JITFunction, "__getitem__", launcher),
        mock.patch.object(trial, "_compare"),
        mock.patch.object(torch.Tensor, "fill_", lambda self, _: self),
    ):
        trial._search_both(card, bits // 8)
    return [describe(binary) | {"capability": capability} for binary in compiled.values()]


def describe(binary):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(binary.asm["cubin"])
        file.flush()
        tool = triton.knobs.nvidia.cuobjdump.path
        usage = subprocess.check_output([tool, "-res-usage", file.name], text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    notable = r"\b(wgmma\.mma_async\S+|mma\.sync\S+|popc\.b32)"
    return {
        "kernel": binary.name,
        "registers": registers,
        "spilled": stack,
        "shared": binary.metadata.shared,
        "uses": sorted(set(re.findall(notable, binary.asm["ptx"]))),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capabilities", type=int, nargs="+")
    parser.add_argument("--bits", type=int, default=1024)
    given = parser.parse_args()
    for capability in given.capabilities:
        for line in compile_for(capability, given.bits):
            print(json.dumps(line), flush=True)
