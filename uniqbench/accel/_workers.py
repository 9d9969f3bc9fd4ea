"""What a program's worker processes need in order to join its routing and recording."""

from __future__ import annotations

import abc
import collections
import contextlib
import fcntl
import mmap
import multiprocessing
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

_KEY = "uniqbench"


# A worker may run under an interpreter that lacks uniqbench, so only the standard library may be needed to
# get as far as the `try`. pickle can call `eval` but not run statements, hence the two layers.
_RUN_CALL = """
import pickle
try:
    payload = pickle.loads(call)()
except ImportError:
    payload = None
"""
_EVALUATE = "exec(source, globals()) or payload"


class Payload(abc.ABC):
    """Unpickling it runs `call()`'s function. That returns the payload for the worker's own workers."""

    @abc.abstractmethod
    def call(self) -> Callable[[], Payload]: ...

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return eval, (_EVALUATE, {"source": _RUN_CALL, "call": pickle.dumps(self.call())})


def pass_on(payload: Payload | None) -> None:
    """Workers that are spawned, by multiprocessing, its fork server or loky, unpickle `payload` first.

    Each `Process` takes a copy of its parent's private `_config`, as it does for the authentication key.
    """
    config = getattr(multiprocessing.current_process(), "_config", {})
    if payload is None:
        config.pop(_KEY, None)
    else:
        config[_KEY] = payload


def running() -> set[int | None]:
    return {child.pid for child in multiprocessing.active_children()}


class Counters:
    """Integers that threads and workers share, however those were started.

    They live in a temporary file, whose lock the system releases if a worker is killed while holding it.
    """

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
