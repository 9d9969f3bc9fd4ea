"""Integers that threads and workers share, however those were started."""

from __future__ import annotations

import collections
import contextlib
import fcntl
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any


class Counters:
    """They live in a temporary file, whose lock the system releases if its holder is killed."""

    def __init__(self, count: int, path: str | None = None) -> None:
        if path is None:
            self._file, path = tempfile.mkstemp(prefix="uniqbench-")
            os.ftruncate(self._file, 8 * count)
            weakref.finalize(self, _remove, path, os.getpid())
        else:
            self._file = os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self._file).atexit = False
        self._path, self.values = path, memoryview(mmap.mmap(self._file, 0)).cast("q")
        # By process, since a fork may copy a lock that another thread holds.
        self._thread_locks: dict[int, threading.Lock] = collections.defaultdict(threading.Lock)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _reopen, (len(self.values), self._path)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with self._thread_locks[os.getpid()]:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                fcntl.lockf(self._file, fcntl.LOCK_UN)


def _reopen(count: int, path: str) -> Counters:
    """All zero if their owner has already exited."""
    try:
        return Counters(count, path)
    except FileNotFoundError:
        return Counters(count)


def _remove(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)
