"""A block: 128 floats that a kernel handles as one value, in vector registers.

Blocks add, subtract and multiply with each other and with floats. Every operation is plain IEEE
arithmetic in a fixed order, so the results are the same on every processor.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from facebits_embedder.schedule import BLOCK

Value: TypeAlias = Any  # of llvmlite or Numba, which have no type annotations

_FLOATS = ir.VectorType(ir.FloatType(), BLOCK)
_LANES = ir.VectorType(ir.IntType(32), BLOCK)
_BITS = ir.IntType(BLOCK)
_STRIDES = [1 << power for power in range(BLOCK.bit_length() - 1)]


class _BlockType(types.Type):  # type: ignore[misc]
    pass


_block = _BlockType("block")
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _emits(returns: Value) -> Callable[[Callable[..., Value]], Value]:
    """Make an intrinsic of `emit(builder, *arguments)`. It gets an array as its data's address."""

    def decorate(emit: Callable[..., Value]) -> Value:
        def generate(context: Value, builder: Value, signature: Value, packed: Value) -> Value:
            arguments = []
            for position, kind in enumerate(signature.args[0]):
                value = builder.extract_value(packed[0], position)
                if isinstance(kind, types.Array):
                    value = context.make_array(kind)(context, builder, value).data
                elif isinstance(kind, types.Float):
                    value = _splat(builder, context.cast(builder, value, kind, types.float32))
                arguments.append(value)
            return emit(builder, *arguments)

        return intrinsic(lambda _, *kinds: (returns(types.StarArgTuple(kinds)), generate))

    return decorate


@_emits(_block)
def filled(builder: Value, value: Value) -> Value:
    return value


@_emits(_block)
def load(builder: Value, floats: Value, index: Value) -> Value:
    """`index` counts whole blocks in a C-ordered array of any shape, here and below."""
    return builder.load(_address(builder, floats, _FLOATS, index), align=4)


@_emits(types.void)
def store(builder: Value, block: Value, floats: Value, index: Value) -> None:
    builder.store(block, _address(builder, floats, _FLOATS, index), align=4)


@_emits(types.void)
def unpack_signs(builder: Value, octet: Value, floats: Value, index: Value) -> None:
    """1 for each set bit and -1 for the others, the lowest first. `index` counts eight floats."""
    eight = ir.VectorType(ir.FloatType(), 8)
    flags = builder.bitcast(octet, ir.VectorType(ir.IntType(1), 8))
    signs = builder.select(flags, eight(1.0), eight(-1.0))
    builder.store(signs, _address(builder, floats, eight, index), align=4)


@_emits(types.void)
def store_signs(builder: Value, block: Value, octets: Value, index: Value) -> None:
    bits = builder.bitcast(builder.fcmp_ordered(">", block, _FLOATS(0.0)), _BITS)
    builder.store(bits, _address(builder, octets, _BITS, index), align=1)


@_emits(_block)
def clipped(builder: Value, block: Value, limit: Value) -> Value:
    floor = builder.fneg(limit)
    block = builder.select(builder.fcmp_ordered("<", block, limit), block, limit)
    return builder.select(builder.fcmp_ordered(">", block, floor), block, floor)


@_emits(types.float32)
def total(builder: Value, block: Value) -> Value:
    for stride in reversed(_STRIDES):
        block = builder.fadd(block, _partners(builder, block, stride))
    return builder.extract_element(block, _LANES.element(0))


@_emits(_block)
def hadamard(builder: Value, block: Value) -> Value:
    """Sylvester's matrix of 1 and -1, which is its own inverse but for a factor of 128."""
    for stride in _STRIDES:
        partners = _partners(builder, block, stride)
        if stride < 8:  # partners share a register, where a product is cheaper than a blend
            signs = _FLOATS([-1.0 if lane & stride else 1.0 for lane in range(BLOCK)])
            block = builder.fadd(partners, builder.fmul(block, signs))
        else:
            picks = _LANES([lane + BLOCK if lane & stride else lane for lane in range(BLOCK)])
            sums, differences = builder.fadd(block, partners), builder.fsub(partners, block)
            block = builder.shuffle_vector(sums, differences, picks)
    return block


def _partners(builder: Value, block: Value, stride: int) -> Value:
    return builder.shuffle_vector(block, block, _LANES([lane ^ stride for lane in range(BLOCK)]))


def _splat(builder: Value, number: Value) -> Value:
    first = builder.insert_element(_FLOATS(None), number, _LANES.element(0))
    return builder.shuffle_vector(first, first, _LANES(None))


def _address(builder: Value, data: Value, kind: Value, index: Value) -> Value:
    return builder.gep(builder.bitcast(data, kind.as_pointer()), [index])


def _define(operation: Value, instruction: str) -> None:
    apply = _emits(_block)(lambda builder, left, right: getattr(builder, instruction)(left, right))

    def implement(left: Value, right: Value) -> Value:
        return (lambda left, right: apply(left, right)) if _block in (left, right) else None

    overload(operation, strict=False)(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
