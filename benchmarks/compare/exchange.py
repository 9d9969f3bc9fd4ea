"""Hands arrays between processes whose versions of NumPy may differ."""

from __future__ import annotations

import numpy as np

from uniqbench.impls.arrays import numpy_dtype

from ..generators import Data

Parcel = tuple[str, str]
"""A file and a dtype's name; .npy alone cannot name bfloat16 or float8."""


def save(array: Data, path: str) -> Parcel:
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    with open(path, "wb") as file:
        np.save(file, array.view(f"V{array.itemsize}"), allow_pickle=False)
    return path, array.dtype.name


def load(parcel: Parcel) -> Data:
    path, dtype = parcel
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False)).view(numpy_dtype(dtype))
