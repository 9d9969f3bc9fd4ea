"""Stock pyarrow: Arrow's hash kernels, flat only."""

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
    import pyarrow as pa

    column, others = pa.array(ar.ravel()), []
    if return_inverse:
        encoded = column.dictionary_encode()
        values, codes = encoded.dictionary, encoded.indices.to_numpy()
    elif return_counts:
        values, counts = column.value_counts().flatten()
    else:
        values = column.unique()
    values = values.to_numpy(zero_copy_only=False, writable=True).astype(ar.dtype, copy=False)
    if not (return_inverse or return_counts):
        return np.sort(values) if sorted else values
    order = np.argsort(values) if sorted else np.arange(len(values))
    if return_inverse:
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        others.append(ranks[codes].reshape(ar.shape))
    if return_counts:
        others.append((np.bincount(codes) if return_inverse else counts.to_numpy())[order])
    return values[order], *others


_SUPPORT = support(
    unique, "numpy", [dtype for dtype in NUMPY_DTYPES if dtype != "float16"], takes_non_numeric=True
)
IMPLEMENTATION = Implementation(
    "pyarrow",
    "pyarrow's unique, value_counts and dictionary_encode; NumPy sorts the uniques",
    "library",
    {"cpu": Backend("numpy", {"unique": _SUPPORT}, requires=("pyarrow",))},
    style="numpy",
)
