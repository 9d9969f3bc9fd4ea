"""What an implementation can do, as data, and the one function that turns it into a reason to skip."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from . import conventions
from .arrays import is_dask
from .availability import missing
from .contract import NON_NUMERIC, AnyOptions, AnyResult, Array, Function, changed


@dataclass(frozen=True)
class StockCall:
    """How a script calls a stock library without uniqbench, for reproducers."""

    function: str
    """An expression. It may use `np`, `torch`, `cupy` and `jax` without importing them."""
    setup: str = ""
    omits: tuple[str, ...] = ()
    """The options that the adapter accepts and does not pass on."""
    adds: tuple[str, ...] = ()
    """The options that the library lacks, and that the adapter serves with further calls."""


@dataclass(frozen=True)
class Support:
    """One operator on one device."""

    function: Function
    dtypes: Sequence[str]
    options: frozenset[str] = frozenset()
    """The options that may differ from their defaults."""
    requires_options: Mapping[str, object] | None = None
    """Options that must have the given value, such as `sorted=False` for a library that cannot sort."""
    max_elements: int | None = None
    """Larger inputs are too slow to wait for. Caps bind the harness, not the public functions."""
    max_slices: int | None = None
    """The same, for the number of slices along a dim."""
    costly_inverse: int | None = None
    """Above this many elements the inverse is so slow that the validator asks for it only a few times."""
    stock_call: StockCall | None = None
    conventions: tuple[str, ...] = ()
    """How it departs from the contract: see `conventions.MEANINGS`."""
    takes_non_numeric: bool = False
    """Whether it also takes NumPy arrays of the `NON_NUMERIC` dtypes."""


@dataclass(frozen=True)
class Backend:
    """An implementation on one device."""

    library: str
    """Whose arrays its functions take and return: torch, numpy, cupy or jax."""
    operators: Mapping[str, Support]
    requires: tuple[str, ...] = ()
    """Packages it needs besides `library`."""
    takes_dask: bool = False
    """Whether its functions also take a Dask array, and answer lazily."""
    compiles: bool = False
    """Whether many new shapes mean compiling, so that the validator tries a cross-section of its cases."""


@dataclass(frozen=True)
class Implementation:
    name: str
    summary: str
    origin: Literal["ours", "library", "user"]
    backends: Mapping[str, Backend]
    style: Literal["torch", "numpy"] = "torch"
    """Whose rules hold where the two signatures disagree, as on empty slices."""

    def call(
        self, op: str, device: str, x: Array, options: AnyOptions, others: Sequence[Array] = ()
    ) -> AnyResult:
        """Run `op` on arrays of the backend's own library: `x`, and its further inputs if it has any."""
        backend = self.backends[device]
        if not backend.takes_dask and is_dask(x):
            raise TypeError(
                f"impl={self.name!r} would load the whole Dask array: leave impl out, or pass x.compute()"
            )
        return backend.operators[op].function(x, options, *others)


@dataclass(frozen=True)
class Skip:
    kind: Literal["unsupported", "unavailable", "capped"]
    reason: str


def skip_reason(
    impl: Implementation,
    op: str,
    device: str,
    dtype: str | None = None,
    shape: Sequence[int] | None = None,
    options: AnyOptions | None = None,
) -> Skip | None:
    """Why this call should not be made, or None. What is left out is not held against it."""
    backend = impl.backends.get(device)
    if backend is None:
        return Skip("unsupported", f"does not run on {device}")
    support = backend.operators.get(op)
    if support is None:
        return Skip("unsupported", f"has no {op}")
    if reason := missing(device, (backend.library, *backend.requires)):
        return Skip("unavailable", reason)
    further_dtypes = NON_NUMERIC if support.takes_non_numeric else ()
    if dtype is not None and dtype not in support.dtypes and not dtype.startswith(further_dtypes):
        return Skip("unsupported", f"does not take {dtype}")
    if options is not None:
        if lacking := sorted(changed(options).keys() - support.options):
            return Skip("unsupported", f"has no option {', '.join(lacking)}")
        for name, value in (support.requires_options or {}).items():
            if getattr(options, name) != value:
                return Skip("unsupported", f"needs {name}={value!r}")
        if reason := conventions.parse(support.conventions).refusal(shape, getattr(options, "dim", None)):
            return Skip("unsupported", reason)
    if shape is not None:
        return _cap(support, shape, getattr(options, "dim", None))
    return None


def _cap(support: Support, shape: Sequence[int], dim: int | None) -> Skip | None:
    if support.max_elements is not None and math.prod(shape) > support.max_elements:
        return Skip("capped", f"too slow above {support.max_elements:,} elements")
    sliced = isinstance(dim, int) and -len(shape) <= dim < len(shape)
    if support.max_slices is not None and dim is not None and sliced and shape[dim] > support.max_slices:
        return Skip("capped", f"too slow above {support.max_slices:,} slices along a dim")
    return None
