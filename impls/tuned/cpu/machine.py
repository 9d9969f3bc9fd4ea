"""Pointers, and the few machine instructions that Numba does not offer. Nothing here checks bounds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Pointer: TypeAlias = Any

I32, I64 = ir.IntType(32), ir.IntType(64)
_COMMON_SIZES = (1, 2, 4, 8, 12, 16)


def instruction(signature: Any, build: Callable[..., Any]) -> Any:
    """What an intrinsic returns: `build(builder, *arguments)` emits it, and gets arrays as pointers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        result = build(builder, *arguments)
        return context.get_dummy_value() if result is None else result

    return signature, generate


def load_bytes(builder: Any, data: Any, offset: Any, size: int) -> Any:
    address = builder.bitcast(builder.gep(data, [offset]), ir.IntType(8 * size).as_pointer())
    return builder.load(address, align=1)


def branch_on(builder: Any, value: Any, cases: Any, build: Callable[[int | None], None]) -> None:
    """Emit `build(case)` for each case, and `build(None)` for any other value."""
    other, end = builder.append_basic_block(), builder.append_basic_block()
    switch = builder.switch(value, other)
    for case in (*cases, None):
        block = other if case is None else builder.append_basic_block()
        if case is not None:
            switch.add_case(I64(case), block)
        builder.position_at_end(block)
        build(case)
        builder.branch(end)
    builder.position_at_end(end)


@intrinsic
def at(_: Any, array: Any, index: Any) -> Any:
    """A pointer to `array[index]`."""
    return instruction(types.CPointer(array.dtype)(array, types.int64), lambda b, data, i: b.gep(data, [i]))


@intrinsic(prefer_literal=True)
def stack(_: Any, length: Any, dtype: Any) -> Any:
    """A pointer to a constant `length` of uninitialised integers in the caller's frame."""
    kind = dtype.instance_type
    return instruction(
        types.CPointer(kind)(length, dtype),
        lambda b, *_: cgutils.alloca_once(b, ir.IntType(kind.bitwidth), size=length.literal_value),
    )


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a `jit.callback` with a tuple of pointers and 64-bit integers."""

    def build(b: Any, target: Any, packed: Any) -> None:
        values = cgutils.unpack_tuple(b, packed)
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        b.call(b.inttoptr(target, kind.as_pointer()), values)

    return instruction(types.void(types.uint64, arguments), build)


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return instruction(types.int64(types.uint64), lambda b, x: b.ctpop(x))


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    return instruction(types.int64(types.uint64), lambda b, x: b.sub(I64(64), b.ctlz(x, cgutils.false_bit)))


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    return instruction(types.int64(types.uint64), lambda b, x: b.cttz(x, cgutils.false_bit))


@intrinsic
def mix(_: Any, word: Any) -> Any:
    """A 64-bit hash: the two halves of a 128-bit product, xored."""

    def build(b: Any, x: Any) -> Any:
        wide = ir.IntType(128)
        product = b.mul(b.zext(x, wide), wide(0xD6E8FEB86659FD93))
        return b.xor(b.trunc(product, I64), b.trunc(b.lshr(product, wide(64)), I64))

    return instruction(types.uint64(types.uint64), build)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache."""

    def build(b: Any, data: Any, i: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(b.module, kind, "llvm.prefetch.p0")
        b.call(function, [b.bitcast(b.gep(data, [i]), cgutils.voidptr_t), I32(0), I32(3), I32(1)])

    return instruction(types.void(array, types.int64), build)


@intrinsic
def touch(_: Any, array: Any, index: Any) -> Any:
    """Load `array[index]` and drop it. In a burst this beats `prefetch`, which a busy core may ignore."""

    def build(b: Any, data: Any, i: Any) -> None:
        b.load_atomic(b.bitcast(b.gep(data, [i]), cgutils.voidptr_t), "monotonic", 1)

    return instruction(types.void(array, types.int64), build)


@intrinsic
def eight_bytes(_: Any, data: Any, offset: Any) -> Any:
    return instruction(types.uint64(data, types.int64), lambda b, bytes_, i: load_bytes(b, bytes_, i, 8))


@intrinsic
def same_32_bytes(_: Any, left: Any, right: Any) -> Any:
    def build(b: Any, *places: Any) -> Any:
        return b.icmp_unsigned("==", *(load_bytes(b, place, I64(0), 32) for place in places))

    return instruction(types.boolean(left, right), build)


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    """`memcpy`, without a call for the sizes that most rows have."""

    def build(b: Any, to: Any, origin: Any, n: Any) -> None:
        branch_on(
            b,
            n,
            _COMMON_SIZES,
            lambda known: cgutils.raw_memcpy(b, to, origin, I64(known) if known else n, 1),
        )

    return instruction(types.void(target, source, types.int64), build)
