"""Wall-clock samples, from the call until the whole device is idle."""

from __future__ import annotations

import functools
import gc
import importlib.util
import operator
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from uniqbench.harness import machine

_COPY_BYTES = {"cpu": 2**28, "cuda": 2**30}
_GPU_FLUSH_BYTES = 2**28  # five times an H100's L2 cache

clock = time.perf_counter
"""Bound before any candidate is imported, so that replacing `time.perf_counter` has no effect on it."""


def gpu_library() -> str:
    """The array library that the harness uses for its own work on a GPU."""
    return "cupy" if importlib.util.find_spec("cupy") else "torch"


@functools.cache
def synchronizer(device: str) -> Callable[[], Any]:
    """A function that returns once every stream of the device is idle."""
    if device == "cpu":
        return lambda: None
    if gpu_library() == "cupy":
        import cupy

        return cupy.cuda.runtime.deviceSynchronize  # some microseconds cheaper than torch's
    import torch

    return torch.cuda.synchronize


def bind_synchronizer() -> None:
    """Looks up the GPU's synchronizer before a candidate can replace it. This does not start CUDA."""
    if gpu_library() in sys.modules:
        synchronizer("cuda")


def once(call: Callable[[], Any], device: str) -> tuple[float, Any]:
    """The seconds that one call takes, and its result, which is freed outside the timing."""
    synchronize, collecting = synchronizer(device), gc.isenabled()
    gc.disable()
    try:
        synchronize()
        start = clock()
        result = call()
        synchronize()
        return clock() - start, result
    finally:
        if collecting:
            gc.enable()


@functools.cache
def flusher(device: str) -> Callable[[], Any]:
    """A function that empties the device's caches, by rewriting a buffer that is larger than they are."""
    library, buffer = _zeros(device, 2 * _largest_cpu_cache() if device == "cpu" else _GPU_FLUSH_BYTES)
    return functools.partial(library.add, buffer, 1, out=buffer)  # a plain fill may bypass the caches


def _zeros(device: str, size: int) -> tuple[Any, Any]:
    """An array library for the device, and a buffer of `size` bytes from it."""
    name = "numpy" if device == "cpu" else gpu_library()
    library, where = importlib.import_module(name), {"device": "cuda"} if name == "torch" else {}
    return library, library.full((size // 8,), 0, dtype=library.int64, **where)


def _largest_cpu_cache() -> int:
    """In bytes; a generous guess where the system does not say."""
    sizes = [path.read_text().strip() for path in Path("/sys/devices/system/cpu/cpu0/cache").glob("*/size")]
    return max((1024 * int(size[:-1]) for size in sizes if size.endswith("K")), default=0) or 2**27


def copy_bandwidth(device: str) -> float:
    """Bytes read plus bytes written, per second, in the best of several copies too large for a cache."""
    import torch

    source = torch.ones(_COPY_BYTES[device] // 8, dtype=torch.int64, device=device)
    copy = functools.partial(torch.zeros_like(source).copy_, source)
    return 2 * source.nbytes / min(once(copy, device)[0] for _ in range(5))


@functools.cache
def peak_bandwidth(device: str) -> float:
    """Bytes a second that no call can move, even from a cache.

    That is twice what every CPU would copy within its own cache, or three times what a GPU copies.
    """
    size, factor = (2**17, 2 * machine.usable_threads()) if device == "cpu" else (2**27, 3)
    copy = functools.partial(operator.setitem, _zeros(device, size)[1], ..., _zeros(device, size)[1])
    return factor * 2 * size / min(once(copy, device)[0] for _ in range(20))


def torch_threads() -> int:
    import torch

    return int(torch.get_num_threads())
