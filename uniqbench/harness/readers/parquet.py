"""Reads the columns of a Parquet file into one array."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, parquet, types

from uniqbench.impls.contract import Array

from .options import LoadedArray, ReadOptions, Unreadable, check_fits, listed

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read(path: Path, options: ReadOptions) -> LoadedArray:
    with path.open("rb") as source, parquet.ParquetFile(source) as file:
        schema = file.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        index = [name for name in schema.names if name in index and not options.columns]
        picked = [schema.names[i] for i in options.pick_columns(len(schema), schema.names)]
        if not (names := picked or [name for name in schema.names if name not in index]):
            raise Unreadable("holds no columns")
        for name in names:
            if schema.names.count(name) > 1:
                raise Unreadable(f"has several columns named {name!r}; rename them, or pick others")
        itemsize = max(_itemsize(name, schema.field(name).type) for name in names)
        check_fits(_count(file.metadata, names) * itemsize)
        table = file.read(list(dict.fromkeys(names)))
    columns = [(name, _numbers(name, table[name])) for name in names]
    array = columns[0][1] if len(columns) == 1 else _side_by_side(columns)
    return LoadedArray(array, f"skipped pandas' index ({listed(index)})" * bool(index))


def _itemsize(name: str, kind: Any) -> int:
    element = kind.value_type if isinstance(kind, _LISTS) else kind
    if not (types.is_integer(element) or types.is_floating(element) or types.is_boolean(element)):
        raise Unreadable(f"column {name!r} holds {kind} values, not numbers; pick others with --column")
    return max(1, element.bit_width // 8)


def _count(metadata: Any, names: list[str]) -> int:
    """How many values these columns hold, by the file's footer."""
    leaves = {leaf for name in names for leaf in (name, f"{name}.list.element", f"{name}.list.item")}
    wanted = [i for i in range(metadata.num_columns) if metadata.schema.column(i).path in leaves]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(i).num_values for group in groups for i in wanted)


def _numbers(name: str, column: Any) -> Array:
    """1-d, or 2-d for a column of lists."""
    # pandas stores a float's NaN as null.
    if column.null_count and not types.is_floating(column.type):
        row = compute.index(column.is_null(), True).as_py()
        raise Unreadable(f"column {name!r} has no value in row {row}; drop or fill its nulls")
    if not isinstance(column.type, _LISTS):
        return np.asarray(column.to_numpy())
    lengths = compute.list_value_length(column).unique().to_pylist()
    if len(lengths) > 1:
        raise Unreadable(f"column {name!r} holds lists of different lengths")
    return _numbers(name, compute.list_flatten(column)).reshape(len(column), max(lengths, default=0))


def _side_by_side(columns: list[tuple[str, Array]]) -> Array:
    arrays = [array for _, array in columns]
    dtype = np.result_type(*arrays)
    if dtype.kind == "f" and all(array.dtype.kind != "f" for array in arrays):  # uint64 beside a signed type
        dtype = np.dtype("int64" if any(array.min(initial=0) < 0 for array in arrays) else "uint64")
    largest = 2**53 if dtype.kind == "f" else 2**63 - 1 if dtype.kind == "i" else 2**64
    for name, array in columns:
        if array.dtype.kind in "iu" and array.dtype != dtype:
            extreme = max(int(array.min(initial=0)), int(array.max(initial=0)), key=abs)
            if abs(extreme) > largest:
                raise Unreadable(
                    f"column {name!r} holds {extreme}, too large to stay exact in the {dtype} "
                    "that the other columns need; pick some with --column"
                )
    return np.column_stack([array.astype(dtype, copy=False) for array in arrays])
