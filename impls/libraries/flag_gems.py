"""Stock FlagGems: the Triton kernels that it puts in place of ATen's. They are flat only."""

from __future__ import annotations

from typing import Any

from ..capabilities import Backend, Implementation
from ..contract import FLOATS, SIGNED
from .recipes import support


def unique(input: Any, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False) -> Any:
    from flag_gems.ops.unique import _unique2

    values, inverse, counts = _unique2(input, sorted, return_inverse, return_counts)
    if return_inverse:
        return (values, inverse, counts) if return_counts else (values, inverse)
    return (values, counts) if return_counts else values


def unique_consecutive(input: Any, return_inverse: bool = False, return_counts: bool = False) -> Any:
    from flag_gems.ops.unique_consecutive import unique_consecutive

    values, inverse, counts = unique_consecutive(input, return_inverse, return_counts)
    if return_inverse:
        return (values, inverse, counts) if return_counts else (values, inverse)
    return (values, counts) if return_counts else values


_DTYPES = ("bool", *SIGNED, "uint8", *FLOATS)
_OPERATORS = {f.__name__: support(f, "torch", _DTYPES) for f in (unique, unique_consecutive)}
IMPLEMENTATION = Implementation(
    "flag_gems",
    "FlagGems' Triton kernels for unique and unique_consecutive",
    "library",
    {"cuda": Backend("torch", _OPERATORS, requires=("flag_gems",), compiles=True)},
)
