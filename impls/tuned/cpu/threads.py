"""Spreads kernels over cores. Plain threads, since Numba's own layers are not both fork- and thread-safe."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

GRAIN = 1 << 17
"""The fewest words of a light pass that repay waking a thread."""
_MAX_ROWS = (1 << 32) - 1  # a part's counters have 32 bits
_SETTING = "UNIQBENCH_NUM_THREADS"

_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(os.cpu_count(), "uniqbench")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def count() -> int:
    """UNIQBENCH_NUM_THREADS, else torch's setting if torch is loaded, else the cores this process may use."""
    if setting := os.environ.get(_SETTING):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"{_SETTING} must be a positive integer, not {setting!r}")
        return int(setting)
    if from_torch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return int(from_torch())
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split(rows: int, weight: float = 1, most: int = sys.maxsize) -> list[tuple[int, int]]:
    """Up to `most` consecutive (start, stop) parts of `rows`, each row costing `weight` light words."""
    if rows * weight < 2 * GRAIN:
        return [(0, rows)]
    parts = max(min(count(), int(rows * weight / GRAIN), most, rows), -(-rows // _MAX_ROWS))
    return list(itertools.pairwise(rows * part // parts for part in range(parts + 1)))


def numbered(rows: int, weight: float = 1, most: int = sys.maxsize) -> list[tuple[int, int, int]]:
    """The same parts, as (number, start, stop)."""
    if rows * weight < 2 * GRAIN:
        return [(0, 0, rows)]
    return [(number, *part) for number, part in enumerate(split(rows, weight, most))]


def run(function: Callable[..., T], parts: Sequence[tuple[Any, ...]], *shared: Any) -> list[T]:
    """`function(*shared, *part)` for every part, side by side."""
    if len(parts) == 1:
        return [function(*shared, *parts[0])]
    # The pool holds on to a task for a while after it is done or cancelled, so a task holds no array itself.
    jobs: list[Any] = [functools.partial(function, *shared, *part) for part in parts]
    futures = [_submit(jobs, number) for number in range(1, len(jobs))]
    _do(jobs, 0)
    for number, future in enumerate(futures, 1):
        if future.cancel():  # do what no worker has started yet, rather than wait for one
            _do(jobs, number)
        else:
            future.result()
    results = jobs.copy()
    jobs.clear()
    return results


def _do(jobs: list[Any], number: int) -> None:
    jobs[number] = jobs[number]()


def _submit(jobs: list[Any], number: int) -> Future[None]:
    try:
        return _pool.submit(_do, jobs, number)
    except RuntimeError:  # the interpreter is shutting down
        return Future()
