"""Times each call, and for `--verify` compares the answer of `tuned` with the library's own."""

from __future__ import annotations

import collections
import contextlib
import marshal
import math
import mmap
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..impls.contract import Array
from . import _sites
from ._intercept import Arguments, Library, route

_ROW_BYTES, _ROWS_IN_FILE = 4096, 64
_MAX_TEXT = 120  # so that a row fits


class Kind(NamedTuple):
    """What the calls that are totalled together have in common."""

    function: str
    library_line: str
    program_line: str
    dtype: str
    """With the axis, if there is one."""
    declined: str
    """Why the library answered. Empty if `tuned` did."""
    difference: str
    """How the answer of `tuned` differed from the library's. Empty if it did not, or was not compared."""

    @property
    def site(self) -> str:
        lines = ", from ".join(line for line in (self.library_line, self.program_line) if line)
        return f"{lines or 'no Python caller'} ({self.function})"


class Totals(NamedTuple):
    calls: int
    seconds: float
    own_seconds: float
    """The time of the library's own function, which `--verify` runs as well."""
    smallest: tuple[int, ...]
    largest: tuple[int, ...]
    process: int


class Profiler:
    """A handler that answers every call itself. Under `verify`, the program gets the library's answers."""

    priority = 2  # after recordings

    def __init__(self, folder: str, verify: bool) -> None:
        self._folder, self._verify = folder, verify
        self.verifying_seconds = 0.0
        """What `verify` has added to the main thread's time. The times of other threads overlap with it."""
        # By process id, so that a forked child does not write to the table that it inherits.
        self._tables: dict[int, _Table] = collections.defaultdict(lambda: _Table(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        return Profiler, (self._folder, self._verify)

    def __call__(self, library: Library, op: str, x: Array, arguments: Arguments) -> Any:
        is_readable = not library.why_unreadable(x)
        if is_readable:
            library.warm_up(op, x)
        stopwatch = _Stopwatch(library, x if is_readable else None)
        answer = library.run_tuned(op, x, arguments) if route in library.handlers else "routing was off"
        if type(answer) is str:
            try:
                return library.run_own(op, x, arguments)
            finally:
                self._count(library, op, x, arguments, stopwatch.lap(), declined=answer)
        seconds = stopwatch.lap()
        if not self._verify:
            self._count(library, op, x, arguments, seconds)
            return answer
        try:
            expected = library.run_own(op, x, arguments)
        except Exception as error:
            difference = f"{library.name} raised {type(error).__name__}, and tuned did not"
            self._count(library, op, x, arguments, seconds, stopwatch.lap(), difference=difference)
            raise
        own_seconds = stopwatch.lap()
        if threading.current_thread() is threading.main_thread():
            self.verifying_seconds += own_seconds
        difference = _difference(library, answer, expected, arguments)
        self._count(library, op, x, arguments, seconds, own_seconds, difference=difference)
        return expected

    def _count(
        self,
        library: Library,
        op: str,
        x: Array,
        arguments: Arguments,
        seconds: float,
        own_seconds: float = 0.0,
        declined: str = "",
        difference: str = "",
    ) -> None:
        dtype, shape = library.describe(x)
        if isinstance(axis := arguments[3], int):
            dtype = f"{dtype} along axis {axis}"
        texts = (dtype[:_MAX_TEXT], declined[:_MAX_TEXT], difference[:_MAX_TEXT])
        process = os.getpid()
        table = self._tables[process]
        call = Totals(1, seconds, own_seconds, shape, shape, process)
        kind = Kind(*_sites.find(library.name, op), *texts)
        if difference and kind not in table.rows:  # at once, in case the program never gets to its report
            with contextlib.suppress(OSError):
                os.write(2, os.fsencode(f"uniqbench: {kind.site}: {difference}\n"))
        table.add(kind, call)

    def rows(self) -> Iterator[tuple[Kind, Totals]]:
        """What all processes have counted so far."""
        for file in Path(self._folder).glob("*"):
            content = file.read_bytes()
            for start in range(0, len(content), _ROW_BYTES):
                with contextlib.suppress(ValueError, EOFError):  # a row that is not in use
                    kind, totals = marshal.loads(content[start : start + _ROW_BYTES])
                    yield Kind(*kind), Totals(*totals)


class _Stopwatch:
    """Includes the work that a call leaves queued on a GPU, and excludes what was queued before it."""

    def __init__(self, library: Library, readable: Array | None) -> None:
        self._library, self._readable = library, readable
        self._last = self._now()

    def _now(self) -> float:
        if self._readable is not None:
            self._library.synchronize(self._readable)
        return time.perf_counter()

    def lap(self) -> float:
        start, self._last = self._last, self._now()
        return self._last - start


def _difference(library: Library, answer: Any, expected: Any, arguments: Arguments) -> str:
    """The first output that differs, and how. Empty if all agree."""
    outputs = library.outputs(answer, arguments)
    for name, theirs in library.outputs(expected, arguments).items():
        ours = outputs[name]
        if ours.dtype != theirs.dtype:
            return f"{name}: dtype {ours.dtype}, where {library.name} gives {theirs.dtype}"
        if ours.shape != theirs.shape:
            return f"{name}: shape {tuple(ours.shape)}, where {library.name} gives {tuple(theirs.shape)}"
        if not library.equal(ours, theirs):
            return f"{name}: other contents than {library.name} gives"
    return ""


class _Table:
    """One process's totals, kept in mapped files, since a worker may be killed at any moment."""

    def __init__(self, folder: str) -> None:
        self._folder, self._lock = folder, threading.RLock()  # a signal handler may make a call too
        self.rows: dict[Kind, tuple[memoryview, Totals]] = {}
        self._unused: list[memoryview] = []

    def add(self, kind: Kind, totals: Totals) -> None:
        with self._lock:
            if kind in self.rows:
                memory, earlier = self.rows[kind]
                totals = combine(earlier, totals)
            else:
                self._unused = self._unused or self._new_rows()
                memory = self._unused.pop()
            self.rows[kind] = memory, totals
            content = marshal.dumps((tuple(kind), tuple(totals)))[:_ROW_BYTES]
            memory[: len(content)] = content

    def _new_rows(self) -> list[memoryview]:
        size = _ROW_BYTES * _ROWS_IN_FILE
        try:
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.write(bytes(size))
                file.flush()
                memory = memoryview(mmap.mmap(file.fileno(), size))
        except OSError:  # the worker has outlived the program, whose report is already printed
            memory = memoryview(bytearray(size))
        return [memory[start : start + _ROW_BYTES] for start in range(0, size, _ROW_BYTES)]


def combine(a: Totals, b: Totals) -> Totals:
    return Totals(
        a.calls + b.calls,
        a.seconds + b.seconds,
        a.own_seconds + b.own_seconds,
        min(a.smallest, b.smallest, key=math.prod),
        max(a.largest, b.largest, key=math.prod),
        a.process,
    )
