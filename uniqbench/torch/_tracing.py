"""The public functions while torch traces or transforms them. Dynamo traces this: keep to plain Python."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_compiling, is_dynamo_compiling
from torch.func import debug_unwrap
from torch.fx import Proxy

from .. import _api
from ..impls import tuned
from ..impls.contract import OPERATORS, TORCH_OPTIONS, AnyOptions, Array, changed
from ..impls.torch_private import (
    disable_dynamo,
    dispatch_modes,
    functorch_is_active,
    graph_break,
    is_zero_tensor,
    jit_is_tracing,
)
from ._gradients import is_tracked, tracked_frac, tracked_reduction, warn_if_tracked
from ._operators import CUSTOM_OPERATORS
from ._shapes import traced_dim, traced_size

_SCALARS = (int, float, complex, torch.SymInt, torch.SymFloat)


@disable_dynamo
def untraced(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """A call that Dynamo neither traces nor follows into."""
    return function(*args, **kwargs)


def applies(x: Array) -> bool:
    """Whether a call on `x` must go through `call`."""
    return is_traced(x) or is_tracked(x)


def is_traced(x: Array) -> bool:
    """Whether `x` has no data to read, or torch must see the call."""
    if is_dynamo_compiling():
        return True
    if type(x) is not Tensor:
        if not isinstance(x, Tensor):
            return isinstance(x, Proxy)
        if _is_wrapper(x):
            return True
    return x.is_meta or dispatch_modes() > 0 or jit_is_tracing() or functorch_is_active() or is_zero_tensor(x)


def _is_wrapper(x: Array) -> bool:
    """Whether its class intercepts operators, as that of a fake tensor does."""
    return type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__


def call(op: str, x: Array, options: AnyOptions, impl: str | None, other: Any = None) -> Any:
    """A public function's answer, where torch traces or autograd tracks an input."""
    inputs = (x,) if other is None and op != "reduce_by_key" else (x, other)
    is_tuned = impl in (None, "tuned")
    if not is_dynamo_compiling():
        if proxies := [given for given in inputs if isinstance(given, Proxy)]:
            keywords = _keywords(op, options, impl)
            return proxies[0].tracer.create_proxy("call_function", getattr(_api, op), inputs, keywords)
        if "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export():
            return _for_onnx(op, x, options)
        differentiable = hasattr(torch, op) if impl == "torch" else op == "frac" and is_tuned
        if not differentiable and op != "count_unique" and not is_compiling():
            warn_if_tracked(op, x, stacklevel=4)
        if op == "reduce_by_key" and is_tracked(other):
            if not isinstance(x, Tensor):
                raise TypeError("autograd tracks the values, so the keys must be a tensor too")
            if not is_compiling():  # a graph gets the operator, which has the same derivative
                return tracked_reduction(x, options, impl, other)
        # If only autograd is involved, avoid the custom operator, whose first call imports Dynamo.
        if not any(map(is_traced, inputs)):
            if op == "frac" and differentiable:
                return tracked_frac(x)
            if is_tuned:
                return tuned.run(op, x.detach(), options, other).public()
            return _api.compute(op, x if differentiable else x.detach(), options, impl, other)
    if op == "unique_segments" and isinstance(other, (list, tuple, range)) and isinstance(x, Tensor):
        inputs = (x, torch.tensor(list(other), dtype=None if other else torch.int64, device=x.device))
    if not all([isinstance(given, Tensor) for given in inputs]) or not is_tuned:  # noqa: C419
        return _outside_the_graph(op, options, impl, *inputs)
    outputs = _call_custom_operator(op, options, *inputs)
    return outputs if isinstance(outputs, Tensor) else outputs[0] if len(outputs) == 1 else tuple(outputs)


def _call_custom_operator(op: str, options: AnyOptions, x: Array, other: Array | None = None) -> Any:
    name = op
    if op == "unique" and options.size is not None:
        name += "_padded"
    if op == "unique" and options.return_order:
        name += "_with_order"
    inputs = (x, other)[: len(OPERATORS[op].inputs)]
    arguments = [_argument(option, getattr(options, option), x) for option in CUSTOM_OPERATORS[name].options]
    return getattr(torch.ops.uniqbench, name).default(*inputs, *arguments)


def _argument(option: str, value: Any, x: Array) -> Any:
    """An option's value in the type that the schemas declare, or the error that an eager call would raise."""
    if option == "dim":
        return None if value is None else traced_dim(x, value)
    if option == "size":
        return traced_size(_number(value))
    if option == "fill_value":
        return _fill(_number(value), x)
    return value if option == "reduce" else bool(value)


def _keywords(op: str, options: AnyOptions, impl: str | None) -> dict[str, Any]:
    """The keyword arguments that repeat this call of a public function."""
    taken = OPERATORS[op].options
    return {name: value for name, value in options._asdict().items() if name in taken} | {"impl": impl}


def _for_onnx(op: str, x: Array, options: AnyOptions) -> Any:
    """torch's own operator, which the exporter can translate."""
    if not hasattr(torch, op):
        raise NotImplementedError(f"ONNX export takes only the functions that torch has, not {op}")
    if others := sorted(changed(options).keys() - TORCH_OPTIONS):
        raise NotImplementedError(f"ONNX export takes the arguments of torch.{op} only, not {others[0]}")
    return getattr(torch, op)(x, **changed(options))


def _number(value: Any) -> Any:
    """The number in a 0-d array or a NumPy scalar. Dynamo can take it out of a tensor only."""
    if isinstance(value, _SCALARS) or getattr(value, "ndim", None) != 0:
        return value
    return (torch.as_tensor(value) if is_dynamo_compiling() else value).item()


def _fill(fill: Any, x: Array) -> Any:
    if isinstance(fill, _SCALARS):
        return fill
    if isinstance(fill, numbers.Real):
        return float(fill)
    dtype = str(x.dtype).removeprefix("torch.")  # Dynamo warns of the cache in `dtype_of`
    raise TypeError(f"fill_value must be a number that {dtype} can hold, not {fill!r}")


def _outside_the_graph(op: str, options: AnyOptions, impl: str | None, *inputs: Any) -> Any:
    if is_dynamo_compiling():
        graph_break("uniqbench traces only torch tensors, with the default impl")
        return untraced(_after_graph_break, op, options, impl, *inputs)
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    if impl != "torch" and any(x.is_meta or _is_wrapper(x) or debug_unwrap(x) is not x for x in tensors):
        raise NotImplementedError(
            f"{op} with impl={impl!r} needs real data: only torch tensors with the default impl are traced"
        )
    x, *others = (x.clone() if isinstance(x, Tensor) and is_zero_tensor(x) else x for x in inputs)
    return untraced(_api.compute, op, x, options, impl, *others)


def _after_graph_break(op: str, options: AnyOptions, impl: str | None, *inputs: Any) -> Any:
    return getattr(_api, op)(*inputs, **_keywords(op, options, impl))


def refuse_script(op: str) -> None:
    """TorchScript calls this before it compiles a public function, whose Python it could not read."""
    raise RuntimeError(
        f"TorchScript cannot compile uniqbench.{op}: call torch.ops.uniqbench.{op} in its place, "
        "or use torch.export"
    )
