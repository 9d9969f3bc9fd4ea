"""Gives a timed process a random memory layout.

Where data lies changes a call's time, through alignment, cache conflicts and page faults. The children of
one fork server inherit its layout, and what they load moves it in the same way each time, so the length of a
path could favour one side in every process. A random layout turns that bias into noise, which the spread
between processes then shows.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import operator
import random
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_HEAP_BLOCKS, _HEAP_BLOCK_BITS = 256, 20  # blocks of up to 1 MiB, never written to
_OBJECTS, _OBJECT_BYTES = 4096, 512  # Python has its own allocator for objects up to this size
_MAPPINGS, _MAPPING_PAGES = 16, 512
_STACK_FRAMES = 64  # of about 100 bytes each, so together over a page
_SPARE_BYTES, _SPARE_BLOCK = 2**25, 2**14

_random = random.SystemRandom()  # has no state for a fork to copy or for a candidate to seed
_padding: list[object] = []
_heap_padding: list[int] = []


def call(function: Callable[..., T], *arguments: Any) -> T:
    """The function's result. The first call gives the process its random layout."""
    # Each `operator.call` calls the next, which deepens the C stack and adds nothing to a traceback.
    nested: list[Any] = [operator.call] * _randomise()
    result: T = operator.call(*nested, function, *arguments)
    return result


def prepare_heap() -> None:
    """For just before the timed calls: a new random layout, with free memory whose pages are already mapped.

    Loading and checking leave different free blocks on each side. They decide for how many calls the heap
    keeps growing, above all under aligned allocations such as torch's, and each new page costs a fault.
    """
    _pad_heap()
    blocks = [bytearray(_SPARE_BLOCK) for _ in range(_SPARE_BYTES // _SPARE_BLOCK)]  # written with zeros
    blocks.clear()


@functools.cache
def _randomise() -> int:
    """Pads each allocator's memory. Returns a depth for the stack."""
    _pad_heap()
    objects = [bytes(_random.randrange(_OBJECT_BYTES)) for _ in range(_OBJECTS)]
    _random.shuffle(objects)
    _padding.extend(objects[: _OBJECTS // 2])
    for _ in range(_MAPPINGS):  # these move the libraries and the large blocks that are mapped later
        _padding.append(mmap.mmap(-1, mmap.PAGESIZE * _random.randint(1, _MAPPING_PAGES)))
    return _random.randrange(_STACK_FRAMES)


def _pad_heap() -> None:
    """Allocates blocks of every magnitude and frees half, which moves the heap's gaps as well as its end."""
    libc = ctypes.CDLL(None)
    libc.malloc.argtypes, libc.malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
    libc.free.argtypes, libc.free.restype = [ctypes.c_void_p], None
    while _heap_padding:
        libc.free(_heap_padding.pop())
    for _ in range(_HEAP_BLOCKS):
        _heap_padding.append(libc.malloc(int(2 ** _random.uniform(4, _HEAP_BLOCK_BITS))))
    _random.shuffle(_heap_padding)
    for _ in range(_HEAP_BLOCKS // 2):
        libc.free(_heap_padding.pop())
