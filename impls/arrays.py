"""Names, and moves between, the array libraries. A library is imported only once it is needed."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any, NamedTuple

from .availability import missing_package
from .contract import AnyResult, Array
from .lazy_import import import_module


class LibraryTraits(NamedTuple):
    """What the harness has to allow for in an array library."""

    immutable: bool = False
    """Its arrays cannot be written or viewed, and it manages its own memory and streams."""
    compiles_each_shape: bool = False


LIBRARIES = {
    "torch": LibraryTraits(),
    "numpy": LibraryTraits(),
    "cupy": LibraryTraits(),
    "jax": LibraryTraits(immutable=True, compiles_each_shape=True),
}
"""The libraries that a backend may use."""

_CLASSES = {"torch": "Tensor", "numpy": "ndarray", "cupy": "ndarray", "jax": "Array", "dask.array": "Array"}
_NOT_IN_NUMPY = ("bfloat16", "float8")


def library_of(x: object) -> str:
    """torch, numpy, cupy, jax or dask; TypeError for anything else."""
    for module, name in _CLASSES.items():
        if isinstance(x, getattr(sys.modules.get(module), name, ())):
            return module.partition(".")[0]
    raise TypeError(f"expected a torch, NumPy or CuPy array, not {type(x).__name__}")


def is_dask(x: object) -> bool:
    return isinstance(x, getattr(sys.modules.get("dask.array"), "Array", ()))


def device_of(x: Array) -> str:
    library = library_of(x)
    if library == "torch":
        return str(x.device.type)
    if library == "jax":
        return "cpu" if x.device.platform == "cpu" else "cuda"
    return "cuda" if library == "cupy" else "cpu"


def dtype_of(x: Array) -> str:
    """The dtype's name, the same in every library."""
    return dtype_name(x.dtype)


@functools.cache
def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def numpy_dtype(name: str) -> Any:
    """The NumPy dtype of that name; bfloat16 and float8 come from ml_dtypes."""
    import numpy as np

    if name.startswith(_NOT_IN_NUMPY):
        if reason := missing_package("ml_dtypes"):  # uniqbench-lite does not require it
            raise RuntimeError(f"this call on {name} {reason}")
        return np.dtype(getattr(import_module("ml_dtypes"), name))
    if name.startswith("str"):  # NumPy names strings by their bits, but does not read such names
        return np.dtype((np.str_, int(name.removeprefix("str")) // 32))
    return np.dtype(name)


def to_numpy(x: Array) -> Array:
    """`x` on the host; a view if it is there already."""
    return convert(x, "numpy", "cpu")


def convert(x: Array, library: str, device: str) -> Array:
    """`x` as an array of `library` on `device`.

    On one device the result shares `x`'s memory and strides, unless the target cannot express them
    (JAX has no strides; torch has no negative ones, and no foreign byte order). A move makes it contiguous.
    A Dask array stays as it is: only its owner may decide to load it.
    """
    if (library, device) in (("numpy", "cuda"), ("cupy", "cpu")):
        raise ValueError(f"{library} has no arrays on {device}")
    source, home = library_of(x), device_of(x)
    if (source, home) == (library, device) or source == "dask":
        return x
    if source == "jax":
        x = _from_jax(x, home)
    elif source == "torch":
        x = x.detach().resolve_conj().resolve_neg()
        if library == "torch":
            return x.contiguous().to(device)
        x = _from_torch(x if home == device else x.cpu())
    if device == "cpu" and library_of(x) == "cupy":
        x = _carrier(x).get().view(x.dtype)
    if library == "torch":
        return _to_torch(x, device)
    if library == "jax":
        return _to_jax(x, device)
    if library == "cupy" and library_of(x) == "numpy":
        import cupy

        return cupy.asarray(_carrier(_plain(x)), order="C").view(x.dtype.newbyteorder("="))
    return x


def with_byte_order_of(x: Array, result: AnyResult) -> AnyResult:
    """Values that come from a byte-swapped NumPy array keep its byte order, as in `numpy.unique`."""
    if library_of(x) != "numpy" or x.dtype.isnative or result._fields[0] == "total":
        return result
    return result._make([result[0].astype(x.dtype), *result[1:]])


def _carrier(x: Array) -> Array:
    """A NumPy or CuPy array in a dtype that every library can exchange."""
    return x.view(f"int{8 * x.itemsize}") if dtype_of(x).startswith(_NOT_IN_NUMPY) else x


def _plain(x: Array) -> Array:
    """`x`, copied if its layout is one that only NumPy and CuPy can express."""
    if x.dtype.isnative and all(stride >= 0 and stride % x.itemsize == 0 for stride in x.strides):
        return x
    return x.astype(x.dtype.newbyteorder("="), order="C")


def _from_torch(x: Array) -> Array:
    import torch

    name = dtype_of(x)
    if name.startswith(_NOT_IN_NUMPY):
        return _from_torch(x.view(getattr(torch, f"int{8 * x.itemsize}"))).view(numpy_dtype(name))
    if not x.is_cuda:
        return x.numpy()
    import cupy

    return cupy.from_dlpack(x)


def _to_torch(x: Array, device: str) -> Array:
    import warnings

    import torch

    bits = _carrier(_plain(x))
    if library_of(x) == "cupy":
        tensor = torch.from_dlpack(bits)
    elif bits.flags.writeable:  # changing the filters would repeat the program's once-only warnings
        tensor = torch.from_numpy(bits)
    else:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            tensor = torch.from_numpy(bits)
    if device != "cpu" and library_of(x) == "numpy":
        tensor = tensor.contiguous().to(device)
    return tensor.view(getattr(torch, dtype_of(x)))


def _from_jax(x: Array, device: str) -> Array:
    if device == "cpu":
        import numpy as np

        return np.asarray(x)
    import torch

    return _from_torch(torch.from_dlpack(x))


def _to_jax(x: Array, device: str) -> Array:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU
    import jax

    with jax.enable_x64(True):
        if library_of(x) == "cupy":
            return jax.dlpack.from_dlpack(_to_torch(x, device).contiguous())
        return jax.device_put(_plain(x), jax.devices(device)[0])


def part_dtype(dtype: str) -> Any:
    """The dtype itself, or that of a complex number's parts."""
    return import_module("numpy").empty(0, numpy_dtype(dtype)).real.dtype


def finfo(dtype: Any) -> Any:
    """`np.finfo`, for bfloat16 and float8 too."""
    return import_module("numpy" if dtype.type.__module__ == "numpy" else "ml_dtypes").finfo(dtype)
