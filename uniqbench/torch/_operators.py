"""`torch.ops.uniqbench`: `tuned` as custom operators, all defined from the table CUSTOM_OPERATORS.

Exported programs store their names and schemas, so those must not change. They are defined on a `Library`,
whose calls cost less than those of `custom_op`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..impls import tuned
from ..impls.contract import OPERATORS, AnyOptions, Array
from ..impls.torch_private import below_autograd, disable_dynamo
from . import _batching, _shapes
from ._gradients import is_tracked, reduction_in_dispatcher, tracked_frac

_DECLARATIONS = {
    "input": "Tensor input",
    "keys": "Tensor keys",
    "values": "Tensor values",
    "offsets": "Tensor? offsets=None",
    "size": "SymInt size",
    "fill_value": "Scalar fill_value=0",
    "sorted": "bool sorted=True",
    "dim": "int? dim=None",
    "reduce": "str reduce='sum'",
}
"""How a schema declares each argument. Any other is a flag that is false by default."""

# The outputs' length depends on the data, or the kernel may wait for the GPU.
_MAY_WAIT = (torch.Tag.cudagraph_unsafe,)
_DYNAMIC_LENGTH = (torch.Tag.dynamic_output_shape, *_MAY_WAIT)


@dataclass(frozen=True)
class CustomOperator:
    op: str
    """The operator of the contract that it computes."""
    options: tuple[str, ...]
    """The options that follow the inputs in its schema."""
    fake: Callable[..., Any]
    """Makes the outputs for tensors that hold no data: see `_shapes`."""
    batched: Callable[..., Any] = _batching.refuse
    """Its rule for `vmap`: see `_batching`."""
    tags: tuple[Any, ...] = _DYNAMIC_LENGTH
    returns_list: bool = True
    return_order: bool = False
    """True for the operators that always set this option, which the first schemas did not have."""
    kernel: Callable[..., Any] | None = None
    """Makes the outputs from real tensors, if one call of `tuned` does not."""
    differentiable: Callable[..., Any] | None = None
    """The kernel for when autograd tracks the last input. Without it, no gradient flows."""


_GROUPS = ("return_inverse", "return_counts")
_SEGMENTS = (*_GROUPS, "return_index", "equal_nan")
_UNIQUE = ("sorted", *_GROUPS, "dim", "return_index", "equal_nan", "maintain_order")
_PADDED = ("size", "fill_value", *_UNIQUE)

CUSTOM_OPERATORS = {
    "unique": CustomOperator("unique", _UNIQUE, _shapes.group),
    "unique_with_order": CustomOperator("unique", _UNIQUE, _shapes.group, return_order=True),
    "unique_padded": CustomOperator("unique", _PADDED, _shapes.group, _batching.padded, tags=()),
    "unique_padded_with_order": CustomOperator(
        "unique", _PADDED, _shapes.group, _batching.padded, tags=(), return_order=True
    ),
    "unique_rows_padded": CustomOperator(
        "unique",
        ("size", "fill_value", *_SEGMENTS),
        _shapes.padded_rows,
        _batching.with_leading_batch,
        _MAY_WAIT,
        kernel=_batching.pad_rows,
    ),
    "unique_consecutive": CustomOperator("unique_consecutive", (*_GROUPS, "dim"), _shapes.group),
    "unique_segments": CustomOperator("unique_segments", _SEGMENTS, _shapes.segments),
    "reduce_by_key": CustomOperator(
        "reduce_by_key",
        ("reduce", "dim", *_GROUPS),
        _shapes.reduce,
        _batching.reduce,
        differentiable=reduction_in_dispatcher,
    ),
    "count_unique": CustomOperator(
        "count_unique", ("dim", "equal_nan"), _shapes.count, _batching.count, _MAY_WAIT, returns_list=False
    ),
    "frac": CustomOperator(
        "frac",
        (),
        _shapes.frac,
        _batching.with_leading_batch,
        tags=(),
        returns_list=False,
        differentiable=lambda x, options: tracked_frac(x),
    ),
}

_LIBRARY = torch.library.Library("uniqbench", "DEF")


def _define(name: str, custom: CustomOperator) -> None:
    inputs, options_type = OPERATORS[custom.op].inputs, OPERATORS[custom.op].options_type
    fixed = {"return_order": True} if custom.return_order else {}

    def parse(arguments: Sequence[Any]) -> tuple[Any, ...]:
        """The first input, the options, and any second input. Torch omits trailing defaults."""
        given = dict(zip(custom.options, arguments[len(inputs) :], strict=False))
        return arguments[0], options_type(**given, **fixed), *arguments[1 : len(inputs)]

    def real(*arguments: Any) -> Any:
        if custom.kernel:
            return custom.kernel(*parse(arguments))
        outputs = _run(custom.op, *parse(arguments))
        return outputs if custom.returns_list else outputs[0]

    def fake(*arguments: Any) -> Any:
        return custom.fake(custom.op, *parse(arguments))

    def batched(info: Any, dims: Sequence[int | None], *arguments: Any) -> Any:
        def call(*tensors: Array) -> Any:
            return overload(*tensors, *arguments[len(tensors) :])

        return custom.batched(custom.op, call, dims, *parse(arguments))

    def autograd(*arguments: Any) -> Any:
        if custom.differentiable and is_tracked(arguments[len(inputs) - 1]):
            outputs = custom.differentiable(*parse(arguments))
            return list(outputs) if custom.returns_list else outputs
        return below_autograd(overload, *arguments)

    declared = ", ".join(_DECLARATIONS.get(each, f"bool {each}=False") for each in (*inputs, *custom.options))
    schema = f"{name}({declared}) -> {'Tensor[]' if custom.returns_list else 'Tensor'}"
    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout, *custom.tags))
    overload = getattr(torch.ops.uniqbench, name).default
    # After a graph break the kernel runs where Dynamo is still active, and would trace into it.
    _LIBRARY.impl(name, disable_dynamo(real), "CompositeExplicitAutograd")
    no_gradient = torch.library.fallthrough_kernel
    _LIBRARY.impl(name, disable_dynamo(autograd) if custom.differentiable else no_gradient, "Autograd")
    torch.library.register_fake(f"uniqbench::{name}", fake, lib=_LIBRARY)
    torch.library.register_vmap(f"uniqbench::{name}", batched, lib=_LIBRARY)


def _run(op: str, x: Array, options: AnyOptions, other: Array | None = None) -> list[Array]:
    """`tuned`'s outputs with the strides that `_shapes` promises. Inductor checks them even if empty."""
    if op == "frac" and not x.numel():
        return [_shapes.frac(op, x, options)]
    answer = tuned.run(op, x, options, None if other is None else other.detach()).public()
    first, *rest = answer if isinstance(answer, tuple) else (answer,)
    if not first.numel():
        first = _shapes.new_values(first, options.dim, first.shape[options.dim or 0])
    rest = [output.contiguous() if output.numel() else output.new_empty(output.shape) for output in rest]
    return [first, *rest]


for _name, _custom in CUSTOM_OPERATORS.items():
    _define(_name, _custom)
