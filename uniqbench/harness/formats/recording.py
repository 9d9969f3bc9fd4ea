"""The format of a recording: a folder with a summary, and a .safetensors file for each call."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from uniqbench.impls.arrays import numpy_dtype
from uniqbench.impls.contract import ALL_DTYPES, CONSECUTIVE, NON_NUMERIC, UNIQUE, Array

from . import RECORDING, FormatError, parse, store

SUMMARY = "recording.json"
SUFFIX = ".safetensors"
METADATA_KEY = "uniqbench"

# The names that .safetensors gives to dtypes. An input of any other is stored as bytes, along one more axis.
_DTYPE_CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
}


class Call(NamedTuple):
    """What a file's metadata says of the call whose input it holds."""

    op: str
    dim: int | None
    sorted: bool
    return_inverse: bool
    return_counts: bool
    device: str
    site: str
    """The caller's file name and line. A file of an installed package has its path within the package."""
    library: str = "torch"
    """Whose function the program called. Release 0.2 stored neither this nor `dtype`."""
    dtype: str = ""

    @property
    def is_stored_as_bytes(self) -> bool:
        return bool(self.dtype) and self.dtype not in _DTYPE_CODES


def is_in_library(site: str) -> bool:
    """Only such a site has a folder in its name."""
    return "/" in site


def can_hold(x: Array, call: Call) -> bool:
    """Whether `bench` could replay the call: it takes strings and dates only flat, and without NaT."""
    if not call.dtype.startswith(NON_NUMERIC):
        return call.dtype in ALL_DTYPES
    has_nat = x.dtype.kind == "M" and (x != x).any()
    return call.dim is None and x.itemsize > 0 and not has_nat


def write_call(path: Path, call: Call, x: Array) -> None:
    """`x` is a NumPy array with the input's bits. The safetensors package is not needed to record."""
    if os.path.lexists(path):
        raise FileExistsError(f"{path} exists")
    shape = [x.size] if call.dtype.startswith(NON_NUMERIC) else list(x.shape)
    if call.is_stored_as_bytes:
        shape.append(x.itemsize)
    tensor = {"dtype": _DTYPE_CODES.get(call.dtype, "U8"), "shape": shape, "data_offsets": [0, x.nbytes]}
    header = json.dumps({"__metadata__": {METADATA_KEY: encode(call._asdict())}, "input": tensor}).encode()
    header += b" " * (-len(header) % 8)  # aligns the data
    with store.replacing(path) as partial, partial.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.write(x.astype(x.dtype.newbyteorder("<"), copy=False).ravel().view("u1"))


def restore_dtype(stored: Array, call: Call) -> Array:
    """The input of a call, from the array in its file."""
    if not call.is_stored_as_bytes:
        return stored
    try:
        if call.dtype in ALL_DTYPES or call.dtype.startswith(NON_NUMERIC):
            return stored.view(numpy_dtype(call.dtype)).squeeze(-1)
    except (TypeError, ValueError):
        pass
    raise FormatError(f"its input cannot be read as {call.dtype!r}")


def encode(fields: Mapping[str, Any]) -> str:
    return json.dumps(RECORDING.new(**fields))


def _decode(text: str | bytes, types: Mapping[str, Any]) -> dict[str, Any]:
    """The fields named in `types`."""
    try:
        document = {**Call._field_defaults, **RECORDING.open(parse(text))}
    except FormatError as error:
        raise FormatError(f"the description of the recording cannot be read: {error}") from None
    for name, kind in types.items():
        if name not in document or not isinstance(document[name], kind):
            raise FormatError(f"the description of the recording has no valid {name!r}")
    return {name: document[name] for name in types}


def is_recording(path: Path) -> bool:
    return (path / SUMMARY).is_file()


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"[0-9]*{SUFFIX}"))


def summary_of(folder: Path) -> dict[str, Any]:
    """`left_out` counts calls by reason. Unless `complete`, those counts are lower bounds."""
    return _decode((folder / SUMMARY).read_bytes(), {"complete": bool, "left_out": dict})


def about(path: Path) -> dict[str, Any]:
    """For a recorded call: its `site` and `library`, and how many `calls` it stands for. Otherwise empty."""
    if (call := call_in(path)) is None:
        return {}
    calls = RECORDING.read(path.with_name(SUMMARY)).get("calls", {}) if is_recording(path.parent) else {}
    return {"site": call.site, "library": call.library, "calls": calls.get(path.name.partition("-")[0], 1)}


def describe(left_out: Mapping[str, int]) -> str:
    return "; ".join(f"{count} {reason}" for reason, count in left_out.items())


def describe_missed(workers: int) -> str:
    return f"calls in {workers} of the program's workers are not recorded, as they started before the block"


def gaps(folder: Path) -> list[str]:
    """What the recording lacks, in words."""
    summary = summary_of(folder)
    found = []
    if not summary["complete"]:
        found.append("the program did not finish this recording")
    if summary["left_out"]:
        found.append(f"calls left out: {describe(summary['left_out'])}")
    if missed := RECORDING.read(folder / SUMMARY).get("missed_workers"):
        found.append(describe_missed(missed))
    return found


def call_in(path: Path) -> Call | None:
    """The recorded call in a file, or None if it holds none. The file's reader reports any damage."""
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        return None
    try:
        with safe_open(path, framework="numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
    except (SafetensorError, OSError):
        return None
    if text is None:
        return None
    types = (str, int | None, bool, bool, bool, str, str, str, str)
    call = Call(**_decode(text, dict(zip(Call._fields, types, strict=True))))
    if call.op not in (UNIQUE.name, CONSECUTIVE.name):
        raise FormatError(f"a recording of an unknown operator, {call.op!r}")
    return call
