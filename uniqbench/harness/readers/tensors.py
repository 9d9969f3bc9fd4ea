"""Reads the formats that hold whole arrays: .npy, .npz, .pt and .safetensors."""

from __future__ import annotations

import math
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from uniqbench.impls import arrays
from uniqbench.impls.contract import ALL_DTYPES, Array

from .options import LoadedArray, ReadOptions, Unreadable, check_fits


def read_npy(path: Path, options: ReadOptions) -> LoadedArray:
    with path.open("rb") as file:
        _check_npy(file, path.stat().st_size)
    return _columns(np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)), options)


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
            raise Unreadable("an archive with no array in it; save a spreadsheet as CSV, and unpack a zip")
        member = archive.getinfo(options.pick_key(keys) + ".npy")
        with archive.open(member) as file:
            _check_npy(file, member.file_size)
            file.seek(0)
            return _columns(np.lib.format.read_array(file, allow_pickle=False), options)


def _check_npy(file: IO[bytes], length: int) -> None:
    """Judges an array by its header alone."""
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
    tensors = dict(_tensors_in(content, ()))
    tensor = tensors[options.pick_key(list(tensors))]
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested or tensor.is_meta:
        raise Unreadable("holds a sparse, quantized, nested or meta tensor; save a dense one")
    return _from_tensor(tensor, options)


def _tensors_in(content: Any, trail: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """The tensors in nested dicts, lists and tuples, under names such as `batch.0.ids`."""
    import torch

    if isinstance(content, torch.Tensor):
        yield ".".join(trail), content
    elif isinstance(content, Mapping | list | tuple):
        for key, item in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _tensors_in(item, (*trail, str(key)))


def read_safetensors(path: Path, options: ReadOptions) -> LoadedArray:
    from safetensors import safe_open

    with safe_open(path, framework="pt") as file:
        key = options.pick_key(file.keys())
        about = file.get_slice(key)
        bits = re.search(r"\d+", about.get_dtype())
        check_fits(math.prod(about.get_shape()) * (int(bits[0]) if bits else 8) / 8)
        return _from_tensor(file.get_tensor(key), options)


def _from_tensor(tensor: Any, options: ReadOptions) -> LoadedArray:
    if (dtype := arrays.dtype_of(tensor)) not in ALL_DTYPES:
        raise Unreadable(f"holds {dtype} values, which no operator takes")
    check_fits(tensor.nbytes)
    return _columns(arrays.to_numpy(tensor), options)


def _columns(array: Array, options: ReadOptions) -> LoadedArray:
    if not options.columns:
        return LoadedArray(array)
    if array.ndim != 2:
        raise Unreadable(f"--column needs a table or a 2-d array, and its shape is {array.shape}")
    positions = options.pick_columns(array.shape[1])
    return LoadedArray(array.take(positions if len(positions) > 1 else positions[0], axis=1))
