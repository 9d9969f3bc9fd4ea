"""`torch.ops.uniqbench`: `tuned` as custom operators. Exported programs store these names and schemas.

They are defined on a `Library`, whose calls cost less than those of `custom_op`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..impls import tuned
from ..impls.contract import AnyOptions, Array, Options, ReduceOptions
from . import _batching, _shapes
from ._gradients import is_tracked, reduction_in_dispatcher, tracked_frac
from ._private import below_autograd, disable_dynamo

_LIBRARY = torch.library.Library("uniqbench", "DEF")
_GROUPS = "bool return_inverse=False, bool return_counts=False"
_FIRST_AND_NAN = "bool return_index=False, bool equal_nan=False"
_UNIQUE = f"bool sorted=True, {_GROUPS}, int? dim=None, {_FIRST_AND_NAN}, bool maintain_order=False"
_PADDING = "SymInt size, Scalar fill_value=0"
_MAY_WAIT = (torch.Tag.cudagraph_unsafe,)
_WAITS_FOR_LENGTH = (torch.Tag.dynamic_output_shape, *_MAY_WAIT)

Kernel = Callable[..., Any]


def _define(
    schema: str,
    real: Kernel,
    fake: Kernel,
    batched: Kernel,
    tags: Sequence[Any] = (),
    autograd: Kernel | None = None,
) -> None:
    """Without `autograd`, no gradient flows. The dispatcher omits trailing arguments at their defaults."""
    name = schema.partition("(")[0]
    _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout, *tags))
    # After a graph break the kernel runs where Dynamo still watches, and would trace into it.
    _LIBRARY.impl(name, disable_dynamo(real), "CompositeExplicitAutograd")
    _LIBRARY.impl(
        name, disable_dynamo(autograd) if autograd else torch.library.fallthrough_kernel, "Autograd"
    )
    torch.library.register_fake(f"uniqbench::{name}", fake, lib=_LIBRARY)
    torch.library.register_vmap(f"uniqbench::{name}", batched, lib=_LIBRARY)


def _listed(result: Any, dim: int | None = None) -> list[Array]:
    """The outputs with the strides that `_shapes` promises, since Inductor checks even empty ones."""
    first, *rest = outputs if isinstance(outputs := result.public(), tuple) else (outputs,)
    rest = [output.contiguous() if output.numel() else output.new_empty(output.shape) for output in rest]
    return [first if first.numel() else _shapes.new_values(first, dim, first.shape[dim or 0]), *rest]


def _define_set(name: str, op: str, arguments: str, parse: Callable[..., Options]) -> None:
    def real(x: Array, *given: Any) -> list[Array]:
        options = parse(*given)
        return _listed(getattr(tuned, op)(x, options), options.dim)

    padded = arguments.startswith(_PADDING)
    _define(
        f"{name}(Tensor input, {arguments}) -> Tensor[]",
        real,
        lambda x, *given: _shapes.group(op, x, parse(*given)),
        functools.partial(_batching.padded, name, parse) if padded else _batching.refusal(op),
        () if padded else _WAITS_FOR_LENGTH,
    )


def _padded(size: int, fill_value: Any = 0, *rest: Any) -> Options:
    return Options(*rest)._replace(size=size, fill_value=fill_value)


def _with_order(parse: Callable[..., Options]) -> Callable[..., AnyOptions]:
    return lambda *given: parse(*given)._replace(return_order=True)


def _per_segment(inverse: bool = False, counts: bool = False, *rest: Any) -> Options:
    return Options(True, inverse, counts, None, *rest)


def _per_row(size: int, fill_value: Any = 0, *rest: Any) -> Options:
    return _per_segment(*rest)._replace(size=size, fill_value=fill_value)


def _real_reduce(keys: Array, values: Array, *given: Any) -> list[Array]:
    options = ReduceOptions(*given)
    return _listed(tuned.reduce_by_key(keys, options, values.detach()), options.dim)


def _differentiable_reduce(keys: Array, values: Array, *given: Any) -> Any:
    if is_tracked(values):
        return list(reduction_in_dispatcher(keys, ReduceOptions(*given), values))
    return below_autograd(torch.ops.uniqbench.reduce_by_key.default, keys, values, *given)


def _differentiable_frac(x: Array) -> Array:
    return tracked_frac(x) if is_tracked(x) else below_autograd(torch.ops.uniqbench.frac.default, x)


_define_set("unique", "unique", _UNIQUE, Options)
_define_set("unique_padded", "unique", f"{_PADDING}, {_UNIQUE}", _padded)
_define_set("unique_with_order", "unique", _UNIQUE, _with_order(Options))
_define_set("unique_padded_with_order", "unique", f"{_PADDING}, {_UNIQUE}", _with_order(_padded))
_define_set(
    "unique_consecutive", "unique_consecutive", f"{_GROUPS}, int? dim=None", functools.partial(Options, True)
)
_define(
    f"unique_segments(Tensor input, Tensor? offsets=None, {_GROUPS}, {_FIRST_AND_NAN}) -> Tensor[]",
    lambda x, offsets=None, *given: _listed(tuned.unique_segments(x, _per_segment(*given), offsets)),
    lambda x, offsets=None, *given: _shapes.segments(x, _per_segment(*given), offsets),
    _batching.refusal("unique_segments"),
    _WAITS_FOR_LENGTH,
)
_define(
    f"unique_rows_padded(Tensor input, {_PADDING}, {_GROUPS}, {_FIRST_AND_NAN}) -> Tensor[]",
    lambda x, *given: _batching.pad_rows(x, _per_row(*given)),
    lambda x, *given: _shapes.padded_rows(x, _per_row(*given)),
    _batching.padded_rows,
    _MAY_WAIT,
)
_define(
    f"reduce_by_key(Tensor keys, Tensor values, str reduce='sum', int? dim=None, {_GROUPS}) -> Tensor[]",
    _real_reduce,
    lambda keys, values, *given: _shapes.reduce(keys, ReduceOptions(*given), values),
    _batching.reduce,
    _WAITS_FOR_LENGTH,
    _differentiable_reduce,
)
_define(
    "count_unique(Tensor input, int? dim=None, bool equal_nan=False) -> Tensor",
    lambda x, dim=None, equal_nan=False: tuned.count_unique(x, Options(dim=dim, equal_nan=equal_nan)).total,
    _shapes.count,
    _batching.count,
    _MAY_WAIT,
)
_define(
    "frac(Tensor input) -> Tensor",
    lambda x: tuned.frac(x).values if x.numel() else _shapes.frac(x),
    _shapes.frac,
    _batching.frac,
    autograd=_differentiable_frac,
)
