"""Our own implementation: C++ on the CPU, CUDA C++ on the GPU, a task graph for Dask."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ..arguments import check_reduction, check_segments
from ..arrays import is_dask, library_of
from ..availability import missing_package
from ..capabilities import Backend, Implementation, Support
from ..contract import (
    OPERATORS,
    Array,
    CountResult,
    Function,
    Options,
    ReduceOptions,
    ReduceResult,
    Result,
    SegmentsResult,
)
from ..lazy_import import import_module

STRATEGIES = {
    "cpu": ("runs", "dense", "bitmap", "hash", "sort"),
    "cuda": ("runs", "dense", "bitmap", "hash", "sort"),
}
"""Those that can be forced, by device."""


def unique(x: Array, options: Options, force: str | None = None) -> Result:
    result: Result = _front(x).group(x, options, False, force)
    return result


def unique_consecutive(x: Array, options: Options) -> Result:
    result: Result = _front(x).group(x, options, True, None)
    return result


def unique_segments(x: Array, options: Options, offsets: Array | None = None) -> SegmentsResult:
    check_segments(x, offsets)
    result: SegmentsResult = _front(x).segments(x, offsets, options)
    return result


def reduce_by_key(
    keys: Array, options: ReduceOptions, values: Array, force: str | None = None
) -> ReduceResult:
    front = _front(values if is_dask(values) else keys)
    result: ReduceResult = front.reduce(keys, values, check_reduction(keys, values, options), force)
    return result


def count_unique(x: Array, options: Options, force: str | None = None) -> CountResult:
    return CountResult(_front(x).count(x, options, force))


def frac(x: Array, _: Options | None = None) -> Result:
    return Result(_front(x).frac(x))


def strategy(x: Array, options: Options) -> str:
    """The strategy that `unique` would start with."""
    name: str = _front(x).strategy(x, options)
    return name


EXTENSIONS: dict[type, tuple[Any, ...]] = {}
"""For each type of array seen so far, the compiled code that takes it directly: the CPU's, then the GPU's.
Small calls save a third of their time by going straight there. It returns None for a call that needs the
functions above."""

_FRONTS: dict[tuple[type, bool], Any] = {}


def _front(x: Array) -> Any:
    """The module that serves arrays like `x`."""
    kind = (type(x), getattr(x, "is_cuda", False))
    if kind not in _FRONTS:
        library = library_of(x)
        if library == "jax":
            raise TypeError("expected a torch, NumPy or CuPy array, not a JAX array: try impl='xla'")
        device = "cuda" if library == "cupy" or kind[1] else "cpu"
        if device == "cuda" and (reason := missing_package("cupy")):  # the array proves that there is a GPU
            raise RuntimeError(f"tuned on CUDA {reason}")
        backend = library if library == "dask" else device
        _FRONTS[kind] = import_module(f".{backend}.front", __name__)
        if backend == "cpu":
            EXTENSIONS[type(x)] = (_FRONTS[kind].native, *EXTENSIONS.get(type(x), ()))
        elif backend == "cuda" and library == "torch" and type(x) is sys.modules["torch"].Tensor:
            EXTENSIONS[type(x)] = (*EXTENSIONS.get(type(x), ()), _FRONTS[kind].Shortcut(type(x)))
    return _FRONTS[kind]


def _implementation(force: str | None) -> Implementation:
    functions: dict[str, Function] = {
        f.__name__: functools.partial(f, force=force) for f in (unique, reduce_by_key, count_unique)
    }
    if force is None:
        functions |= {f.__name__: f for f in (unique_consecutive, unique_segments, frac)}
    operators = {op: Support(f, OPERATORS[op].dtypes, OPERATORS[op].options) for op, f in functions.items()}
    backends = {
        device: Backend("torch", operators, requires, takes_dask=device == "cpu")
        for device, requires in (("cpu", ()), ("cuda", ("cupy",)))
        if force is None or force in STRATEGIES[device]
    }
    if force is None:
        return Implementation("tuned", "ours: picks a strategy from the data", "ours", backends)
    return Implementation(f"tuned-{force}", f"tuned, using {force} wherever it can", "ours", backends)


IMPLEMENTATION = _implementation(None)
VARIANTS = {name: _implementation(name) for names in STRATEGIES.values() for name in names}
