"""Arithmetic on 512 numbers at once, as vector logic that Numba inlines into the kernels.

A number is a run of `depth` planes, lowest bit first. Each array comes with the position to start
at. Nothing here checks a bound.
"""

from collections.abc import Callable
from typing import Any

from numba.core import types

from facebits_embedder.compiled import intrinsic
from facebits_indexer.scan.vectors import I8, I64, WORDS, Value, Vectors

BATCH = 16  # planes added in one turn of the inner loop
_LOW = 4  # the bits of a sum that a batch changes directly
_HIGH = 4  # the bits that count the batches' carries
MAX_BATCHES = 2**_HIGH - 1  # in one call
MIN_DEPTH = _LOW + _HIGH


@intrinsic
def add_planes(
    _: Any,
    total: Any,
    total_at: Any,
    start: Any,
    start_at: Any,
    planes: Any,
    planes_at: Any,
    picks: Any,
    picks_at: Any,
    batches: Any,
    depth: Any,
    ahead: Any,
    fetch_at: Any,
    pace: Any,
) -> Any:
    """Set the number `total` to the number `start` plus the planes at the byte offsets `picks`.

    With each batch it prefetches `pace` planes, an even number, of the block `ahead` words further
    on. Their offsets are in `picks` from `fetch_at`.
    """
    i = types.intp

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args)
        picks, (batches, depth, ahead, fetch_at, pace) = v.pointer(6), args[8:]
        later = b.bitcast(b.gep(v.pointer(4), [ahead]), I8.as_pointer())
        next_fetch = v.variable(b.gep(picks, [b.sub(fetch_at, args[7])]))

        def fetch() -> None:
            with v.loop(b.udiv(pace, I64(WORDS // v.width))):
                at = b.load(next_fetch)
                v.prefetch(b.gep(later, [b.zext(b.load(at), I64)]))
                b.store(b.gep(at, [I64(1)]), next_fetch)

        with v.parts(*map(v.pointer, (0, 2, 4))) as (total, start, planes):
            low = [v.variable(v.load(start, bit)) for bit in range(_LOW)]
            high = [v.variable(v.zero) for _ in range(_HIGH)]
            with b.if_else(b.icmp_signed("==", pace, I64(0))) as (plain, prefetching):
                with plain:
                    _add_batches(v, low, high, planes, None, picks, batches)
                with prefetching:
                    _add_batches(v, low, high, planes, fetch, picks, batches)

            for bit, variable in enumerate(low):
                v.store(b.load(variable), total, bit)
            carry = v.zero
            for bit, variable in enumerate(high, _LOW):
                digit, carry = v.full_add(v.load(start, bit), b.load(variable), carry)
                v.store(digit, total, bit)
            rest = v.variable(carry)
            with v.loop(depth, MIN_DEPTH) as top:
                before = v.load(start, top)
                v.store(b.xor(before, b.load(rest)), total, top)
                b.store(b.and_(before, b.load(rest)), rest)

    return types.void(total, i, start, i, planes, i, picks, i, i, i, i, i, i), generate


@intrinsic
def prefetch(_: Any, planes: Any, planes_at: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args)
        v.prefetch(b.bitcast(v.pointer(0), I8.as_pointer()))

    return types.void(planes, types.intp), generate


@intrinsic
def compare(
    _: Any,
    weight: Any,
    weight_at: Any,
    shared: Any,
    shared_at: Any,
    live: Any,
    live_at: Any,
    out: Any,
    out_at: Any,
    depth: Any,
    least: Any,
) -> Any:
    """Whether a live lane's closeness is `least` or more, for 0 < least < 2 ** (depth + 1).

    Closeness is 2 * shared + (2 ** depth - 1 - weight), which is never negative. `out` gets a plane
    that marks those lanes, then the depth + 1 planes of closeness.
    """
    i = types.intp

    def generate(context: Any, b: Any, signature: Any, args: Any) -> Value:
        v = Vectors(context, b, signature, args)
        depth, least = args[8:]
        found = v.variable(v.zero)
        with v.parts(*map(v.pointer, (0, 2, 4, 6))) as (weight, shared, live, out):
            doubled, carry, reached = (v.variable(v.zero) for _ in range(3))

            def step(bit: Value, lightness: Value) -> None:
                digit, carried = v.full_add(lightness, b.load(doubled), b.load(carry))
                b.store(carried, carry)
                v.store(digit, out, b.add(bit, I64(1)))
                # Adding -least carries out of the top bit just where closeness >= least.
                minus_least = v.splat(b.neg(b.and_(b.lshr(b.neg(least), bit), I64(1))))
                b.store(v.full_add(digit, minus_least, b.load(reached))[1], reached)

            with v.loop(depth) as bit:
                step(bit, b.not_(v.load(weight, bit)))
                b.store(v.load(shared, bit), doubled)
            step(depth, v.zero)
            passed = b.and_(b.load(reached), v.load(live))
            v.store(passed, out)
            b.store(b.or_(b.load(found), passed), found)
        return v.any(b.load(found))

    return types.boolean(weight, i, shared, i, live, i, out, i, i, i), generate


@intrinsic
def transpose(_: Any, square: Any, square_at: Any) -> Any:
    """Transpose eight 64 x 64 bit matrices; row r of each is one word of plane r."""

    def generate(context: Any, b: Any, signature: Any, args: Any) -> None:
        v = Vectors(context, b, signature, args)
        with v.parts(v.pointer(0)) as (square,):
            for gap in (1, 8):  # eight rows, `gap` apart, stay in registers for three rounds
                with v.loop(8) as group:
                    at = [b.add(b.mul(group, I64(8 // gap)), I64(n * gap)) for n in range(8)]
                    rows = [v.load(square, index) for index in at]
                    for apart in (1, 2, 4):
                        shift = v.splat(apart * gap)
                        mask = v.splat(sum(1 << n for n in range(64) if not n & (apart * gap)))
                        for upper in (n for n in range(8) if not n & apart):
                            lower = upper + apart
                            swap = b.and_(b.xor(b.lshr(rows[upper], shift), rows[lower]), mask)
                            rows[lower] = b.xor(rows[lower], swap)
                            rows[upper] = b.xor(rows[upper], b.shl(swap, shift))
                    for row, index in zip(rows, at, strict=True):
                        v.store(row, square, index)

    return types.void(square, types.intp), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def generate(context: Any, b: Any, signature: Any, args: Any) -> Value:
        return b.ctpop(args[0])

    return types.intp(types.uint64), generate


def _add_batches(
    v: Vectors,
    low: list[Value],
    high: list[Value],
    planes: Value,
    fetch: Callable[[], None] | None,
    picks: Value,
    batches: Value,
) -> None:
    b = v.b
    with v.loop(batches) as batch:
        first = b.gep(picks, [b.mul(batch, I64(BATCH))])
        slots = iter(range(BATCH))
        if fetch is not None:
            fetch()

        def take() -> Value:
            offset = b.zext(b.load(b.gep(first, [I64(next(slots))])), I64)
            return v.load(b.gep(b.bitcast(planes, I8.as_pointer()), [offset]))

        bits = [b.load(variable) for variable in low]
        carry = (_add_singly if v.ternary else _add_in_pairs)(v, bits, take, _LOW - 1)
        for variable, bit in zip(low, bits, strict=True):
            b.store(bit, variable)
        for variable in high:
            before = b.load(variable)
            b.store(b.xor(before, carry), variable)
            carry = b.and_(before, carry)


def _add_singly(v: Vectors, bits: list[Value], take: Callable[[], Value], top: int) -> Value:
    """Add 2 ** (top + 1) planes into bits[: top + 1] by carry-save adders; return the carry."""
    x, y = (_add_singly(v, bits, take, top - 1) if top else take() for _ in range(2))
    bits[top], carry = v.full_add(x, y, bits[top])
    return carry


def _add_in_pairs(v: Vectors, bits: list[Value], take: Callable[[], Value], top: int) -> Value:
    """The same sum for processors whose gates have two inputs.

    With each pair of addends kept as (x, x ^ y), two full adders take eight gates instead of ten:
    the MDFA block of Demenkov, Kojevnikov, Kulikov and Yaroslavtsev.
    """
    b = v.b

    def pair(level: int) -> tuple[Value, Value]:
        if level == 0:
            x = take()
            return x, b.xor(x, take())
        x, differ = pair(level - 1)
        first = b.or_(b.xor(x, bits[level - 1]), differ)
        between = b.xor(bits[level - 1], differ)
        x, differ = pair(level - 1)
        second = b.and_(b.xor(x, between), b.not_(differ))
        bits[level - 1] = b.xor(between, differ)
        return b.xor(first, between), b.xor(first, second)

    x, differ = pair(top)
    bits[top], carry = v.full_add(x, b.xor(x, differ), bits[top])
    return carry
