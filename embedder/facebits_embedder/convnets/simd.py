"""The inner loops of convolutions, as vector code that Numba inlines into the kernels.

A *cell* is eight channels of one pixel: eight floats, or eight *levels* of a byte each. Arrays come
as addresses, and steps are in bytes. Nothing here checks a bound.

A *mixer* makes a group of 16 channels. It is rows of four bytes an output: scales, biases and
slopes, then a row for each input float, or for each run of levels a row of origins and a row for
every four of its channels.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from facebits_embedder.compiled import intrinsic

LANES = 8  # channels of a cell
GROUP = 2 * LANES  # output channels that are mixed at once
FLOAT_CELL = 4 * LANES  # bytes
RUN = 16  # cells of levels whose products are summed in 16 bits
STRIP = 4  # pixels filtered at once, so that no sum waits for the one before
_ROW = 4 * GROUP  # bytes
_TILE = 6  # pixels mixed at once: their 12 sums, 2 weights and 2 more fill AVX2's registers

Value: TypeAlias = Any  # of llvmlite, which has no type annotations
_I8, _I16, _I32, _I64 = map(ir.IntType, (8, 16, 32, 64))
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)
_SHORTS, _BYTES = ir.VectorType(_I16, 2 * LANES), ir.VectorType(_I8, 4 * LANES)
_SUMS = list(product(range(_TILE), range(2)))  # a pixel, and a half of the group


class _Code:
    def __init__(self, context: Any, builder: Any) -> None:
        self.b = builder
        self._avx2 = "+avx2" in context.codegen().magic_tuple()[2].split(",")

    def at(self, address: Value, index: Value, step: Value) -> Value:
        if address.type == _I64:
            address = self.b.inttoptr(address, _I8.as_pointer())
        return self.b.gep(address, [self.b.mul(_whole(index), _whole(step))])

    def load(self, kind: Value, address: Value, cell: Value = 0) -> Value:
        pointer = self.b.bitcast(self.at(address, cell, FLOAT_CELL), kind.as_pointer())
        return self.b.load(pointer, align=1)

    def store(self, value: Value, address: Value) -> None:
        self.b.store(value, self.b.bitcast(address, value.type.as_pointer()), align=1)

    def spread(self, kind: Value, address: Value) -> Value:
        """The four bytes at the address, in every lane."""
        first = self.b.insert_element(kind(None), self.load(kind.element, address), _I32(0))
        return self.b.shuffle_vector(first, first, _INTS(None))

    @contextmanager
    def loop(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        with cgutils.for_range_slice(self.b, _whole(start), _whole(stop), _I64(step)) as loop:
            yield loop[0]

    def least(self, x: Value, y: Value) -> Value:
        return self.b.select(self.b.icmp_signed("<", x, _whole(y)), x, _whole(y))

    def tile(self, first: Value, pixels: Value) -> list[Value]:
        """The last tile repeats the last pixel rather than run past it."""
        last = self.b.sub(pixels, _I64(1))
        return [self.least(self.b.add(first, _I64(n)), last) for n in range(_TILE)]

    def variables(self, values: Sequence[Value]) -> list[Value]:
        return [cgutils.alloca_once_value(self.b, value) for value in values]

    def multiply_add(self, x: Value, y: Value, z: Value) -> Value:
        return self._call("llvm.fmuladd.v8f32", _FLOATS, x, y, z)

    def activate(self, x: Value, slope: Value) -> Value:
        negative = self.b.icmp_signed("<", self.b.bitcast(x, _INTS), _INTS(None))
        return self.b.select(negative, self.b.fmul(x, slope), x)

    def pair_products(self, levels: Value, weights: Value) -> Value:
        """Unsigned times signed bytes, with neighbours added. Weights to 64 cannot saturate it."""
        b = self.b
        if self._avx2:
            pair = (b.bitcast(each, _BYTES) for each in (levels, weights))
            return self._call("llvm.x86.avx2.pmadd.ub.sw", _SHORTS, *pair)
        levels, eight = b.bitcast(levels, _SHORTS), _SHORTS(8)
        even = b.mul(b.and_(levels, _SHORTS(255)), b.ashr(b.shl(weights, eight), eight))
        return b.add(even, b.mul(b.lshr(levels, eight), b.ashr(weights, eight)))

    def pair_sums(self, shorts: Value) -> Value:
        b = self.b
        if self._avx2:
            return self._call("llvm.x86.avx2.pmadd.wd", _INTS, shorts, _SHORTS(1))
        pairs, sixteen = b.bitcast(shorts, _INTS), _INTS(16)
        return b.add(b.ashr(b.shl(pairs, sixteen), sixteen), b.ashr(pairs, sixteen))

    def joined(self, vectors: list[Value]) -> Value:
        if len(vectors) == 1:
            return vectors[0]
        low, high = (
            self.joined(vectors[: len(vectors) // 2]),
            self.joined(vectors[len(vectors) // 2 :]),
        )
        count = 2 * low.type.count
        return self.b.shuffle_vector(low, high, ir.VectorType(_I32, count)(list(range(count))))

    def as_levels(self, floats: Value) -> Value:
        b, ints = self.b, ir.VectorType(_I32, floats.type.count)
        whole = b.fptosi(floats, ints)
        for comparison, bound in ((">", ints(0)), ("<", ints(255))):
            whole = b.select(b.icmp_signed(comparison, whole, bound), whole, bound)
        return b.trunc(whole, ir.VectorType(_I8, ints.count))

    def _call(self, name: str, returns: Value, *args: Value) -> Value:
        kind = ir.FunctionType(returns, [arg.type for arg in args])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, name), args)


def _whole(number: Value) -> Value:
    return _I64(number) if isinstance(number, int) else number


def _inlined(emit: Callable[..., None]) -> Callable[..., None]:
    """A kernel calls the result with one tuple: the whole numbers that `emit` takes."""

    def typed(_: Any, numbers: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            emit(_Code(context, builder), *cgutils.unpack_tuple(builder, args[0]))

        return types.void(types.UniTuple(types.intp, len(numbers))), generate

    return intrinsic(typed)


def _finish(
    c: _Code, sums: list[Value], tile: list[Value], mixer: Value, out: Value, out_plane: Value
) -> None:
    for half in range(2):
        scale, bias, slope = (c.load(_FLOATS, mixer, 2 * row + half) for row in range(3))
        for pixel, total in zip(tile, sums[half::2], strict=True):
            result = c.activate(c.multiply_add(total, scale, bias), slope)
            c.store(result, c.at(c.at(out, half, out_plane), pixel, FLOAT_CELL))


@_inlined
def mix_floats(
    c: _Code,
    source: Value,
    step: Value,
    pixels: Value,
    offsets: Value,
    depth: Value,
    mixer: Value,
    out: Value,
    out_plane: Value,
) -> None:
    """A group's weighted sums of the `depth` floats that lie at int64 `offsets` from each pixel."""
    b, weights = c.b, c.at(mixer, 3, _ROW)
    with c.loop(0, pixels, _TILE) as first:
        tile = c.tile(first, pixels)
        starts = [c.at(source, pixel, step) for pixel in tile]
        sums = c.variables([_FLOATS(None)] * len(_SUMS))
        with c.loop(0, depth) as channel:
            offset = c.load(_I64, c.at(offsets, channel, 8))
            row = [c.load(_FLOATS, c.at(weights, channel, _ROW), half) for half in range(2)]
            inputs = [c.spread(_FLOATS, c.at(start, offset, 1)) for start in starts]
            for total, (pixel, half) in zip(sums, _SUMS, strict=True):
                b.store(c.multiply_add(inputs[pixel], row[half], b.load(total)), total)
        _finish(c, [b.load(total) for total in sums], tile, mixer, out, out_plane)


def _mix_levels(
    c: _Code,
    tile: list[Value],
    source: Value,
    plane: Value,
    planes: Value,
    mixer: Value,
    out: Value,
    out_plane: Value,
) -> None:
    """Four channels a step.

    Sums of 16 bits are what makes it fast. They may wrap on the way, and are right as long as a
    run's result fits. So each run starts from an origin that cancels its usual result.
    """
    b = c.b
    starts = [c.at(source, pixel, LANES) for pixel in tile]
    totals = c.variables([_INTS(None)] * 2 * len(tile))
    with c.loop(0, planes, RUN) as run:
        rows = c.at(mixer, b.add(b.udiv(run, _I64(RUN)), _I64(4)), _ROW)  # past this run's origins
        origins = [c.load(_SHORTS, c.at(rows, run, 2 * _ROW), half - 2) for half in range(2)]
        sums = c.variables(origins * len(tile))
        end = c.least(b.add(run, _I64(RUN)), planes)
        with c.loop(b.mul(run, _I64(2)), b.mul(end, _I64(2))) as four:
            cell, upper = b.lshr(four, _I64(1)), b.and_(four, _I64(1))
            offset = b.add(b.mul(cell, plane), b.mul(upper, _I64(4)))
            row = [c.load(_SHORTS, c.at(rows, four, _ROW), half) for half in range(2)]
            for pixel, start in enumerate(starts):
                levels = c.spread(_INTS, c.at(start, offset, 1))
                for total, weight in zip(sums[2 * pixel :], row, strict=False):
                    b.store(b.add(b.load(total), c.pair_products(levels, weight)), total)
        for total, part in zip(totals, sums, strict=True):
            b.store(b.add(b.load(total), c.pair_sums(b.load(part))), total)
    floats = [b.sitofp(b.load(total), _FLOATS) for total in totals]
    _finish(c, floats, tile, mixer, out, out_plane)


@_inlined
def mix_levels(c: _Code, pixels: Value, *rest: Value) -> None:
    """Whole tiles, then the pixels left over one by one."""
    tiled = c.b.sub(pixels, c.b.urem(pixels, _I64(_TILE)))
    with c.loop(0, tiled, _TILE) as first:
        _mix_levels(c, [c.b.add(first, _I64(n)) for n in range(_TILE)], *rest)
    with c.loop(tiled, pixels) as pixel:
        _mix_levels(c, [pixel], *rest)


@_inlined
def filter_row(
    c: _Code,
    above: Value,
    level: Value,
    below: Value,
    zeros: Value,
    stride: Value,
    taps: Value,
    out: Value,
    out_width: Value,
    out_cell: Value,
) -> None:
    """One row of a 3 x 3 filter over float cells, with `zeros` to the left and right.

    `taps` is the nine weights, a bias, a slope, and what to add before cutting down to a level.
    The rows have `stride * out_width` cells, and `out_width` is STRIP or more.
    """
    b = c.b
    last = b.sub(out_width, _I64(STRIP))

    def strip(x: Value, step: int) -> list[Value]:
        totals = [c.load(_FLOATS, taps, 9)] * STRIP
        edges = {-1: _I64(0), STRIP: last} if step == 1 else {-1: _I64(0)}  # by column, its x
        for dy, row in enumerate((above, level, below)):
            cells = []
            for column in range(-1, (STRIP - 1) * step + 2):
                address = c.at(c.at(row, x, step * FLOAT_CELL), column, FLOAT_CELL)
                if column in edges:
                    outside = b.icmp_signed("==", x, edges[column])
                    address = b.select(outside, c.at(zeros, 0, 0), address)
                cells.append(c.load(_FLOATS, address))
            for dx in range(3):
                weight, inputs = c.load(_FLOATS, taps, 3 * dy + dx), cells[dx::step]
                totals = [c.multiply_add(inputs[n], weight, totals[n]) for n in range(STRIP)]
        return [c.activate(total, c.load(_FLOATS, taps, 10)) for total in totals]

    for step, cell in ((1, FLOAT_CELL), (1, LANES), (2, LANES)):
        wanted = b.icmp_signed("==", stride, _I64(step)), b.icmp_signed("==", out_cell, _I64(cell))
        with b.if_then(b.and_(*wanted)), c.loop(0, out_width, STRIP) as start:
            x = c.least(start, last)  # the last strip overlaps the one before
            results = strip(x, step)
            if cell == LANES:
                lifted = c.joined([b.fadd(each, c.load(_FLOATS, taps, 11)) for each in results])
                c.store(c.as_levels(lifted), c.at(out, x, cell))
            else:
                c.store(c.joined(results), c.at(out, x, cell))


@_inlined
def pool_row(c: _Code, upper: Value, lower: Value, out: Value, out_width: Value) -> None:
    b = c.b
    with c.loop(0, out_width) as x:
        most, *others = (
            c.load(_FLOATS, c.at(row, x, 2 * FLOAT_CELL), dx)
            for row, dx in product((upper, lower), range(2))
        )
        for other in others:
            most = b.select(b.fcmp_ordered(">", other, most), other, most)
        c.store(most, c.at(out, x, FLOAT_CELL))


@_inlined
def add_doubled_row(c: _Code, small: Value, large: Value, width: Value) -> None:
    with c.loop(0, width) as x:
        total = c.b.fadd(c.load(_FLOATS, large, x), c.load(_FLOATS, small, c.b.lshr(x, _I64(1))))
        c.store(total, c.at(large, x, FLOAT_CELL))
