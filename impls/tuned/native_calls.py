"""The calling convention that the CPU's and the GPU's extension modules share."""

from __future__ import annotations

import contextvars
from typing import Any, NoReturn

from ..arguments import check_offsets
from ..arrays import to_numpy
from ..contract import OPERATORS, AnyOptions, AnyResult, Array

FORCED = {None: 0, "runs": 1, "dense": 2, "bitmap": 3, "hash": 4, "sort": 5}
"""The `force` argument for each strategy: `Strategy` in cpu/core/plan.hpp and in cuda/kernels/params.h."""

_OUTPUTS = {
    op: [
        (field, operator.optional_outputs.get(field))
        for field in operator.signature("torch").order or operator.result_type._fields
        if field in operator.optional_outputs or field not in operator.result_type._field_defaults
    ]
    for op, operator in OPERATORS.items()
}
"""Each operator's outputs in the order that they are returned, with the option that asks for each."""

may_wait = contextvars.ContextVar("may_wait", default=True)
"""Whether a call on a GPU waits for its kernels to compile. If not, it raises StillCompilingError."""


class StillCompilingError(RuntimeError):
    """A kernel that the call needs is being compiled in the background."""


def result_of(op: str, answer: Any, options: AnyOptions) -> AnyResult:
    """Names the outputs in `answer`, which is one array or a tuple of those that `options` ask for."""
    result_type = OPERATORS[op].result_type
    if type(answer) is not tuple:
        return result_type(answer)
    fields = [
        field
        for field, option in _OUTPUTS[op]
        if option is None or (options.size is not None if option == "size" else getattr(options, option))
    ]
    return result_type(**dict(zip(fields, answer, strict=True)))


def raise_bad_offsets(offsets: Array, length: int) -> NoReturn:
    """For a checked and converted call that an extension declines, which only bad offsets can cause."""
    check_offsets(to_numpy(offsets), length)
    raise RuntimeError("the offsets changed during the call")
