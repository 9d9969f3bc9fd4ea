"""What a call needs of torch or CuPy: its memory, its stream, and the layout of its arrays."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, Protocol

from ...contract import Array
from ...lazy_import import import_module

Dims = tuple[int, ...]


class Library(Protocol):
    """The native code calls the three functions directly, so they are compiled ones wherever possible."""

    empty: Callable[[Dims, Dims, Any], Array]
    """From shape, row-major strides and dtype to a new array on the current device."""
    address: Callable[[Array], int]
    head: Callable[[Array, Dims, Dims, int], Array]
    """The leading elements of an array that this call made, from their shape, strides and a zero. No view."""
    int64: Any
    uint8: Any
    uint64: Any
    float64: Any
    graph_safe: bool
    """Whether memory that is freed while a CUDA graph is captured stays reserved for that graph."""

    def __hash__(self) -> int: ...

    def describe(self, x: Array) -> tuple[Array, Dims, int, int, bool]:
        """`x` with plain contents, its strides in elements, its device, the stream, and "it is current"."""

    def on_device(self, index: int) -> contextlib.AbstractContextManager[Any]: ...

    def moveaxis(self, array: Array, source: int, target: int) -> Array: ...

    def contiguous(self, array: Array) -> Array: ...

    def wants_repeatable(self) -> bool:
        """Whether the user has asked for float sums that repeat bit for bit."""


class Torch:
    graph_safe = True

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self.int64, self.uint8, self._strided = torch.int64, torch.uint8, torch.strided
        self.address, self.devices = torch.Tensor.data_ptr, torch.cuda.device_count()
        self.uint64, self.float64 = torch.uint64, torch.float64
        private = import_module("...torch_private", __package__)
        self.empty, self.head, self.stream, self.current_device = private.cuda_functions()

    def describe(self, x: Array) -> tuple[Array, Dims, int, int, bool]:
        if x.layout is not self._strided:
            raise TypeError(f"expected a dense tensor, not {x.layout}")
        if x.is_neg() or x.is_conj():
            x = x.detach().resolve_conj().resolve_neg()
        index = x.get_device()
        return x, x.stride(), index, self.stream(index), self.current_device() == index

    def on_device(self, index: int) -> contextlib.AbstractContextManager[Any]:
        return self._torch.cuda.device(index)

    def moveaxis(self, array: Array, source: int, target: int) -> Array:
        return array.movedim(source, target)

    def contiguous(self, array: Array) -> Array:
        return array.contiguous()

    def wants_repeatable(self) -> bool:
        return bool(self._torch.are_deterministic_algorithms_enabled())


class Cupy:
    graph_safe = False

    def __init__(self) -> None:
        self._cupy = cupy = sys.modules["cupy"]
        self.int64, self.uint8 = cupy.dtype("int64"), cupy.dtype("uint8")
        self.uint64, self.float64 = cupy.dtype("uint64"), cupy.dtype("float64")
        self.empty: Callable[[Dims, Dims, Any], Array] = lambda shape, _, dtype: cupy.ndarray(shape, dtype)
        self.address: Callable[[Array], int] = operator.attrgetter("data.ptr")
        self.head: Callable[[Array, Dims, Dims, int], Array] = self._head

    def _head(self, array: Array, shape: Dims, *_: object) -> Array:
        """Takes over the memory. A slice would be a view, which does not own its data."""
        return self._cupy.ndarray(shape, array.dtype, array.data)

    def describe(self, x: Array) -> tuple[Array, Dims, int, int, bool]:
        cuda, index, width = self._cupy.cuda, x.device.id, x.itemsize
        if any(stride % width for stride in x.strides):
            x = x.copy()
        steps = tuple(stride // width for stride in x.strides)
        return x, steps, index, cuda.get_current_stream(index).ptr, cuda.runtime.getDevice() == index

    def on_device(self, index: int) -> contextlib.AbstractContextManager[Any]:
        return self._cupy.cuda.Device(index)

    def moveaxis(self, array: Array, source: int, target: int) -> Array:
        return self._cupy.moveaxis(array, source, target)

    def contiguous(self, array: Array) -> Array:
        return self._cupy.ascontiguousarray(array)

    def wants_repeatable(self) -> bool:
        return False


@functools.cache
def _library_for(array_type: type) -> Library:
    return Torch() if hasattr(array_type, "is_cuda") else Cupy()


library_for: Callable[[type], Library] = _library_for
