"""Reads a user's own array from a file. Nothing in a file is ever run as code."""

from __future__ import annotations

from pathlib import Path
from tokenize import TokenError

import numpy as np

from .generators import Data

_NPY_MAGIC = b"\x93NUMPY"


class InputError(ValueError):
    """A file that cannot serve as input. The message is one line that names the file and the cause."""


def read_array(path: str | Path) -> Data:
    """The numeric array in a .npy file, mapped read-only rather than loaded."""
    try:
        with open(path, "rb") as file:
            magic = file.read(len(_NPY_MAGIC))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if magic != _NPY_MAGIC:
        raise InputError(f"{path}: {'not a .npy file' if magic else 'empty file'}; write one with numpy.save")
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError, SyntaxError, TokenError, TypeError, OverflowError) as error:
        raise InputError(f"{path}: {_cause(error)}") from error
    if array.dtype.kind not in "biufc":
        raise InputError(f"{path}: holds {array.dtype} values, not numbers")
    return np.asarray(array)


def _cause(error: Exception) -> str:
    text = " ".join(str(error).split())
    if "Python objects" in text:
        return "holds pickled Python objects, which are never loaded"
    if "mmap length" in text:
        return "truncated: shorter than its header says"
    return f"damaged .npy file ({text})"
