"""How near the exact scan comes to what this processor and its memory can do."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic

from benchmarks.search.corpus import BITS, Corpus
from benchmarks.search.timing import timed
from facebits_indexer.scan.planes import LANES, aligned_words
from facebits_indexer.scan.vectors import WORDS, Vectors

_REGISTERS = 12
_TURNS = 1 << 22
_PLANES_A_PROBE = 3 / 8 * BITS  # half are ones, and a pair of probes shares half of those


@intrinsic
def _stir(_, planes, at, turns):
    """Independent gates on registers alone. Returns the gates that adding a plane takes."""

    def generate(context, b, signature, args):
        v = Vectors(context, b, signature, args)
        with v.parts(v.pointer(0)) as (planes,):
            registers = [v.variable(v.load(planes, n)) for n in range(_REGISTERS)]
            with v.loop(args[2]):
                for n, register in enumerate(registers):
                    other = b.load(registers[(n + _REGISTERS // 2 + 1) % _REGISTERS])
                    b.store(b.xor(b.load(register), other), register)
            for n, register in enumerate(registers):
                v.store(b.load(register), planes, n)
        return context.get_constant(types.float64, 2 if v.ternary else 4.5)

    return types.float64(planes, types.intp, types.intp), generate


@numba.njit(nogil=True)
def _gates(planes):
    return _stir(planes, 0, _TURNS)


def measure(corpus: Corpus) -> None:
    threads = corpus.threads
    registers = [aligned_words(_REGISTERS * WORDS) for _ in range(threads)]
    gates_a_plane = _gates(registers[0])
    words = np.array_split(np.array(corpus.codes()).view(np.uint64).ravel(), threads)
    with corpus.gallery() as gallery, ThreadPoolExecutor(threads) as pool:
        seconds = timed(lambda: list(pool.map(_gates, registers))).seconds
        gates = threads * _TURNS * _REGISTERS / seconds  # on whole planes
        ceiling = gates / gates_a_plane / _PLANES_A_PROBE * LANES
        probes = corpus.probes(256)
        gallery.search(codes=probes[0])
        rate = len(probes) * corpus.faces / timed(lambda: gallery.search(codes=probes)).seconds
        print(
            f"A batch makes {rate / 1e9:.2f} G comparisons/s, {rate / ceiling:.0%} of what the "
            "processor's logic units allow."
        )

        size = corpus.faces * BITS / 8
        bandwidth = size / timed(lambda: list(pool.map(np.bitwise_or.reduce, words))).seconds
        read = size / 2 / timed(lambda: gallery.search(codes=probes[0])).seconds
        print(
            f"One probe reads its half of the planes at {read / 1e9:.1f} GB/s, "
            f"{read / bandwidth:.0%} of a plain read's {bandwidth / 1e9:.1f} GB/s.",
            flush=True,
        )
