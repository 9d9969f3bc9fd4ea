"""CUDA streams, in torch and in CuPy."""

from __future__ import annotations

import functools
import sys
from typing import Any

from uniqbench.impls.contract import Array

STALL_CYCLES = 5_000_000
"""About 3 ms: far longer than a launch takes to start."""
DEFAULT_STREAM_STALLS = (1, 3 * STALL_CYCLES)
"""Work that is wrongly sent to the default stream starts too early after the first, and ends too late after
the second."""

WAIT = {"torch": "torch.cuda.synchronize()", "cupy": "cupy.cuda.runtime.deviceSynchronize()"}
"""What `synchronize` does, as a line of a reproducer."""
SPIN = (
    'extern "C" __global__ void spin(long long cycles) '
    "{ long long start = clock64(); while (clock64() - start < cycles) {} }"
)


def synchronize(library: str) -> None:
    """Wait for the whole device, and raise what any kernel has raised."""
    if library == "torch":
        sys.modules["torch"].cuda.synchronize()
    elif library == "cupy":
        sys.modules["cupy"].cuda.runtime.deviceSynchronize()


def side_stream(library: str) -> Any:
    """A context in which work goes to a stream that does not wait for the default one."""
    cuda = sys.modules[library].cuda
    return cuda.stream(cuda.Stream()) if library == "torch" else cuda.Stream(non_blocking=True)


def stall(library: str, cycles: int) -> None:
    """Keep the current stream busy."""
    if library == "torch":
        sys.modules["torch"].cuda._sleep(cycles)
    else:
        _spin()((1,), (1,), (sys.modules["cupy"].int64(cycles),))


@functools.cache
def _spin() -> Any:
    return sys.modules["cupy"].RawKernel(SPIN, "spin")


def copy(x: Array) -> Array:
    """A copy queued on the current stream. Anything but an array is left for the laws to reject."""
    method = getattr(x, "clone", None) or getattr(x, "copy", None)
    return x if method is None else method()
