"""Wrong answers from today's libraries, as data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from math import inf, nan
from typing import Any

import numpy as np

from uniqbench.impls.contract import DEVICES, Options

from ..cases.inputs import Literal, Patched, Repeated
from ..cases.model import Case
from . import triggers


@dataclass(frozen=True)
class KnownDefect:
    id: str
    summary: str
    laws: tuple[str, ...]
    """The only laws that it can be blamed for breaking."""
    without: triggers.Trigger
    """Turns a case into its control: the same call without the trigger. See `triggers`."""
    witness: Case
    """A small case that shows the defect."""
    library: str
    versions: str
    """The releases that have it. There is no upper bound, because the witness shows when it is fixed."""
    link: str
    """Its thread, or else the library's page on the function."""
    devices: tuple[str, ...] = DEVICES
    op: str = "unique"
    corrupts: bool = False
    """It damages the heap, so the worker is replaced after every call that meets its condition."""
    on_every_machine: bool = True
    """If false, a witness that passes does not show that the defect is fixed."""


def _witness(elements: Any, dtype: str, **options: Any) -> Case:
    return Case(Literal.of(elements, dtype), Options(**options), "witness")


_GROUPING_LAWS = ("values", "order")
_ANSWER_LAWS = (*_GROUPING_LAWS, "inverse", "counts", "index", "permutation")


def _defects_of(library: str, versions: str, page: str) -> partial[KnownDefect]:
    return partial(KnownDefect, library=library, versions=versions, link=page)


_torch = _defects_of("torch", ">=2.11", "https://docs.pytorch.org/docs/stable/generated/torch.unique.html")
_numpy = _defects_of("numpy", ">=2.1", "https://github.com/numpy/numpy/issues/20873")
_cupy = _defects_of("cupy", ">=14", "https://docs.cupy.dev/en/stable/reference/generated/cupy.unique.html")
_jax = _defects_of("jax", ">=0.10", "https://docs.jax.dev/en/latest/_autosummary/jax.numpy.unique.html")
_pandas = _defects_of("pandas", ">=2.2", "https://pandas.pydata.org/docs/reference/api/pandas.unique.html")
_fastremap = _defects_of("fastremap", ">=1.15", "https://github.com/seung-lab/fastremap")
_polars = _defects_of("polars", ">=1.30", "https://github.com/pola-rs/polars")
_pyarrow = _defects_of(
    "pyarrow", ">=17", "https://arrow.apache.org/docs/python/generated/pyarrow.compute.unique.html"
)
_onnxruntime = _defects_of("onnxruntime", ">=1.22", "https://onnx.ai/onnx/operators/onnx__Unique.html")
_flag_gems = _defects_of("flag_gems", ">=5", "https://github.com/flagos-ai/FlagGems")

DEFECTS = (
    _torch(
        "torch-nan-slices",
        "Along a dim, a slice with a NaN splits equal slices and leaves others unsorted.",
        _ANSWER_LAWS,
        triggers.elements(triggers.content("nan"), "dim"),
        _witness([[4], [nan], [4]], "float32", dim=0),
        link="https://github.com/pytorch/pytorch/issues/95583",
    ),
    _torch(
        "torch-large-unsigned",
        "uint16, uint32 and uint64 raise NotImplementedError from 32,768 elements on.",
        ("refuses-large",),
        triggers.calls(
            lambda c: (
                c.input.dtype in ("uint16", "uint32", "uint64") and c.mode == "flat" and c.elements >= 2**15
            ),
            triggers.with_input(lambda x: x.reshape(-1)[: 2**15 - 1]),
        ),
        Case(Patched("uint16", (2**15,)), Options(), "witness"),
        devices=("cpu",),
    ),
    *(
        _torch(
            f"torch-{op.replace('_', '-')}-past-int32",
            "Inputs of more than 2**31 elements raise an error.",
            ("exception", "refuses-large"),
            triggers.calls(lambda c: c.elements >= 2**31, triggers.with_input(np.copy)),
            Case(Repeated("uint8", (1, 2), (2**31, 1)), Options(), "witness", probe="huge"),
            devices=("cuda",),
            op=op,
        )
        for op in ("unique", "unique_consecutive")
    ),
    _numpy(
        "numpy-nan-slices",
        "Along an axis, equal_nan=True leaves slices with a NaN apart.",
        ("values",),
        triggers.calls(
            lambda c: c.mode == "dim" and c.options.equal_nan and "nan" in c.tags(),
            triggers.with_options(equal_nan=False),
        ),
        _witness([[nan, 1], [4, 1], [nan, 1]], "float64", dim=0, equal_nan=True),
    ),
    *(
        KnownDefect(
            f"{library}-half-sort",
            "With AVX-512, NumPy's sort can leave negative float16 values unsorted, so that uniques repeat.",
            _ANSWER_LAWS,
            triggers.elements(
                lambda x: np.signbit(x) if x.dtype == np.float16 else np.zeros(x.shape, bool), "flat"
            ),
            _witness(np.repeat([-1, -2], [8, 505]), "float16"),
            library,
            ">=2.1" if library == "numpy" else "",
            "https://numpy.org/doc/stable/reference/generated/numpy.sort.html",
            devices=("cpu",),
            on_every_machine=False,
        )
        for library in ("numpy", "sortmask")
    ),
    _cupy(
        "cupy-negative-nan",
        "With equal_nan=True, a NaN whose sign bit is set swallows the smallest value.",
        ("values",),
        triggers.elements(triggers.negative_nan, "flat", equal_nan=True),
        _witness([5, -nan, 2], "float32", equal_nan=True),
    ),
    _cupy(
        "cupy-nan-index",
        "With equal_nan=True, NaN's index is that of the NaN whose bits sort first, not of the first NaN.",
        ("index",),
        triggers.elements(triggers.content("nan"), "flat", equal_nan=True, return_index=True),
        _witness([nan, -nan], "float32", equal_nan=True, return_index=True),
    ),
    _cupy(
        "cupy-nan-slices",
        "Along an axis, a slice with a NaN splits equal slices, and equal_nan is ignored.",
        _GROUPING_LAWS,
        triggers.elements(triggers.content("nan"), "dim"),
        _witness([[4, 1], [nan, 1], [4, 1], [nan, 1]], "float32", dim=0, equal_nan=True),
    ),
    _cupy(
        "cupy-infinite-slices",
        "Along an axis, slices that share an infinity are neither sorted nor merged.",
        _GROUPING_LAWS,
        triggers.elements(triggers.content("inf"), "dim"),
        _witness([[inf, 2], [inf, 1], [inf, 2]], "float32", dim=0),
    ),
    _cupy(
        "cupy-overflowing-slices",
        "Along an axis, integers are compared by subtraction, which overflows.",
        _GROUPING_LAWS,
        triggers.elements(triggers.difference_overflows, "dim"),
        _witness([[100], [-100]], "int8", dim=0),
    ),
    _cupy(
        "cupy-subnormals",
        "float32 subnormals compare equal to zero, because CuPy compiles with -ftz=true.",
        _ANSWER_LAWS,
        triggers.elements(lambda x: triggers.content("subnormal")(x) & (x.dtype == np.float32)),
        _witness([3e-45, 0, 1e-45], "float32"),
    ),
    _cupy(
        "cupy-tiny-slices",
        "Along an axis, float32 values whose difference is subnormal tie in the sort.",
        _GROUPING_LAWS,
        triggers.elements(triggers.difference_underflows, "dim"),
        _witness([[1.2e-38], [1.18e-38]], "float32", dim=0),
    ),
    _cupy(
        "cupy-bool-slices",
        "Along an axis, bool raises TypeError, because slices are compared by subtraction.",
        ("exception",),
        triggers.calls(
            lambda c: c.input.dtype == "bool" and c.mode == "dim",
            triggers.with_input(lambda x: x.astype("u1")),
        ),
        _witness([[True], [False]], "bool", dim=0),
    ),
    _jax(
        "jax-empty-slices",
        "An input with no slices, whose slices would be empty, gives one.",
        ("values", "shape"),
        triggers.calls(
            lambda c: (
                c.mode == "dim" and c.input.shape.count(0) > 1 and not c.input.shape[c.options.dim or 0]
            ),
            triggers.with_options(dim=None),
        ),
        _witness(np.zeros((0, 0, 2)), "float32", dim=0),
        link="https://github.com/jax-ml/jax/pull/40229",
    ),
    _jax(
        "jax-32-bit",
        "Unless x64 is enabled, 64-bit values are narrowed to 32 bits (documented).",
        (*_ANSWER_LAWS, "zero-sign"),
        triggers.elements(triggers.beyond_32_bits),
        _witness([2**32 + 1, 1], "int64"),
        link="https://docs.jax.dev/en/latest/default_dtypes.html",
    ),
    _jax(
        "jax-subnormals",
        "Subnormals compare equal to zero (intended).",
        (*_ANSWER_LAWS, "zero-sign"),
        triggers.elements(triggers.content("subnormal")),
        _witness([3e-45, 0, 1e-45], "float32"),
        devices=("cpu",),
        link="https://github.com/jax-ml/jax/issues/16200",
    ),
    _jax(
        "jax-silent-size",
        "With size, nothing tells the caller that uniques were cut off (documented).",
        ("structure",),
        triggers.calls(lambda c: c.options.size is not None, triggers.with_options(size=None, fill_value=0)),
        _witness([3, 1, 2], "int32", size=2, return_inverse=True),
    ),
    *(
        library(
            f"{library.keywords['library']}-nan-merged",
            "NaNs are always merged: there is no way to keep them distinct (intended).",
            ("values",),
            triggers.calls(
                lambda c: not c.options.equal_nan and "nan" in c.tags(), triggers.with_options(equal_nan=True)
            ),
            _witness([nan, nan], "float64"),
        )
        for library in (_pandas, _polars)
    ),
    _polars(
        "polars-negative-zero",
        "Grouping 1,000 rows or more by several columns turns -0.0 into 0.0.",
        ("zero-sign",),
        triggers.elements(triggers.content("negative-zero"), "dim"),
        _witness(np.full((1000, 2), -0.0), "float32", dim=0, return_counts=True),
    ),
    _pyarrow(
        "pyarrow-nan-bits",
        "NaNs are merged if their bits are equal, and kept apart if not.",
        ("values",),
        triggers.elements(triggers.content("nan")),
        _witness([nan, nan], "float64"),
    ),
    _pyarrow(
        "pyarrow-two-zeros",
        "-0.0 and 0.0 are two values.",
        ("values",),
        triggers.elements(triggers.content("negative-zero")),
        _witness([-0.0, 0.0], "float64"),
    ),
    _onnxruntime(
        "onnxruntime-nan",
        "A NaN is taken to equal other values, so that it or they are lost.",
        _ANSWER_LAWS,
        triggers.elements(triggers.content("nan")),
        _witness([nan, 0], "float32"),
    ),
    _onnxruntime(
        "onnxruntime-empty-slices",
        "Along an axis, slices with no elements abort the process.",
        ("crash",),
        triggers.calls(
            lambda c: c.mode == "dim" and c.length > 0 and not c.elements, triggers.with_options(dim=None)
        ),
        _witness(np.zeros((2, 0, 3)), "float32", dim=0),
    ),
    _flag_gems(
        "flag_gems-empty",
        "An empty input raises an error.",
        ("exception", "crash"),
        triggers.calls(lambda c: not c.elements, triggers.with_input(lambda x: np.ones(1, x.dtype))),
        _witness([], "int64"),
    ),
    _flag_gems(
        "flag_gems-empty-inverse",
        "The inverse of an empty input is flat, whatever the input's shape.",
        ("shape",),
        triggers.calls(lambda c: not c.elements and len(c.input.shape) > 1, triggers.with_input(np.ravel)),
        _witness(np.zeros((0, 0, 2)), "int64", return_inverse=True),
        op="unique_consecutive",
    ),
    _fastremap(
        "fastremap-signed-range",
        "Signed values that span more than half their dtype, in an array as long as that span, are counted "
        "outside the table: wrong answers, exceptions and heap corruption.",
        (*_ANSWER_LAWS, "input-changed", "exception", "crash", "hang"),
        triggers.elements(triggers.dense_signed_overflow, "flat"),
        _witness([-100, *[0] * 250, 100], "int8", return_inverse=True),
        corrupts=True,
    ),
    _fastremap(
        "fastremap-negative-pairs",
        "Along an axis, pairs with a negative element are ordered as if unsigned.",
        ("order",),
        triggers.elements(lambda x: (x < 0) & (x.ndim == 2 and 2 in x.shape), "dim"),
        _witness([[0, 0], [0, -1]], "int32", dim=0),
    ),
    _fastremap(
        "fastremap-fortran-index",
        "For a Fortran-ordered input, the index counts in memory order.",
        ("index",),
        triggers.calls(
            lambda c: c.mode == "flat" and triggers.in_fortran_order(c),
            lambda c: replace(c, layout="contiguous"),
        ),
        replace(_witness([[0, 1], [1, 0]], "int32", return_index=True), layout="transposed"),
    ),
    _fastremap(
        "fastremap-scalar-inverse",
        "The inverse of a 0-d input raises ValueError.",
        ("exception",),
        triggers.calls(
            lambda c: not c.input.shape and c.options.return_inverse, triggers.with_input(np.ravel)
        ),
        _witness(0, "int32", return_inverse=True),
    ),
)
