"""How kernels are compiled and cached, and the few machine instructions that Numba does not offer."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

BLOCK = 512
"""Rows that a kernel takes at a time, so that its buffers stay in the L1 cache."""

# Kernels allocate nothing, so they can do without reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}

# Numba notices edits to a kernel's own file only, not to the helpers that it calls.
_HERE = Path(__file__).parent
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, [*sorted(_HERE.glob("*.py")), _HERE.parent / "keys.py"])))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, for calls from Python: without the GIL, and cached on disk where possible."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return njit(nogil=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A helper for inner loops."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


@intrinsic(prefer_literal=True)
def stack(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialised array of constant `length` and 8-byte `dtype`, in the caller's frame."""
    kind = types.Array(dtype.instance_type, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, size = context.make_array(kind)(context, builder), cgutils.intp_t
        data = cgutils.alloca_once(builder, ir.IntType(64), size=length.literal_value)
        shape, step = [size(length.literal_value)], size(8)
        context.populate_array(array, data=data, shape=shape, strides=[step], itemsize=step, meminfo=None)
        return array._getvalue()

    return kind(length, dtype), generate


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), generate


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(args[0].type(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.uint64), generate


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.uint64), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(3), int32(1)])
        return context.get_dummy_value()

    return types.void(array, types.uint64), generate
