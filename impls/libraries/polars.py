"""Stock polars, on a frame with a column for each element of a slice. It always takes NaNs for equal."""

from __future__ import annotations

from typing import Any

from ..capabilities import Backend, Implementation
from .numpy_style import NUMPY_DTYPES
from .recipes import support


def unique(
    ar: Any,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    sorted: bool = True,
    equal_nan: bool = True,
) -> Any:
    import numpy as np
    import polars as pl

    slices = ar.ravel() if axis is None else np.moveaxis(ar, axis, 0)
    if not 0 < (width := int(np.prod(slices.shape[1:]))) <= 512:
        raise NotImplementedError("takes slices of 1 to 512 elements")
    frame = pl.DataFrame({f"c{n}": column for n, column in enumerate(slices.reshape(-1, width).T)})
    names, others = frame.columns, []
    if return_counts:
        groups = frame.group_by(names).len()
    else:
        groups = frame.unique() if width > 1 else frame["c0"].unique().to_frame()
    groups = groups.sort(names) if sorted else groups
    values = np.stack([groups[name].to_numpy() for name in names], 1).reshape(-1, *slices.shape[1:])
    if return_inverse:
        ranks = frame.join(groups.with_row_index(), on=names, how="left", maintain_order="left")["index"]
        others.append(ranks.to_numpy().astype(np.int64).reshape(ar.shape if axis is None else -1))
    if return_counts:
        others.append(groups["len"].to_numpy().astype(np.int64))
    values = np.moveaxis(values.astype(ar.dtype, copy=False), 0, axis or 0)
    return (values, *others) if others else values


_SUPPORT = support(
    unique,
    "numpy",
    [dtype for dtype in NUMPY_DTYPES if dtype != "float16"],
    max_elements=2**31,
    takes_non_numeric=True,
)
IMPLEMENTATION = Implementation(
    "polars",
    "polars' unique; group_by for the counts, and a join for the inverse",
    "library",
    {"cpu": Backend("numpy", {"unique": _SUPPORT}, requires=("polars",))},
    style="numpy",
)
