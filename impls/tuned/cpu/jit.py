"""How kernels are compiled and cached.

Numba takes its time over every function, slice and array that it meets. So kernels work through raw
pointers, the smallest helpers are intrinsics, and only the loops that vectorise are compiled for each width.
"""

from __future__ import annotations

import functools
import types
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import cfunc, njit
from numba.extending import register_jitable

BLOCK = 512
"""Rows that a kernel takes at a time, so that its buffers stay in the L1 cache."""

# Kernels allocate nothing, so they can do without reference counting.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}

# Numba notices edits to a kernel's own file only, not to the helpers that it calls.
_HERE = Path(__file__).parent
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, [*sorted(_HERE.glob("*.py")), _HERE.parent / "keys.py"])))


def kernel(function: Callable[..., Any], *widths: int) -> Any:
    """Compile on first use, for calls from Python without the GIL. Always call it with the same types."""
    return _cached(functools.partial(njit, nogil=True, no_cfunc_wrapper=True), function, widths)


def kernel_by_width(function: Callable[..., Any]) -> Callable[..., Any]:
    """Kernels for arrays of several widths: `function(*widths)` is the one to call."""
    return functools.cache(functools.partial(kernel, function))


def callback(function: Callable[..., Any], signature: Any, width: int) -> Any:
    """Compile now, for kernels to call at its `address`. It must be kept alive."""
    return _cached(functools.partial(cfunc, signature), function, (width,))


def helper(function: Callable[..., Any]) -> Any:
    """A function for kernels to call."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A helper for inner loops."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def _cached(compiler: Callable[..., Any], function: Any, widths: tuple[int, ...]) -> Any:
    # Each width gets a name, and so cache files, of its own. Processes that add different signatures to
    # one name at once can overwrite each other's code.
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = "_".join([function.__name__, *map(str, widths), f"{_SOURCES:08x}"])
    try:
        return compiler(cache=True, **_OPTIONS)(copy)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return compiler(**_OPTIONS)(copy)
