"""The most memory that a block of code holds at once, above what was held before it."""

from __future__ import annotations

import contextlib
import ctypes
import re
import sys
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_TOLERANCE = 2**22  # bytes


@dataclass
class Peak:
    bytes: int | None = None
    """Set when the block ends; None where it cannot be measured."""
    hidden: int = 0
    """Bytes that allocators held beforehand, and so could have handed out unseen."""

    def working_bytes(self, bytes_out: int) -> int | None:
        """The peak beyond a call's outputs, or None unless it is known to be close to the truth."""
        if self.bytes is None or self.hidden > max(_TOLERANCE, self.bytes / 8):
            return None
        if self.bytes < bytes_out - _TOLERANCE:  # even the outputs came from an allocator that is not watched
            return None
        return max(0, self.bytes - bytes_out)


def watch(device: str, library: str, expected: int = 0) -> contextlib.AbstractContextManager[Peak]:
    """`expected` is the part of `held()` that is known not to be an allocator's spare memory."""
    if library == "jax":  # its allocator keeps what it frees, and its peak cannot be reset
        return contextlib.nullcontext(Peak())
    if device == "cpu":
        return _resident(expected)
    return _pooled()


def traced(call: Callable[[], Any]) -> int:
    """The exact peak of a call that allocates only where tracemalloc sees it. Tracing slows the call."""
    tracemalloc.stop()  # forgets whatever was traced before
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def trim_heap() -> bool:
    """Makes malloc return its free pages to the system. False where it cannot, since it is not glibc's."""
    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    except (OSError, AttributeError):
        return False
    return True


def held() -> int:
    """The resident bytes that no file backs, once the heap is trimmed. 0 where that cannot be measured."""
    try:
        return _status("RssAnon") if trim_heap() else 0
    except (OSError, IndexError):
        return 0


@contextlib.contextmanager
def _resident(expected: int) -> Iterator[Peak]:
    """Linux's high-water mark of resident pages, less the code and files that were paged in.

    It sees every allocator take new pages, but not reuse those that it has kept, as jemalloc and mimalloc do.
    """
    held_before = held()
    peak = Peak(hidden=held_before - expected)
    if not (held_before and _reset_high_water()):
        yield peak
        return
    before = _status("VmRSS") - _status("RssFile")
    yield peak
    peak.bytes = max(0, _status("VmHWM") - _status("RssFile") - before)


def _reset_high_water() -> bool:
    try:
        Path("/proc/self/clear_refs").write_text("5")
        return _status("VmHWM") - _status("VmRSS") < _TOLERANCE  # sandboxes accept the write and ignore it
    except (OSError, IndexError):
        return False


def _status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


@contextlib.contextmanager
def _pooled() -> Iterator[Peak]:
    """The peaks of torch's and CuPy's allocators, added."""
    peak, torch = Peak(), sys.modules.get("torch")
    cuda = torch.cuda if torch and torch.cuda.is_initialized() else None
    if cuda:
        cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated() if cuda else 0
    hook = _cupy_hook() if "cupy" in sys.modules else None
    with hook or contextlib.nullcontext():
        yield peak
    peak.bytes = (cuda.max_memory_allocated() - before if cuda else 0) + (hook.peak if hook else 0)


def _cupy_hook() -> Any:
    import cupy

    class HighWater(cupy.cuda.MemoryHook):
        name = "uniqbench"
        held = peak = 0

        def malloc_postprocess(self, mem_size: int, **_: Any) -> None:
            self.held += mem_size
            self.peak = max(self.peak, self.held)

        def free_postprocess(self, mem_size: int, **_: Any) -> None:
            self.held -= mem_size

    return HighWater()
