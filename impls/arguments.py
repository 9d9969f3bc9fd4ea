"""The contract's errors for bad arguments. Only `check_offsets` reads any data."""

from __future__ import annotations

from .arrays import device_of, dtype_of, library_of
from .contract import (
    REAL_DTYPES,
    REDUCTIONS,
    SIGNED,
    UNSIGNED,
    AnyOptions,
    Array,
    ReduceOptions,
    check_dim,
    check_size,
)


def check_arguments(op: str, x: Array, options: AnyOptions, other: Array | None = None) -> AnyOptions:
    """The options of a built-in operator, with `dim` and `size` as non-negative ints."""
    if op == "reduce_by_key":
        return check_reduction(x, other, options)
    if op == "unique_segments":
        check_segments(x, other)
    if options.dim is not None:
        options = options._replace(dim=check_dim(x.shape, options.dim))
    if options.size is not None:
        options = options._replace(size=check_size(options.size))
    return options


def check_segments(x: Array, offsets: Array | None) -> None:
    library_of(x)  # raises for what is no array, such as a list
    if offsets is None:
        if x.ndim == 0:
            raise ValueError("without offsets, each row of the input is a segment, and a 0-d input has none")
        return
    if x.ndim != 1:
        raise ValueError(f"with offsets, the input must be 1-d, not of shape {tuple(x.shape)}")
    if dtype_of(offsets) not in SIGNED + UNSIGNED:
        raise TypeError(f"offsets must be integers, not {dtype_of(offsets)}")
    if offsets.ndim != 1 or offsets.shape[0] == 0:
        raise ValueError(f"offsets must be 1-d and not empty, not of shape {tuple(offsets.shape)}")
    _check_device("offsets", offsets, "the input", x)


def check_offsets(offsets: Array, length: int) -> None:
    """For a NumPy or CuPy array. `tuned` tests them in compiled code, and calls this only for the message."""
    if (start := int(offsets[0])) != 0:
        raise ValueError(f"offsets must start at 0, not {start}")
    if (falls := offsets[1:] < offsets[:-1]).any():
        at = int(falls.argmax())
        before, after = offsets[at : at + 2].tolist()
        raise ValueError(f"offsets must not decrease: offsets[{at}] is {before}, and the next is {after}")
    if (end := int(offsets[-1])) != length:
        raise ValueError(f"offsets must end at the input's length, {length}, not {end}")


def check_reduction(keys: Array, values: Array, options: ReduceOptions) -> ReduceOptions:
    """The options, with a non-negative dim."""
    library_of(values)  # raises for what is no array, such as a list
    if not isinstance(options.reduce, str) or options.reduce not in REDUCTIONS:
        raise ValueError(f"reduce must be one of {', '.join(REDUCTIONS)}, not {options.reduce!r}")
    if options.dim is None and keys.ndim != 1:
        raise ValueError(f"keys must be 1-d, not of shape {tuple(keys.shape)}: pass dim to compare slices")
    dim = None if options.dim is None else check_dim(keys.shape, options.dim)
    length, shape = keys.shape[dim or 0], tuple(values.shape)
    unknown = shape and any(isinstance(n, float) for n in (length, shape[0]))  # NaN in Dask: checked later
    if shape[:1] != (length,) and not unknown:
        raise ValueError(f"values must have a row for each of the {length} keys, not the shape {shape}")
    if dtype_of(values) not in REAL_DTYPES:
        raise TypeError(f"values must be one of {', '.join(REAL_DTYPES)}, not {dtype_of(values)}")
    _check_device("values", values, "the keys", keys)
    return options._replace(reduce=str(options.reduce), dim=dim)


def _check_device(name: str, array: Array, first_name: str, first: Array) -> None:
    if (found := _place(array)) != (wanted := _place(first)):
        raise ValueError(f"{name} must be on the same device as {first_name}, {wanted}, not on {found}")


def _place(x: Array) -> str:
    """Such as cpu or cuda:1, in any library."""
    device = getattr(x, "device", None)
    index = getattr(device, "id", getattr(device, "index", 0))
    return f"cuda:{index}" if device_of(x) == "cuda" else device_of(x)
