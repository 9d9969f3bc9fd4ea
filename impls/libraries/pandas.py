"""Stock pandas: its hash tables, flat only. It always takes NaNs for equal."""

from __future__ import annotations

from typing import Any

from ..capabilities import Backend, Implementation
from .numpy_style import NUMPY_DTYPES
from .recipes import support


def unique(
    ar: Any,
    return_inverse: bool = False,
    return_counts: bool = False,
    sorted: bool = True,
    equal_nan: bool = True,
) -> Any:
    import numpy as np
    import pandas as pd

    if not (return_inverse or return_counts):
        values = pd.unique(ar.ravel()).astype(ar.dtype, copy=False)
        return np.sort(values) if sorted else values
    codes, values = pd.factorize(ar.ravel(), sort=sorted, use_na_sentinel=False)
    return (
        values.astype(ar.dtype, copy=False),
        *([codes.reshape(ar.shape)] if return_inverse else []),
        *([np.bincount(codes)] if return_counts else []),
    )


_SUPPORT = support(unique, "numpy", NUMPY_DTYPES, takes_non_numeric=True)
IMPLEMENTATION = Implementation(
    "pandas",
    "pandas.unique; pandas.factorize for the inverse and counts",
    "library",
    {"cpu": Backend("numpy", {"unique": _SUPPORT}, requires=("pandas",))},
    style="numpy",
)
