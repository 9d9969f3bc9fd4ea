"""How kernels see a matrix, and the rules of `keys` as machine code.

The key functions keep to their word's own width, so that more of them fit a vector.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .machine import I64, Pointer, branch_on, instruction, load_bytes


class View(NamedTuple):
    """A matrix inside a kernel. A `form` is an int64 array of the fields from `rows` on."""

    data: Pointer
    """To words, or to bytes in a kernel that serves every width."""
    form: Pointer
    rows: int
    columns: int
    row_step: int
    column_step: int
    width: int
    floating: int
    sign: int
    limit: int
    odd_nan: int
    split_nan: int
    seed: int


_FORM_LENGTH = len(View._fields) - 2


def _field(builder: Any, view: Any, name: str, kind: Any = I64) -> Any:
    value = builder.extract_value(view, View._fields.index(name))
    return builder.trunc(value, kind) if name not in ("data", "form") else value


@intrinsic
def view_of(_: Any, words: Any, form: Any) -> Any:
    def build(b: Any, data: Any, entries: Any) -> Any:
        numbers = [b.load(b.gep(entries, [I64(i)])) for i in range(_FORM_LENGTH)]
        return cgutils.make_anonymous_struct(b, [data, entries, *numbers])

    fields = [types.CPointer(words.dtype), types.CPointer(types.int64), *[types.int64] * _FORM_LENGTH]
    return instruction(types.NamedTuple(fields, View)(words, form), build)


@intrinsic
def word_at(_: Any, view: Any, index: Any) -> Any:
    """Word `index` of a view of bytes, widened."""

    def build(b: Any, m: Any, i: Any) -> Any:
        word = cgutils.alloca_once(b, I64)

        def load(known: int | None) -> None:
            width = known or 8
            b.store(b.zext(load_bytes(b, _field(b, m, "data"), b.mul(i, I64(width)), width), I64), word)

        branch_on(b, _field(b, m, "width"), (4, 2, 1), load)
        return b.load(word)

    return instruction(types.uint64(view, types.int64), build)


def _floating(b: Any, m: Any) -> Any:
    return _field(b, m, "floating", ir.IntType(1))


def _nan(b: Any, word: Any, m: Any) -> Any:
    sign, limit, odd_nan = (_field(b, m, name, word.type) for name in ("sign", "limit", "odd_nan"))
    magnitude = b.and_(word, b.sub(sign, word.type(1)))
    return b.or_(b.icmp_signed(">", magnitude, limit), b.icmp_unsigned("==", word, odd_nan))


def _by_kind(b: Any, word: Any, m: Any, if_floating: Any) -> Any:
    """Flip an integer's sign bit, or else `if_floating(sign, key of zero)`. LLVM hoists the branch."""
    sign, result = _field(b, m, "sign", word.type), cgutils.alloca_once(b, word.type)
    with b.if_else(_floating(b, m)) as (floating, integer):
        with floating:
            b.store(if_floating(sign, b.sub(sign, word.type(1))), result)
        with integer:
            b.store(b.xor(word, sign), result)
    return b.load(result)


@intrinsic
def is_nan(_: Any, word: Any, view: Any) -> Any:
    return instruction(types.boolean(word, view), lambda b, x, m: b.and_(_floating(b, m), _nan(b, x, m)))


@intrinsic
def key_of(_: Any, word: Any, view: Any) -> Any:
    def build(b: Any, x: Any, m: Any) -> Any:
        def from_float(sign: Any, zero: Any) -> Any:
            magnitude = b.and_(x, zero)
            key = b.select(b.icmp_unsigned("==", x, magnitude), b.add(zero, x), b.sub(zero, magnitude))
            return b.select(_nan(b, x, m), b.or_(sign, zero), key)

        return _by_kind(b, x, m, from_float)

    return instruction(word(word, view), build)


@intrinsic
def word_of(_: Any, key: Any, view: Any) -> Any:
    """The reverse of `key_of`, but for the sign of zero and the payload of NaN."""

    def build(b: Any, x: Any, m: Any) -> Any:
        def to_float(sign: Any, zero: Any) -> Any:
            return b.select(b.icmp_unsigned(">=", x, zero), b.sub(x, zero), b.or_(b.sub(zero, x), sign))

        return _by_kind(b, x, m, to_float)

    return instruction(key(key, view), build)
