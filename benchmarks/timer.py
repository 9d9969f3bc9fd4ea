"""Wall-clock samples, from the call until the whole device is idle."""

from __future__ import annotations

import functools
import gc
import importlib.util
import time
from collections.abc import Callable
from typing import Any

_WARM_UP = 0.005  # seconds; lets the last rival's threads stop spinning and the clocks rise
_COPY_BYTES = {"cpu": 2**28, "cuda": 2**30}


@functools.cache
def synchronizer(device: str) -> Callable[[], Any]:
    """A function that returns once every stream of the device is idle."""
    if device == "cpu":
        return lambda: None
    if importlib.util.find_spec("cupy"):
        import cupy

        return cupy.cuda.runtime.deviceSynchronize  # some microseconds cheaper than torch's
    import torch

    return torch.cuda.synchronize


def once(call: Callable[[], Any], device: str) -> tuple[float, Any]:
    """The seconds that one call takes, and its result, which is freed outside the timing."""
    synchronize, clock, collecting = synchronizer(device), time.perf_counter, gc.isenabled()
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


def burst(call: Callable[[], Any], device: str, estimate: float, seconds: float, most: int) -> list[float]:
    """One to `most` samples in about `seconds`, after a warm-up unless a call takes much of that time."""
    start = time.perf_counter()
    while estimate < seconds / 4 and time.perf_counter() - start < min(_WARM_UP, seconds / 4):
        once(call, device)
    samples = [once(call, device)[0]]
    while len(samples) < most and time.perf_counter() - start + samples[-1] < seconds:
        samples.append(once(call, device)[0])
    return samples


def copy_bandwidth(device: str) -> float:
    """Bytes read plus bytes written, per second, in the best of several copies too large for a cache."""
    import torch

    source = torch.ones(_COPY_BYTES[device] // 8, dtype=torch.int64, device=device)
    copy = functools.partial(torch.zeros_like(source).copy_, source)
    return 2 * source.nbytes / min(once(copy, device)[0] for _ in range(5))
