"""Emits LLVM vector instructions on planes, for the intrinsics in `circuits`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils

WORDS = 8  # of a plane: one bit of 512 lanes, and one cache line

Value: TypeAlias = Any  # of llvmlite, which has no type annotations
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Vectors:
    """Works on whole planes with AVX-512, and on half planes elsewhere to stay in registers."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self._context, self._types, self._args = context, signature.args, args
        self.b = builder
        self.ternary = has_avx512(context)  # any gate of three inputs is then one step
        self.width = WORDS if self.ternary else WORDS // 2
        self.type = ir.VectorType(I64, self.width)
        self.zero = self.type([0] * self.width)

    def pointer(self, argument: int) -> Value:
        """The address of `array[at]`, given the number of the intrinsic's argument `array`."""
        array = self._context.make_array(self._types[argument])
        data = array(self._context, self.b, self._args[argument]).data
        return self.b.gep(data, [self._args[argument + 1]])

    @contextmanager
    def parts(self, *planes: Value) -> Iterator[list[Value]]:
        """Loop over the vectors that make up a plane, moving the given pointers along."""
        with self.loop(WORDS // self.width) as part:
            yield [self.b.gep(plane, [self.b.mul(part, I64(self.width))]) for plane in planes]

    @contextmanager
    def loop(self, stop: Value, start: int = 0) -> Iterator[Value]:
        with cgutils.for_range(self.b, _whole(stop), start=I64(start)) as loop:
            yield loop.index

    def load(self, planes: Value, index: Value = 0) -> Value:
        return self.b.load(self._address(planes, index), align=8)

    def store(self, value: Value, planes: Value, index: Value = 0) -> None:
        self.b.store(value, self._address(planes, index), align=8)

    def prefetch(self, address: Value) -> None:
        self._call("llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(3), I32(1))

    def variable(self, value: Value) -> Value:
        return cgutils.alloca_once_value(self.b, value)

    def splat(self, word: Value) -> Value:
        first = self.b.insert_element(self.zero, _whole(word), I32(0))
        return self.b.shuffle_vector(first, first, ir.VectorType(I32, self.width)([0] * self.width))

    def any(self, value: Value) -> Value:
        merged = self._call(f"llvm.vector.reduce.or.v{self.width}i64", I64, value)
        return self.b.icmp_unsigned("!=", merged, I64(0))

    def full_add(self, x: Value, y: Value, z: Value) -> tuple[Value, Value]:
        """The sum bit and the carry."""
        if self.ternary:
            return self._gate(0x96, x, y, z), self._gate(0xE8, x, y, z)
        b = self.b
        differ = b.xor(x, y)
        return b.xor(differ, z), b.or_(b.and_(x, y), b.and_(differ, z))

    def _gate(self, truth_table: int, x: Value, y: Value, z: Value) -> Value:
        return self._call("llvm.x86.avx512.pternlog.q.512", self.type, x, y, z, I32(truth_table))

    def _address(self, planes: Value, index: Value) -> Value:
        first = self.b.bitcast(planes, I64.as_pointer())
        word = self.b.gep(first, [self.b.mul(_whole(index), I64(WORDS))])
        return self.b.bitcast(word, self.type.as_pointer())

    def _call(self, name: str, returns: Value, *args: Value) -> Value:
        kind = ir.FunctionType(returns, [arg.type for arg in args])
        return self.b.call(cgutils.get_or_insert_function(self.b.module, kind, name), args)


def has_avx512(context: Any) -> bool:
    _, _, features = context.codegen().magic_tuple()
    return "+avx512f" in features.split(",")


def _whole(number: Value) -> Value:
    return I64(number) if isinstance(number, int) else number
