"""Wrong versions of the kernels' building blocks, which mutants call in their place."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from .kernels import common

bfloat16 = ml_dtypes.bfloat16


def keys_with_two_zeros(x: np.ndarray) -> np.ndarray:
    return common.sort_keys(x, merge_zeros=False)


def keys_with_many_nans(x: np.ndarray) -> np.ndarray:
    return common.sort_keys(x, merge_nans=False)


def no_nans(rows: np.ndarray, equal_nan: bool = False) -> np.ndarray:
    return np.zeros(len(rows), bool)


def differ_merging_nans(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return common.differ(common.sort_keys(left, merge_nans=False), common.sort_keys(right, merge_nans=False))


def differ_splitting_zeros(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return common.differ(left, right) | common.differ(common.bits_of(left), common.bits_of(right))


def combiner_ignoring_nans(reduce: str) -> np.ufunc:
    return {"min": np.fmin, "max": np.fmax}.get(reduce, np.add)


def finite_identity(terms: np.ndarray, reduce: str) -> Any:
    """FLT_MAX in place of infinity."""
    right = common.identity(terms, reduce)
    return np.sign(right) * np.finfo(terms.dtype).max if common.is_float(terms) else right


def zero_identity_for_max(terms: np.ndarray, reduce: str) -> Any:
    return 0 if reduce == "max" else common.identity(terms, reduce)


def flush_subnormals(x: np.ndarray) -> np.ndarray:
    if not common.is_float(x):
        return x
    return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal, np.zeros_like(x), x)


def difference(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Zero for equal entries, unless they are infinite."""
    return left ^ right if left.dtype == bool else left - right
