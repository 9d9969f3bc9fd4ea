"""Samples this process's Python and native stacks with py-spy, and names the function that each is in."""

from __future__ import annotations

import ctypes
import itertools
import math
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

from . import symbols
from .result import CallProfile, ProfilerError

Calls = Iterator[Callable[[], Any]]

UNNAMED = "unnamed native code"

_SAMPLES_PER_SECOND = 250
_PACING_SECONDS = 0.1
_WARM_UP_SECONDS = 0.2
_MAX_DELAY_SECONDS = 20.0
"""On deep stacks py-spy cannot keep its rate, and then leaves us almost no time to run between samples."""
_PR_SET_PTRACER = 0x59616D61
_ABI_TAG = re.compile(r"\.(cpython-[\w-]+|abi3)(?=\.so)")
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib", "/usr/include/")


class Frame(NamedTuple):
    function: str
    file: str
    """A source file, or the shared library of a native function that has no debug information."""

    @property
    def is_python(self) -> bool:
        return self.file.endswith((".py", ">"))  # generated code is in a file such as <string>

    def __str__(self) -> str:
        function = self.function if self.is_python else symbols.shorten(self.function)
        if function.startswith("0x"):
            function = UNNAMED
        return f"{function} ({_ABI_TAG.sub('', os.path.basename(self.file))})"


def profile(calls: Calls, py_spy: str, seconds: float, packages_differ: bool) -> CallProfile:
    """Samples about `seconds` of calls. With `packages_differ`, installed packages count as the user's code.

    Raises ProfilerError if py-spy fails, as it does where the system forbids ptrace.
    """
    _call_for(calls, 0)  # it may import or compile
    faults = _page_faults()
    count, elapsed = _call_for(calls, _PACING_SECONDS)
    faults, calls_per_second = _page_faults() - faults, count / elapsed

    def work() -> None:
        # py-spy stops us while it reads a library's symbols, and then samples in a burst to catch up.
        # The warm-up absorbs both. It is counted in calls, because the clock runs on during a stop.
        for call in _first_calls(calls, math.ceil(_WARM_UP_SECONDS * calls_per_second), _MAX_DELAY_SECONDS):
            call()
        for call in _first_calls(calls, math.ceil(seconds * calls_per_second), seconds + _MAX_DELAY_SECONDS):
            _sampled_call(call)

    def is_library(frame: Frame) -> bool:
        if packages_differ and "-packages/" in frame.file:
            return False
        return frame.file.startswith((*_SYSTEM_FOLDERS, f"{sys.prefix}/lib", f"{sys.base_prefix}/lib", "<"))

    weights = Counter[str]()
    for stack, samples in parse(_record(work, py_spy)):
        weights[name_of(stack, is_library)] += samples
    if not weights:
        raise ProfilerError("py-spy took no sample inside a call")
    return CallProfile(dict(weights), page_faults=faults / count)


def _call_for(calls: Calls, seconds: float) -> tuple[int, float]:
    """Makes at least one call. Returns their number and the seconds that they took."""
    start, count = perf_counter(), 0
    while not count or perf_counter() - start < seconds:
        next(calls)()
        count += 1
    return count, perf_counter() - start


def _first_calls(calls: Calls, count: int, max_seconds: float) -> Calls:
    """`count` of them, or fewer if `max_seconds` pass first, but at least one."""
    deadline = perf_counter() + max_seconds
    for call in itertools.islice(calls, count):
        yield call
        if perf_counter() > deadline:
            return


def _sampled_call(call: Callable[[], Any]) -> Any:
    """Only the samples under this frame count. As in a timed call, the result is freed outside."""
    return call()


def _page_faults() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_minflt + usage.ru_majflt


def _record(work: Callable[[], None], py_spy: str) -> list[str]:
    """py-spy's lines for the time that `work` takes: each has a stack and its number of samples."""
    if sys.platform == "linux":  # under Yama's default policy, a process says who may trace it: our children
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getpid()), 0, 0, 0)
    with tempfile.NamedTemporaryFile("r", errors="replace") as stacks, tempfile.TemporaryFile() as errors:
        command = [py_spy, "record", f"--pid={os.getpid()}", f"--output={stacks.name}", "--format=raw"]
        command += [f"--rate={_SAMPLES_PER_SECOND}", "--native", "--idle", "--nolineno", "--full-filenames"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as sampler:
            assert sampler.stdout is not None
            try:
                if sampler.stdout.readline():  # it prints a line once it has attached
                    work()
            finally:
                sampler.send_signal(signal.SIGINT)
                sampler.communicate()
        if sampler.returncode:
            errors.seek(0)
            message = errors.read().decode(errors="replace").strip().partition("\n")[0]
            raise ProfilerError(f"py-spy cannot sample the process: {message}")
        return stacks.readlines()


def parse(lines: Iterable[str]) -> Iterator[tuple[list[Frame], int]]:
    """The stacks inside a sampled call, outermost frame first, each with its number of samples."""
    for line in lines:
        stack, _, samples = line.rpartition(" ")
        frames = [_frame(text) for text in stack.split(";")]
        functions = [frame.function for frame in frames]
        if _sampled_call.__name__ in functions[:-1]:
            yield frames[functions.index(_sampled_call.__name__) + 1 :], int(samples)


def _frame(text: str) -> Frame:
    """From `function (file)`. Either part may hold parentheses."""
    separator = " (/" if " (/" in text else " ("
    function, _, file = text.rpartition(separator)
    return Frame(function, separator[2:] + file.removesuffix(")"))


def name_of(stack: Sequence[Frame], is_library: Callable[[Frame], bool]) -> str:
    """The user's innermost Python function, and what it was calling.

    A library's time is not split among its native functions: the user can change only the call to it.
    """
    python = [depth for depth, frame in enumerate(stack) if frame.is_python]
    own = [depth for depth in python if not is_library(stack[depth])]
    depth = (own or python or [0])[-1]
    caller, below = stack[depth], stack[depth + 1 :]
    own_native = [frame for frame in below if not is_library(frame)]
    library_python = [frame for frame in below if frame.is_python]
    callees = own_native or library_python or (below[:1] if own else below)
    return f"{callees[-1]} in {caller}" if callees else str(caller)
