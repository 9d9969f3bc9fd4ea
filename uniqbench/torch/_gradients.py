"""What autograd sees of the public functions: only `frac` and `reduce_by_key` have derivatives."""

from __future__ import annotations

import itertools
import warnings
from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _api
from ..impls.arrays import dtype_of
from ..impls.contract import Array, ReduceOptions, check_dtype
from ..impls.torch_private import functorch_is_active, in_dual_level


def is_tracked(x: Array) -> bool:
    """Whether autograd follows `x`, backwards or forwards."""
    if not isinstance(x, torch.Tensor):
        return False
    if x.requires_grad and torch.is_grad_enabled():
        return True
    return in_dual_level() and forward_ad.unpack_dual(x).tangent is not None


def tracked_frac(x: Array) -> Array:
    """torch's own has the same bits, and brings the derivative for every mode of autograd."""
    check_dtype("frac", dtype_of(x))
    return x.frac().contiguous()


def tracked_reduction(keys: Array, options: ReduceOptions, impl: str | None, values: Array) -> Any:
    return _asked(_Reduction.apply(keys.detach(), values, options.reduce, options.dim, impl), options)


def reduction_in_dispatcher(keys: Array, options: ReduceOptions, values: Array) -> Any:
    """For the operator's own kernel, where `torch.func` cannot enter an `autograd.Function`.

    There the derivative rides on zeros that are added to the answer, so only finite values get one.
    """
    if not functorch_is_active():
        return tracked_reduction(keys, options, None, values)
    found = _Reduction.forward(keys.detach(), values, options.reduce, options.dim, None)
    unique_keys, reduced, inverse, counts = found
    zeros = (values - values.detach()).where(values.isfinite(), 0)
    change = _push_forward(zeros, options.reduce, inverse, counts, values.detach(), reduced)
    return _asked((unique_keys, reduced + change, inverse, counts), options)


def _asked(outputs: tuple[Array, ...], options: ReduceOptions) -> tuple[Array, ...]:
    return tuple(itertools.compress(outputs, (True, True, options.return_inverse, options.return_counts)))


class _Reduction(torch.autograd.Function):
    """Each result is a weighted sum of its group's rows. Ties for min or max share evenly, as in `amax`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(keys: Array, values: Array, reduce: str, dim: int | None, impl: str | None) -> Any:
        flags: Any = {"return_inverse": True, "return_counts": True, "impl": impl}
        return _api.reduce_by_key(keys, values.detach(), reduce, dim, **flags)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Array, ...]) -> None:
        (_, values, ctx.reduce, _, _), (unique_keys, reduced, inverse, counts) = inputs, output
        saved = (inverse, counts, *((values, reduced) if ctx.reduce in ("min", "max") else ()))
        ctx.mark_non_differentiable(unique_keys, inverse, counts)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, _: Any, grad: Array, *__: Any) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        divisor, chosen = _weights(grad.ndim, ctx.reduce, *saved)
        shares = grad if divisor is None else (_widened(grad) / divisor).to(grad.dtype)
        rows = shares.index_select(0, saved[0])
        return None, rows if chosen is None else rows.where(chosen, 0), None, None, None

    @staticmethod
    def jvp(ctx: Any, _: Any, tangent: Array, *__: Any) -> tuple[Any, ...]:
        return None, _push_forward(tangent, ctx.reduce, *ctx.saved_tensors), None, None


def _push_forward(tangent: Array, reduce: str, inverse: Array, counts: Array, *extremes: Array) -> Array:
    divisor, chosen = _weights(tangent.ndim, reduce, inverse, counts, *extremes)
    rows = (tangent if chosen is None else tangent.where(chosen, 0)).double()
    sums = _sum_rows(rows, inverse, counts.shape[0])
    return (sums if divisor is None else sums / divisor).to(tangent.dtype)


def _weights(
    ndim: int, reduce: str, inverse: Array, counts: Array, values: Array = None, reduced: Array = None
) -> tuple[Array | None, Array | None]:
    """How many values share each result, and which values those are. None means 1, or all."""
    if reduce in ("sum", "mean"):
        return counts[(..., *[None] * (ndim - 1))] if reduce == "mean" else None, None
    chosen = (values == reduced.index_select(0, inverse)) | values.isnan()
    return _sum_rows(chosen.long(), inverse, counts.shape[0]), chosen


def _sum_rows(rows: Array, inverse: Array, length: int) -> Array:
    return rows.new_zeros((length, *rows.shape[1:])).index_add(0, inverse, rows)


def _widened(x: Array) -> Array:
    return x.float() if x.itemsize == 2 else x


def warn_if_tracked(op: str, x: Array, stacklevel: int) -> None:
    """Otherwise a term would leave the loss in silence. `stacklevel` counts from the caller."""
    if is_tracked(x):
        name, outputs = ("keys", "unique keys") if op == "reduce_by_key" else ("input", "outputs")
        warnings.warn(
            f"autograd tracks the {name} of uniqbench.{op}, but the {outputs} are detached: no gradient "
            f"flows through them. Pass {name}.detach() if that is what you mean",
            stacklevel=stacklevel + 1,
        )
