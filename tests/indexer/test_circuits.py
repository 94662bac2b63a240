"""The scan has one set of circuits for AVX-512 and one for all else. Both are tested anywhere."""

import functools
import os
import platform
import subprocess
import sys

import numba
import numpy as np
import pytest

from facebits_indexer.scan import vectors
from facebits_indexer.scan.circuits import BATCH, MAX_BATCHES, add_planes, compare, transpose
from facebits_indexer.scan.planes import LANES, PLANE_BYTES

DEPTH = 11


def every_circuit(total, start, planes, picks, weight, live, out, least, square):
    add_planes(total, 0, start, 0, planes, 0, picks, 0, len(picks) // BATCH, DEPTH, 0, 0, 0)
    transpose(square, 0)
    return compare(weight, 0, total, 0, live, 0, out, 0, DEPTH, least)


def gate_by_truth_table(self, table, *inputs):
    """VPTERNLOGQ as Intel defines it: the first input is the index's highest bit."""
    terms = []
    for index in (index for index in range(8) if table >> index & 1):
        factors = [x if index >> (2 - n) & 1 else self.b.not_(x) for n, x in enumerate(inputs)]
        terms.append(functools.reduce(self.b.and_, factors))
    return functools.reduce(self.b.or_, terms)


def as_planes(numbers, depth):
    bits = numbers >> np.arange(depth)[:, None] & 1
    return np.packbits(bits, bitorder="little").view(np.uint64)


@pytest.mark.parametrize("avx512", [False, True])
def test_circuits_agree_with_arithmetic(monkeypatch, avx512):
    monkeypatch.setattr(vectors, "has_avx512", lambda _: avx512)
    monkeypatch.setattr(vectors.Vectors, "_gate", gate_by_truth_table)
    run, random = numba.njit(every_circuit), np.random.default_rng(0)
    for batches, least in [(0, 1), (1, 2500), (7, 2047), (MAX_BATCHES, 4095)]:
        ones = random.random((300, LANES)) < np.linspace(0, 1, LANES)
        picks = random.integers(len(ones), size=batches * BATCH)
        start, unshared = random.integers(900, size=(2, LANES))
        sums = start + ones[picks].sum(axis=0)
        weight = sums + unshared
        live, matrices = random.integers(2, size=LANES), random.integers(2, size=(64, 8, 64))
        total, out = (as_planes(0 * start, depth) for depth in (DEPTH, DEPTH + 2))
        planes, square = (as_planes(bits.ravel(), 1) for bits in (ones, matrices))
        offsets = (picks * PLANE_BYTES).astype(np.uint32)

        found = run(
            total, as_planes(start, DEPTH), planes, offsets,
            as_planes(weight, DEPTH), as_planes(live, 1), out, least, square,
        )  # fmt: skip

        closeness = 2 * sums + 2**DEPTH - 1 - weight
        passed = live & (closeness >= least)
        assert np.array_equal(total, as_planes(sums, DEPTH))
        assert np.array_equal(out, as_planes(2 * closeness + passed, DEPTH + 2))
        assert found == passed.any()
        assert np.array_equal(square, as_planes(matrices.transpose().ravel(), 1))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 compiles for AVX-512")
def test_circuits_compile_for_avx512():
    script = (
        "import numba; from tests.indexer.test_circuits import every_circuit\n"
        "words, picks = numba.uint64[::1], numba.uint32[::1]\n"
        "signature = (*3 * [words], picks, *3 * [words], numba.intp, words)\n"
        "print(numba.njit(signature)(every_circuit).inspect_asm(signature))"
    )
    processor = {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": "+avx512f"}
    assembly = subprocess.check_output([sys.executable, "-c", script], env=os.environ | processor)
    assert b"vpternlogq" in assembly
    assert b"zmm" in assembly
