"""Reads the formats that hold whole arrays: .npy, .npz, .pt, .safetensors and .mat."""

from __future__ import annotations

import math
import pickle
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from uniqbench.impls import arrays
from uniqbench.impls.contract import ALL_DTYPES, Array

from .options import LoadedArray, ReadOptions, Unreadable, check_fits

_MAX_REPEATED_ITEMS = 10_000


def read_npy(path: Path, options: ReadOptions) -> LoadedArray:
    with path.open("rb") as file:
        _check_npy(file, path.stat().st_size)
    return take_columns(np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)), options)


def read_zip(path: Path, options: ReadOptions) -> LoadedArray:
    """NumPy's .npz and torch's .pt are both zip archives."""
    if not zipfile.is_zipfile(path):
        raise Unreadable("truncated: the archive has no end")
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        if any(name.endswith("/constants.pkl") for name in names):
            raise Unreadable("a TorchScript program, which is never loaded; save its tensors with torch.save")
        if any(name.endswith("/data.pkl") for name in names):
            return read_torch(path, options)
        if not (keys := [name.removesuffix(".npy") for name in names if name.endswith(".npy")]):
            raise Unreadable("a spreadsheet or zip archive; save it as CSV, or unpack it")
        member = archive.getinfo(options.pick_key(keys) + ".npy")
        with archive.open(member) as file:
            _check_npy(file, member.file_size)
            file.seek(0)
            return take_columns(np.lib.format.read_array(file, allow_pickle=False), options)


def _check_npy(file: IO[bytes], length: int) -> None:
    """Checks the dtype and size in the header, before any data is read."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise Unreadable("holds pickled Python objects, which are never loaded")
    if dtype.kind not in "biufc":
        raise Unreadable(f"holds {dtype} values, not numbers")
    size, present = math.prod(shape) * dtype.itemsize, length - file.tell()
    if size > present:
        raise Unreadable(f"truncated: its header promises {size:,} bytes of data, and it has {present:,}")
    check_fits(size)


def read_torch(path: Path, options: ReadOptions) -> LoadedArray:
    import torch

    if not (mapped := zipfile.is_zipfile(path)):
        check_fits(path.stat().st_size)
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except pickle.UnpicklingError as error:
        if re.search(r"Unsupported operand (149|66|67)\b", str(error)):  # opcodes of protocols 3 to 5
            raise Unreadable("torch's safe loader cannot read its pickle_protocol; save it with 2") from error
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise Unreadable(
            f"holds pickled Python objects{f' ({named[1]})' if named else ''}, which are never loaded; "
            "save plain tensors with torch.save"
        ) from error
    tensors = dict(_tensors_in(content, (), Counter()))
    tensor = tensors[options.pick_key(list(tensors))]
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested or tensor.is_meta:
        raise Unreadable("holds a sparse, quantized, nested or meta tensor; save a dense one")
    return _from_tensor(tensor, options)


def _tensors_in(content: Any, trail: tuple[str, ...], visits: Counter[int]) -> Iterator[tuple[str, Any]]:
    """The tensors in nested dicts, lists and tuples, under names such as `batch.0.ids`."""
    import torch

    if isinstance(content, torch.Tensor):
        yield ".".join(trail), content
    elif isinstance(content, Mapping | list | tuple):
        # Containers that share their items can have exponentially many paths through them.
        visits[id(content)] += 1
        if (visits[id(content)] - 1) * len(content) > _MAX_REPEATED_ITEMS:
            raise Unreadable("repeats the same list or dict too many times; save the tensor by itself")
        for key, item in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _tensors_in(item, (*trail, str(key)), visits)


def read_safetensors(path: Path, options: ReadOptions) -> LoadedArray:
    from safetensors import safe_open

    with safe_open(path, framework="pt") as file:
        key = options.pick_key(file.keys())
        about = file.get_slice(key)
        bits = re.search(r"\d+", about.get_dtype())
        check_fits(math.prod(about.get_shape()) * (int(bits[0]) if bits else 8) / 8)
        return _from_tensor(file.get_tensor(key), options)


def read_matlab(path: Path, options: ReadOptions) -> LoadedArray:
    from scipy.io import loadmat, whosmat

    variables = {name: (shape, kind) for name, shape, kind in whosmat(str(path))}
    key = options.pick_key(list(variables))
    shape, kind = variables[key]
    dtype = "bool" if kind == "logical" else kind
    if dtype not in (*ALL_DTYPES, "single", "double"):
        raise Unreadable(f"{key!r} is a MATLAB {kind} array; save a full array of numbers")
    check_fits(math.prod(shape) * np.dtype(dtype).itemsize)
    array = loadmat(str(path), variable_names=[key])[key]
    if not isinstance(array, np.ndarray):
        raise Unreadable(f"{key!r} is a MATLAB sparse array; save a full array of numbers")
    if array.dtype.kind != "c":  # MATLAB stores whole doubles as integers, and logicals as bytes
        array = array.astype(dtype, copy=False)
    return take_columns(array, options)


def _from_tensor(tensor: Any, options: ReadOptions) -> LoadedArray:
    if (dtype := arrays.dtype_of(tensor)) not in ALL_DTYPES:
        raise Unreadable(f"holds {dtype} values, which no operator takes")
    check_fits(tensor.nbytes)
    return take_columns(arrays.to_numpy(tensor), options)


def take_columns(array: Array, options: ReadOptions) -> LoadedArray:
    if not options.columns:
        return LoadedArray(array)
    if array.ndim != 2:
        raise Unreadable(f"--column needs a table or a 2-d array, and its shape is {array.shape}")
    positions = options.pick_columns(array.shape[1])
    return LoadedArray(array.take(positions if len(positions) > 1 else positions[0], axis=1))
