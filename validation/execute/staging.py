"""Puts an input in a library's memory on a device, and watches that memory."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from uniqbench.impls import arrays
from uniqbench.impls.contract import Array

from ..cases import layouts
from ..laws import Violation

M_PERTURB = -6
"""The option of glibc's `mallopt` that makes malloc fill new blocks."""
DIRT = 0xA5
"""The byte that fills freed memory."""
SMALL_BLOCKS = range(8, 1025, 8)
BLOCKS_PER_SIZE = 7
"""NumPy keeps this many freed blocks of each small size."""


class Staged:
    """`x`, the view of `buffer` that `layout` describes, as an array of `library` on `device`."""

    def __init__(
        self, buffer: np.ndarray, shape: tuple[int, ...], layout: str, library: str, device: str
    ) -> None:
        self.library = library
        self._content = buffer.view(np.uint8)
        self.memory: Any
        if arrays.LIBRARIES[library].immutable:  # so there is no memory to watch
            self._device = device
            self._shape = shape
            self.memory = None
            self.fill(buffer)
            return
        where = layouts.placement(layout, shape)
        self.memory, self.x = _VIEWS[library](buffer, shape, where, device)
        self.fill(buffer)
        if layout == "read-only":
            self.x.flags.writeable = False
        self._geometry = _geometry(self.x)

    def fill(self, buffer: np.ndarray) -> None:
        """New contents at the same address, written so that no version counter notices."""
        self._content = buffer.view(np.uint8)
        if self.memory is None:
            self.x = arrays.convert(buffer.reshape(self._shape).copy(), self.library, self._device)
        elif not buffer.size:
            return
        elif self.library == "torch":
            self.memory.data.copy_(arrays.convert(self._content, "torch", "cpu"))
        elif self.library == "cupy":
            self.memory.set(self._content)
        else:
            self.memory[...] = self._content

    def check_untouched(self) -> None:
        if self.memory is None:
            return
        if (now := _geometry(self.x)) != self._geometry:
            raise Violation(
                "input-changed", f"its shape, strides and dtype are now {now[:3]}, or it has moved"
            )
        if self._content.size and not np.array_equal(arrays.to_numpy(self.memory), self._content):
            raise Violation("input-changed", "the input's buffer holds other bytes after the call")


def _numpy_view(buffer: np.ndarray, shape: Any, where: layouts.Placement, device: str) -> tuple[Array, Array]:
    memory = np.empty_like(buffer)
    return memory.view(np.uint8), layouts.view(memory, shape, where)


def _torch_view(buffer: np.ndarray, shape: Any, where: layouts.Placement, device: str) -> tuple[Array, Array]:
    import torch

    memory = torch.empty(where.buffer_length, dtype=getattr(torch, arrays.dtype_of(buffer)), device=device)
    return memory.view(torch.uint8), memory.as_strided(shape, where.strides, where.offset).detach()


def _cupy_view(buffer: np.ndarray, shape: Any, where: layouts.Placement, device: str) -> tuple[Array, Array]:
    import cupy

    memory = cupy.empty(buffer.nbytes, np.uint8)
    size = buffer.itemsize
    backwards = [stride * (n - 1) for stride, n in zip(where.strides, shape, strict=True) if stride < 0]
    start = where.offset + (sum(backwards) if all(shape) else 0)
    carrier = buffer.dtype if buffer.dtype.type.__module__ == "numpy" else np.dtype(f"i{size}")
    x = cupy.ndarray(shape, carrier, memory.data + start * size, tuple(abs(s) * size for s in where.strides))
    if backwards:
        x = x[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in where.strides)]
    return memory, x if carrier is buffer.dtype else x.view(buffer.dtype)


_VIEWS = {"numpy": _numpy_view, "torch": _torch_view, "cupy": _cupy_view}


def _geometry(x: Array) -> tuple[tuple[int, ...], tuple[int, ...], str, int]:
    """Shape, strides in bytes, dtype and address."""
    if arrays.library_of(x) == "torch":
        strides = tuple(stride * x.itemsize for stride in x.stride())
        address = x.data_ptr()
    else:
        strides = x.strides
        address = x.ctypes.data if isinstance(x, np.ndarray) else x.data.ptr
    return tuple(x.shape), strides, arrays.dtype_of(x), address


def overlap(left: np.ndarray, right: np.ndarray) -> bool:
    """Whether two footprints on one device share a byte."""
    try:
        return np.shares_memory(left, right, max_work=10**5)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return False


def footprint(x: Array) -> np.ndarray:
    """A NumPy array over the same addresses, which may be a GPU's: it is compared and never read."""
    if x is None or 0 in x.shape or arrays.library_of(x) == "jax":
        return np.empty(0)
    if isinstance(x, np.ndarray):
        return x
    shape, strides, _, address = _geometry(x)
    interface = {"shape": shape, "strides": strides, "typestr": f"|V{x.itemsize}", "data": (address, True)}
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))


def junk_sizes(elements: int) -> list[int]:
    """Sizes in bytes that the outputs and scratch space for that many elements are likely to reuse."""
    return [*(elements * width for width in (1, 2, 4, 8, 16)), 2**12, 2**16, 2**19]


@contextlib.contextmanager
def dirty_memory(library: str, device: str, elements: int) -> Iterator[None]:
    """Leave junk in the library's free lists; with glibc, have malloc hand out junk as well."""
    xp = sys.modules[library]
    where = {"device": device} if library == "torch" else {}
    small = SMALL_BLOCKS if device == "cpu" else (512, 1024)  # a GPU's pools round sizes up to 512 bytes
    sizes = [*small, *junk_sizes(elements)] * BLOCKS_PER_SIZE
    junk = [xp.full((size,), DIRT, dtype=xp.uint8, **where) for size in sizes]
    del junk
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    try:
        if mallopt:
            mallopt(M_PERTURB, 0xFF ^ DIRT)
        yield
    finally:
        if mallopt:
            mallopt(M_PERTURB, 0)
