"""Keeps other programs' use of the cores out of the samples, as far as Linux allows."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable
from os import pread
from time import process_time, thread_time  # bound before a candidate can replace them
from typing import Any

from . import timer


@functools.cache
def _schedstat() -> int | None:
    try:
        return os.open("/proc/thread-self/schedstat", os.O_RDONLY)
    except OSError:
        return None


def _totals() -> tuple[float, float]:
    """The seconds that this thread has waited for a core, and that our other threads have had one."""
    waited = 0 if (file := _schedstat()) is None else int(pread(file, 128, 0).split()[1])
    return waited / 1e9, process_time() - thread_time()


def move_to(core: int) -> None:
    """Puts this thread on that core, modulo the usable ones, and leaves it free to move again."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, [cores[core % len(cores)]])
            os.sched_setaffinity(0, cores)


def once(call: Callable[[], Any], device: str) -> tuple[float, Any]:
    """`timer.once`, less the waiting that the call's own threads cannot have caused.

    A GPU works on while its caller waits, so there nothing is taken out.
    """
    if device != "cpu":
        return timer.once(call, device)
    start, before = timer.clock(), _totals()
    seconds, result = timer.once(call, device)
    waited, others = (now - then for now, then in zip(_totals(), before, strict=True))
    # From the outer span, since some of the waiting may have fallen outside the inner one.
    rest = timer.clock() - start - (waited - max(others, 0))
    return (rest if 0 < rest < seconds else seconds), result


def prolonged(call: Callable[[], Any], device: str, share: float) -> Callable[[], Any]:
    """`call`, followed by busy work for that share of its time: a planted slowdown, for calibration."""
    clock = thread_time if device == "cpu" else timer.clock

    def slower() -> Any:
        seconds, result = once(call, device)
        end = clock() + seconds * share
        while clock() < end:
            pass
        return result

    return slower
