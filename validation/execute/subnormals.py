"""Keeps the checks exact after a candidate has told the CPU to flush subnormals, as -ffast-math builds do."""

from __future__ import annotations

import contextlib
import ctypes
import math
from collections.abc import Iterator
from typing import Any

REMARK = "; the candidate has set the CPU to flush subnormals to zero"
"""Appended to the detail of a failure that flushing may explain."""
_SMALLEST = math.ulp(0.0)


def _modes() -> Any:
    modes = ctypes.create_string_buffer(128)  # larger than any platform's fenv_t
    with contextlib.suppress(AttributeError, OSError, TypeError):  # a system that cannot validate anyway
        ctypes.CDLL(None).fegetenv(modes)
    return modes


_AT_START = _modes()


def flushed() -> bool:
    return _SMALLEST * 2 == 0


@contextlib.contextmanager
def exact() -> Iterator[None]:
    """Runs the block with the process's original floating-point modes, then restores the candidate's."""
    if not flushed():
        yield
        return
    theirs = _modes()
    ctypes.CDLL(None).fesetenv(_AT_START)
    try:
        yield
    finally:
        ctypes.CDLL(None).fesetenv(theirs)
