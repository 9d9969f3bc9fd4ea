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
    """The integers are kept in a temporary file, whose lock the system releases if its holder is killed."""

    def __init__(self, count: int, path: str | None = None) -> None:
        if path is None:
            self._file, path = tempfile.mkstemp(prefix="uniqbench-")
            os.ftruncate(self._file, 8 * count)
            weakref.finalize(self, _remove, path, os.getpid())
        else:
            self._file = os.open(path, os.O_RDWR)
        weakref.finalize(self, os.close, self._file).atexit = False
        self._path, self.values = path, memoryview(mmap.mmap(self._file, 0)).cast("q")
        # By process id, since a fork may copy a lock that another thread holds.
        # Reentrant, since a signal handler may make a call too.
        self._thread_locks: dict[int, threading.RLock] = collections.defaultdict(threading.RLock)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _reopen, (len(self.values), self._path)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with self._thread_locks[os.getpid()]:
            self._lock_file(fcntl.LOCK_EX)
            try:
                yield
            finally:
                self._lock_file(fcntl.LOCK_UN)

    def _lock_file(self, operation: int) -> None:
        with contextlib.suppress(OSError):  # a daemon closes every file. The mapping stays valid
            fcntl.lockf(self._file, operation)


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
