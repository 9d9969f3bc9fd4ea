"""Reads the formats that hold typed columns: Parquet, Feather, Arrow streams and Matrix Market."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, ipc, parquet, types

from uniqbench.impls.contract import Array

from .options import LoadedArray, ReadOptions, Unreadable, check_fits, listed
from .tensors import take_columns

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def read_parquet(path: Path, options: ReadOptions) -> LoadedArray:
    with path.open("rb") as source, parquet.ParquetFile(source) as file:
        schema = file.schema_arrow
        names, note = _choose_columns(schema, options)
        bits = max(_element_type(schema.field(name).type).bit_width for name in names)
        check_fits(_count(file.metadata, names) * max(1, bits // 8))
        return LoadedArray(_to_array(file.read(list(dict.fromkeys(names))), names), note)


def read_feather(path: Path, options: ReadOptions) -> LoadedArray:
    with path.open("rb") as source, ipc.open_file(source) as file:
        return _read_batches(file.schema, map(file.get_batch, range(file.num_record_batches)), options)


def read_arrow_stream(path: Path, options: ReadOptions) -> LoadedArray:
    with path.open("rb") as source, ipc.open_stream(source) as stream:
        return _read_batches(stream.schema, stream, options)


def read_matrix_market(path: Path, options: ReadOptions) -> LoadedArray:
    """A sparse matrix gives a row for each entry, with the file's own indices, which start at 1."""
    from scipy.io import mminfo, mmread

    _, _, entries, storage, field, symmetry = mminfo(path)
    check_fits(entries * (8 if storage == "array" else 24))
    matrix = mmread(path)
    if storage == "array":
        return take_columns(matrix, options)
    columns = [("row", matrix.row.astype("int64") + 1), ("column", matrix.col.astype("int64") + 1)]
    if field != "pattern":
        columns.append(("value", matrix.data))
    picked = options.pick_columns(len(columns), [name for name, _ in columns])
    note = "" if symmetry == "general" else f"added the mirrored entries of a {symmetry} matrix"
    return LoadedArray(_side_by_side([columns[i] for i in picked] or columns), note)


def _read_batches(schema: Any, batches: Iterable[Any], options: ReadOptions) -> LoadedArray:
    names, note = _choose_columns(schema, options)
    distinct = list(dict.fromkeys(names))
    kept, size = [], 0
    for batch in batches:
        kept.append(batch.select(distinct))
        size += kept[-1].nbytes
        check_fits(size)
    table = pa.Table.from_batches(kept, pa.schema(map(schema.field, distinct)))
    return LoadedArray(_to_array(table, names), note)


def _choose_columns(schema: Any, options: ReadOptions) -> tuple[list[str], str]:
    """The names of the columns to read, and a note on those left out."""
    all_names = schema.names
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    index = [name for name in all_names if name in index and not options.columns]
    picked = [all_names[i] for i in options.pick_columns(len(schema), all_names)]
    if not (names := picked or [name for name in all_names if name not in index]):
        raise Unreadable("holds no columns")
    for name in names:
        if len(schema.get_all_field_indices(name)) > 1:
            raise Unreadable(f"has several columns named {name!r}; rename them, or pick others")
        kind = schema.field(name).type
        element = _element_type(kind)
        if not (types.is_integer(element) or types.is_floating(element) or types.is_boolean(element)):
            raise Unreadable(f"column {name!r} holds {kind} values, not numbers; pick others with --column")
    return names, f"skipped pandas' index ({listed(index)})" if index else ""


def _element_type(kind: Any) -> Any:
    return kind.value_type if isinstance(kind, _LISTS) else kind


def _count(metadata: Any, names: list[str]) -> int:
    """How many values these columns hold, by the file's footer."""
    leaves = {leaf for name in names for leaf in (name, f"{name}.list.element", f"{name}.list.item")}
    wanted = [i for i in range(metadata.num_columns) if metadata.schema.column(i).path in leaves]
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(i).num_values for group in groups for i in wanted)


def _to_array(table: Any, names: list[str]) -> Array:
    return _side_by_side([(name, _numbers(name, table[name])) for name in names])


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
    if len(arrays) == 1:
        return arrays[0]
    dtype = np.result_type(*arrays)
    if dtype.kind == "f" and all(array.dtype.kind != "f" for array in arrays):  # uint64 beside a signed type
        dtype = np.dtype("int64" if any(array.min(initial=0) < 0 for array in arrays) else "uint64")
    largest = 2**53 if dtype.kind in "fc" else 2**63 - 1 if dtype.kind == "i" else 2**64
    for name, array in columns:
        if array.dtype.kind in "iu" and array.dtype != dtype:
            extreme = max(int(array.min(initial=0)), int(array.max(initial=0)), key=abs)
            if abs(extreme) > largest:
                raise Unreadable(
                    f"column {name!r} holds {extreme}, too large to stay exact in the {dtype} "
                    "that the other columns need; pick some with --column"
                )
    return np.column_stack([array.astype(dtype, copy=False) for array in arrays])
