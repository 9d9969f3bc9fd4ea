"""Our own implementation: C++ on the CPU, CUDA C++ on the GPU, a task graph for Dask.

A call has up to two steps. The compiled `direct_function` takes plain arrays and valid options as they are,
and returns None for anything else. `convert_and_run` then checks the arguments, and gives them to the
`front.py` of a back end, which converts them. Both steps serve every operator in `contract.OPERATORS`.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..arguments import check_arguments
from ..arrays import dtype_of, is_dask, library_of
from ..availability import missing_package
from ..capabilities import Backend, Implementation, Support
from ..contract import NON_NUMERIC, OPERATORS, AnyOptions, AnyResult, Array, Options, Result, check_dtype
from ..lazy_import import import_module
from .keys import codec_for
from .native_calls import FORCED, result_of

STRATEGIES = tuple(name for name in FORCED if name)
"""The strategies that can be forced."""
_TAKE_A_STRATEGY = ("unique", "reduce_by_key", "count_unique")


def run(
    op: str, x: Array, options: AnyOptions, other: Array | None = None, *, force: str | None = None
) -> AnyResult:
    """The result of `op`. `other` is its second input, and `force` is one of STRATEGIES."""
    function = direct_function(op, type(x), getattr(x, "is_cuda", False))
    answer = function(x, other, options, FORCED[force], ())
    if answer is None:
        return convert_and_run(op, x, options, other, force)
    return result_of(op, answer, options)


def _direct_function(op: str, array_type: type, is_cuda: bool) -> Callable[..., Any]:
    """The compiled function for `op` on such arrays, called as `(x, other, options, force, guards)`.

    It returns what the public function does, or None if the call needs `convert_and_run`.
    `options` may be a plain tuple, and `guards` is empty or `torch_private.GUARDS`.
    """
    is_tensor = array_type is getattr(sys.modules.get("torch"), "Tensor", None)
    is_ndarray = array_type is getattr(sys.modules.get("numpy"), "ndarray", None)
    if not (is_tensor or is_ndarray) or (is_cuda and missing_package("cupy")):
        return lambda *arguments: None
    function: Callable[..., Any] = _front("cuda" if is_cuda else "cpu").direct_function(op, array_type)
    return function


direct_function: Callable[[str, type, bool], Callable[..., Any]] = functools.cache(_direct_function)


def convert_and_run(
    op: str, x: Array, options: AnyOptions, other: Array | None = None, force: str | None = None
) -> AnyResult:
    """As `run`, for a call that `direct_function` has declined."""
    backend = _backend_for(x)
    if op == "reduce_by_key" and is_dask(other):
        backend = "dask"
    return _front(backend).run(op, x, _checked(op, x, options, other), other, force)


def strategy(x: Array, options: Options) -> str:
    """The strategy that `unique` would start with."""
    name: str = _front(_backend_for(x)).strategy(x, _checked("unique", x, options))
    return name


def _checked(op: str, x: Array, options: AnyOptions, other: Array | None = None) -> AnyOptions:
    codec_for(dtype_of(x))  # raises for a dtype that no operator takes
    check_dtype(op, dtype_of(x))
    return check_arguments(op, x, options, other)


def _backend_for(x: Array) -> str:
    library = library_of(x)
    if library == "jax":
        raise TypeError("expected a torch, NumPy or CuPy array, not a JAX array: try impl='xla'")
    if library == "dask":
        return "dask"
    return "cuda" if library == "cupy" or getattr(x, "is_cuda", False) else "cpu"


@functools.cache
def _front(backend: str) -> Any:
    if backend == "cuda" and (reason := missing_package("cupy")):  # the array proves that there is a GPU
        raise RuntimeError(f"tuned on CUDA {reason}")
    return import_module(f".{backend}.front", __name__)


def _unique_on_cpu(x: Array, options: Options) -> Result:
    """As `run`, but strings and dates take the path that `uniqbench.numpy` gives them."""
    numeric = not dtype_of(x).startswith(NON_NUMERIC)
    return run("unique", x, options) if numeric else _front("cpu").unique_non_numeric(x, options)


def _implementation(force: str | None) -> Implementation:
    operators = {
        op: Support(functools.partial(run, op, force=force), operator.dtypes, operator.options)
        for op, operator in OPERATORS.items()
        if force is None or op in _TAKE_A_STRATEGY
    }
    backends = {
        "cpu": Backend("torch", operators, takes_dask=True),
        "cuda": Backend("torch", operators, requires=("cupy",)),
    }
    if force is None:
        unique = replace(operators["unique"], function=_unique_on_cpu, takes_non_numeric=True)
        backends["cpu"] = replace(backends["cpu"], operators=operators | {"unique": unique})
        return Implementation("tuned", "ours: picks a strategy from the data", "ours", backends)
    return Implementation(f"tuned-{force}", f"tuned, using {force} wherever it can", "ours", backends)


IMPLEMENTATION = _implementation(None)
VARIANTS = {name: _implementation(name) for name in STRATEGIES}
