"""What a call needs of torch or CuPy: its memory, its stream, and the layout of its arrays."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, Protocol

from ...contract import Array


class Library(Protocol):
    """Made for one call, from its input."""

    x: Array
    shape: tuple[int, ...]
    index: int
    """The input's device."""
    stream: int
    int64: Any
    uint8: Any

    def elsewhere(self) -> contextlib.AbstractContextManager[Any] | None:
        """What makes the input's device current, or None if it is."""

    def empty(self, length: int, dtype: Any) -> tuple[Array, int]:
        """A new 1-D array, and its address."""

    def address(self, array: Array) -> int: ...

    def steps(self, array: Array) -> tuple[int, ...]:
        """Strides, in elements."""

    def head(self, array: Array, length: int) -> Array:
        """The start of a 1-D array that this call made."""

    def shaped(self, array: Array, shape: tuple[int, ...]) -> Array:
        """Such an array in another shape."""

    def moveaxis(self, array: Array, source: int, target: int) -> Array: ...

    def contiguous(self, array: Array) -> Array: ...


@functools.cache
def torch_allocator() -> Callable[[tuple[int, ...], tuple[int, ...], Any], Array]:
    """From shape, strides and dtype to a tensor on the current device.

    Inductor's own function takes a third of the public one's time, as it skips the dispatcher.
    """
    torch = sys.modules["torch"]
    try:
        return torch._C._dynamo.guards._empty_strided_cuda
    except AttributeError:
        return lambda shape, steps, dtype: torch.empty_strided(shape, steps, dtype=dtype, device="cuda")


class Torch:
    def __init__(self, x: Array) -> None:
        torch = sys.modules["torch"]

        if x.layout != torch.strided:
            raise TypeError(f"expected a dense tensor, not {x.layout}")
        if x.requires_grad or x.is_conj() or x.is_neg():
            x = x.detach().resolve_conj().resolve_neg()
        self.x, self._torch, self._allocate, self.index = x, torch, torch_allocator(), x.get_device()
        # The public torch.cuda.current_stream builds an object, which costs a tenth of a small call.
        self.stream: int = torch._C._cuda_getCurrentRawStream(self.index)
        self.shape, self.int64, self.uint8 = x.shape, torch.int64, torch.uint8

    def elsewhere(self) -> contextlib.AbstractContextManager[Any] | None:
        return None if self._torch._C._cuda_getDevice() == self.index else self._torch.cuda.device(self.index)

    def empty(self, length: int, dtype: Any) -> tuple[Array, int]:
        array = self._allocate((length,), (1,), dtype)
        return array, array.data_ptr()

    def address(self, array: Array) -> int:
        return array.data_ptr()

    def steps(self, array: Array) -> tuple[int, ...]:
        return array.stride()

    def head(self, array: Array, length: int) -> Array:
        return array.resize_(length)

    def shaped(self, array: Array, shape: tuple[int, ...]) -> Array:
        return array.resize_(shape)  # half the cost of a view

    def moveaxis(self, array: Array, source: int, target: int) -> Array:
        return array.movedim(source, target)

    def contiguous(self, array: Array) -> Array:
        return array.contiguous()


class Cupy:
    def __init__(self, x: Array) -> None:
        import cupy

        self.x, self._cupy, self.index = x, cupy, x.device.id
        self.stream: int = cupy.cuda.get_current_stream(self.index).ptr
        self.shape, self.int64, self.uint8 = x.shape, cupy.dtype("int64"), cupy.dtype("uint8")

    def elsewhere(self) -> contextlib.AbstractContextManager[Any] | None:
        return (
            None if self._cupy.cuda.runtime.getDevice() == self.index else self._cupy.cuda.Device(self.index)
        )

    def empty(self, length: int, dtype: Any) -> tuple[Array, int]:
        array = self._cupy.empty(length, dtype)
        return array, array.data.ptr

    def address(self, array: Array) -> int:
        return array.data.ptr

    def steps(self, array: Array) -> tuple[int, ...]:
        return tuple(stride // array.itemsize for stride in array.strides)

    def head(self, array: Array, length: int) -> Array:
        return array[:length]

    def shaped(self, array: Array, shape: tuple[int, ...]) -> Array:
        return array.reshape(shape)

    def moveaxis(self, array: Array, source: int, target: int) -> Array:
        return self._cupy.moveaxis(array, source, target)

    def contiguous(self, array: Array) -> Array:
        return self._cupy.ascontiguousarray(array)


def library_for(x: Array) -> Library:
    return Torch(x) if hasattr(x, "is_cuda") else Cupy(x)
