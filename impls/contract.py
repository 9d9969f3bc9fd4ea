"""What every implementation is asked, and what it answers. Loads no framework."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any
"""A torch, NumPy, CuPy, JAX or Dask array."""

DEVICES = ("cpu", "cuda")

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float16", "bfloat16", "float32", "float64")
FLOAT8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
COMPLEX = ("complex64", "complex128")
REAL_DTYPES = ("bool", *SIGNED, *UNSIGNED, *FLOATS)
ALL_DTYPES = (*REAL_DTYPES, *FLOAT8, *COMPLEX)
NON_NUMERIC = ("str", "datetime64")
"""How the names of the NumPy dtypes start that `unique` is timed on, though they are outside the contract."""


class Options(NamedTuple):
    """The options of `unique`. Most built-in operators share the type, and ignore what they lack."""

    sorted: bool = True
    return_inverse: bool = False
    return_counts: bool = False
    dim: int | None = None
    return_index: bool = False
    equal_nan: bool = False
    maintain_order: bool = False
    size: int | None = None
    fill_value: Any = 0
    return_order: bool = False


class Result(NamedTuple):
    """The outputs of `unique`, None where not asked for."""

    values: Array
    inverse: Array | None = None
    counts: Array | None = None
    first: Array | None = None
    """Position of each unique's first occurrence (`return_index`)."""
    total: Array | None = None
    """The true number of uniques, 0-d (`size`)."""
    order: Array | None = None
    """The stable permutation that sorts the inverse (`return_order`)."""

    def public(self) -> Any:
        """What `uniqbench.unique` returns: the values alone, or a tuple of the outputs present."""
        outputs = present((self.values, self.inverse, self.counts, self.first, self.order, self.total))
        return outputs if len(outputs) > 1 else self.values


class SegmentsResult(NamedTuple):
    """The outputs of `unique_segments`. Positions count through all segments."""

    values: Array
    value_offsets: Array
    inverse: Array | None = None
    counts: Array | None = None
    first: Array | None = None

    def public(self) -> tuple[Array, ...]:
        return present(self)


class ReduceOptions(NamedTuple):
    reduce: str = "sum"
    dim: int | None = None
    return_inverse: bool = False
    return_counts: bool = False


class ReduceResult(NamedTuple):
    unique_keys: Array
    reduced: Array
    inverse: Array | None = None
    counts: Array | None = None

    def public(self) -> tuple[Array, ...]:
        return present(self)


class CountResult(NamedTuple):
    total: Array
    """The number of uniques, 0-d."""

    def public(self) -> Array:
        return self.total


def present(outputs: Sequence[Array | None]) -> tuple[Array, ...]:
    return tuple([output for output in outputs if output is not None])


AnyOptions: TypeAlias = Any
"""An instance of an operator's `options_type`."""
AnyResult: TypeAlias = Any
"""An instance of an operator's `result_type`."""
Function: TypeAlias = Callable[..., AnyResult]
"""Called as `function(x, options)`. An operator's further inputs follow the options."""


def changed(options: AnyOptions) -> dict[str, Any]:
    """The options that differ from their defaults, by name."""
    defaults = options._field_defaults
    return {name: value for name, value in options._asdict().items() if value != defaults[name]}


@dataclass(frozen=True)
class Signature:
    """How one library's function for an operator departs from the operator's declaration."""

    options: frozenset[str] | None = None
    """The options that the library has, which `**kwargs` stands for. None for all."""
    extensible: bool = True
    """Whether a function in this style may also name the operator's other options."""
    keywords: Mapping[str, str] = field(default_factory=dict)
    """The inputs and options that it names differently."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The options whose defaults differ."""
    order: tuple[str, ...] = ()
    """The outputs that it has, in the order it returns them, if that differs."""


@dataclass(frozen=True)
class Operator:
    """What an operator takes and returns. Its cases and laws are in a `validation.operators.Definition`."""

    name: str
    options: frozenset[str]
    """The fields of `options_type` that it takes. One named `dim` selects slices of the first input."""
    dtypes: tuple[str, ...]
    """Of the first input."""
    inputs: tuple[str, ...] = ("input",)
    options_type: Any = Options
    """A NamedTuple with a default for every field."""
    result_type: Any = Result
    """A NamedTuple of outputs. The first is always present; one that defaults to None is optional."""
    optional_outputs: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Each optional output, with the option that switches it on by differing from its default."""
    stock: tuple[str, ...] = ()
    """The names or SPECs of the stock libraries that speed-ups are measured against."""
    signatures: Mapping[str, Signature] = field(default_factory=dict, hash=False)
    """By style: torch or numpy."""
    nickname: str = ""
    """What in a function's name suggests this operator, if less than its whole name will do."""
    summary: str = ""
    """What it returns, in a few words for the report."""

    def signature(self, style: str) -> Signature:
        return self.signatures.get(style) or Signature()

    def usual_options(self, style: str = "torch") -> frozenset[str]:
        """The options of that library's own function."""
        listed = self.signature(style).options
        return self.options if listed is None else self.options & listed

    def outputs(self, options: AnyOptions, style: str | None = None) -> list[str]:
        """The outputs that `options` ask for; with `style`, as that library's function returns them."""
        switched_on, optional = changed(options), self.result_type._field_defaults
        order = (style and self.signature(style).order) or self.result_type._fields
        always = self.result_type._fields[: len(self.result_type._fields) - len(optional)]
        return [name for name in order if name in always or self.optional_outputs.get(name) in switched_on]


TORCH_OPTIONS = frozenset({"sorted", "return_inverse", "return_counts", "dim"})
"""The options of `torch.unique`, which every full implementation takes."""
NUMPY_OPTIONS = TORCH_OPTIONS | {"return_index", "equal_nan"}

_SIGNATURES = {
    "torch": Signature(TORCH_OPTIONS, order=("values", "inverse", "counts", "first", "order", "total")),
    "numpy": Signature(
        NUMPY_OPTIONS,
        extensible=False,
        keywords={"input": "ar", "dim": "axis"},
        defaults={"equal_nan": True},
        order=("values", "first", "inverse", "counts"),
    ),
}
_GROUPS = {"inverse": "return_inverse", "counts": "return_counts"}

UNIQUE = Operator(
    "unique",
    frozenset(Options._fields),
    ALL_DTYPES,
    optional_outputs={**_GROUPS, "first": "return_index", "total": "size", "order": "return_order"},
    stock=("torch", "numpy", "cupy"),
    signatures=_SIGNATURES,
    summary="the distinct elements, or slices along a dim",
)
CONSECUTIVE = Operator(
    "unique_consecutive",
    frozenset({"return_inverse", "return_counts", "dim"}),
    ALL_DTYPES,
    optional_outputs=_GROUPS,
    stock=("torch",),
    signatures=_SIGNATURES,
    nickname="consec",
    summary="one entry for each run of equal neighbours",
)
FRAC = Operator(
    "frac", frozenset(), FLOATS, stock=UNIQUE.stock, signatures=_SIGNATURES, summary="x - trunc(x)"
)
SEGMENTS = Operator(
    "unique_segments",
    frozenset({"return_inverse", "return_counts", "return_index", "equal_nan"}),
    ALL_DTYPES,
    inputs=("input", "offsets"),
    result_type=SegmentsResult,
    optional_outputs={**_GROUPS, "first": "return_index"},
    stock=("torch",),
    summary="the distinct elements of each row or ragged segment",
)
REDUCE = Operator(
    "reduce_by_key",
    frozenset(ReduceOptions._fields),
    ALL_DTYPES,
    inputs=("keys", "values"),
    options_type=ReduceOptions,
    result_type=ReduceResult,
    optional_outputs=_GROUPS,
    stock=("torch",),
    summary="the sum, mean, min or max of the values for each distinct key",
)
COUNT = Operator(
    "count_unique",
    frozenset({"dim", "equal_nan"}),
    ALL_DTYPES,
    result_type=CountResult,
    stock=("torch",),
    summary="the number of distinct elements or slices",
)
OPERATORS = {op.name: op for op in (UNIQUE, CONSECUTIVE, FRAC, SEGMENTS, REDUCE, COUNT)}
"""The built-in operators."""


REDUCTIONS = ("sum", "mean", "min", "max")


def reduced_dtype(dtype: str, reduce: str) -> str:
    """Of `reduce_by_key`'s result. Integer sums are widened, so that they are exact."""
    if dtype in FLOATS or reduce in ("min", "max"):
        return dtype
    return "float64" if reduce == "mean" else "uint64" if dtype == "uint64" else "int64"


class EmptySliceError(ValueError, RuntimeError):
    """A dim other than the selected one has size zero. Also a RuntimeError, as in torch."""


def check_dtype(op: str, dtype: str) -> None:
    if dtype not in OPERATORS[op].dtypes:
        raise TypeError(f"{op} takes {', '.join(OPERATORS[op].dtypes)}, not {dtype}")


def check_dim(shape: Sequence[int], dim: int) -> int:
    """`dim` as a non-negative int, or the contract's error if `shape` cannot be sliced along it."""
    if isinstance(dim, bool) or not hasattr(dim, "__index__"):
        raise TypeError(f"dim must be an int or None, not {type(dim).__name__}")
    dim, rank = operator.index(dim), len(shape)
    if not -rank <= dim < rank:
        raise IndexError(f"dim {dim} is out of range for an input of {rank} dimensions")
    dim %= rank
    if 0 in shape and any(length == 0 for axis, length in enumerate(shape) if axis != dim):
        raise EmptySliceError(
            f"shape {tuple(shape)} has a zero-sized dimension other than dim {dim}, so its slices are empty"
        )
    return dim


def check_size(size: int) -> int:
    if isinstance(size, bool) or not hasattr(size, "__index__"):
        raise TypeError(f"size must be an int or None, not {type(size).__name__}")
    if size < 0:
        raise ValueError(f"size must not be negative, got {size}")
    return operator.index(size)
