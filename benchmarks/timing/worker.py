"""What runs in a child beside one implementation: the timed calls, and the checks of their answers."""

from __future__ import annotations

import contextlib
import cProfile
import functools
import itertools
import platform
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from uniqbench.harness import candidates, importer, machine
from uniqbench.harness.process import layout
from uniqbench.impls import arrays
from uniqbench.impls.capabilities import skip_reason
from uniqbench.impls.contract import AnyResult, Array
from uniqbench.impls.registry import UnknownImplementationError
from uniqbench.validation import operators

from ..profiling import cpu, gpu
from ..profiling.result import CallProfile, ProfilerError
from . import answers, limits, memory, outputs, throttling, timer, waiting
from .binding import Binding
from .cases import BenchCase
from .failure import NotTimed
from .variants import Variants

_FIRST_UNCHECKED_VARIANT = 2**20
_PROBES = 6  # different ones, for each case
_WARM_UP_LENGTH = 64  # elements or slices
_PROFILED_INPUTS, _PROFILED_BYTES = 16, 2**23  # the most that a profile of the CPU cycles through


class WorkerSetup(NamedTuple):
    """What a Worker loads."""

    candidate: candidates.Candidate
    op: str | None = None
    style: str = "torch"
    slowdown: float | None = None
    """For calibration: each call is prolonged by this share of its time."""


class OutputSizes(TypedDict):
    length_out: int
    bytes_out: int


class Worker:
    """Its public methods are the requests that a `WorkerProcess` can make.

    Checked calls take the variants of the input in order, from 0. All implementations thus get the same ones,
    and an answer is often known to be right from its digest.
    """

    def __init__(self, setup: WorkerSetup) -> None:
        candidate, op, style, self._slowdown = setup
        self._candidate = candidate
        if op:
            operators.get(op)  # today's definition, before imports are redirected to the revision
        timer.bind_synchronizer()
        self._timer_globals = _timer_globals()
        self._loading, self._impl = timer.once(lambda: importer.load(candidate, op, style), "cpu")
        self._arrays: list[Array] = []
        self._returned: Any = None
        self._answer: AnyResult | None = None
        self._held_when_loaded = memory.held()
        self.device = "cpu"

    def describe(self) -> dict[str, str]:
        return {"origin": self._impl.origin, "summary": self._impl.summary}

    def environment(self) -> dict[str, Any]:
        """The versions of Python and of the loaded libraries, and torch's number of threads."""
        loaded = {name: sys.modules[name] for name in machine.LIBRARIES if sys.modules.get(name)}
        versions = {name: str(getattr(module, "__version__", "unknown")) for name, module in loaded.items()}
        threads = loaded["torch"].get_num_threads() if "torch" in loaded else None
        return {"versions": {"python": platform.python_version()} | versions, "threads": threads}

    def admit(self, case: BenchCase, dtype: str | None = None, shape: Sequence[int] | None = None) -> None:
        """Raises NotTimed if the implementation does not support this case."""
        options = case.operator.options_type(**case.options())
        if skip := skip_reason(self._impl, case.operator.name, case.device, dtype, shape, options):
            raise NotTimed(skip.kind, skip.reason)

    def start(self, case: BenchCase, folder: str, flushed: bool = False) -> str | None:
        """Loads a case's input from `folder`. With `flushed`, the caches are emptied before each call.

        Returns the PCI address of the case's GPU, if it has one.
        """
        self.finish()
        self._case, self._folder = case, Path(folder)
        self._variants = Variants(case, self._folder)
        self._calls = self._checked = self._extra_calls = 0
        self._unchecked = _FIRST_UNCHECKED_VARIANT
        self._pace = 0.0  # the seconds that the last call took, with the making of its input
        self._heap_prepared = False
        dtype = arrays.dtype_of(self._variants.first[0])
        self.admit(case, dtype, self._variants.first[0].shape)
        self.device, self._binding = case.device, Binding(self._candidate, self._impl, case, dtype)
        self._before_call = timer.flusher(case.device) if flushed else lambda: None
        if case.device == "cpu":
            return None
        timer.synchronizer(case.device)()  # starts the GPU
        return throttling.bus_id()

    def finish(self) -> None:
        """Frees the case's memory, so that one process's memory pool cannot starve another's."""
        self._arrays, self._returned, self._answer = [], None, None
        self._made_ahead: dict[int, list[Array]] = {}
        vars(self).pop("_variants", None)
        memory.trim_heap()
        if self.device == "cuda" and (torch := sys.modules.get("torch")):
            torch.cuda.empty_cache()
        if self.device == "cuda" and (cupy := sys.modules.get("cupy")):
            cupy.get_default_memory_pool().free_all_blocks()

    def _next_call(self, checked: bool = False, number: int | None = None) -> Callable[[], Any]:
        if number is None:
            number = self._checked if checked else self._unchecked
            if checked:
                self._checked += 1
            else:
                self._unchecked += 1
        self._number, self._calls = number, self._calls + 1
        self._returned = self._answer = None
        # The last input is still held, so the new one differs in its address too.
        self._arrays = self._made_ahead.pop(number, []) or self._make_input(number)
        call = self._binding.bind(self._arrays)
        self._before_call()
        return call if self._slowdown is None else waiting.prolonged(call, self.device, self._slowdown)

    def _make_input(self, number: int) -> list[Array]:
        return self._variants.on_device(number, self._binding.library)

    def _make_inputs_ahead(self, calls: int) -> None:
        """Making and uploading a small input between two calls would slow the host's part of the second."""
        for number in (self._checked, *range(self._unchecked, self._unchecked + calls)):
            if number not in self._made_ahead:
                self._made_ahead[number] = self._make_input(number)

    def _call_on_part(self, length: int) -> Callable[[], Any]:
        part = operators.get(self._case.op).first_entries(self._variants.first, self._case.dim, length)
        copies = [arrays.convert(x.copy(), self._binding.library, self.device) for x in part]
        return self._binding.bind(copies)

    def _keep_answer(self) -> None:
        """Must follow a checked call at once, before any work that the call left behind can finish."""
        self._answer = self._binding.snapshot(self._returned)

    def trial(self, length: int, longest: float) -> list[float]:
        """Two calls on the first `length` elements or slices, and a third if both take over `longest`."""
        if self._binding.library == "jax":  # it compiles for every shape, which would cost more than it saves
            return [0.0]
        call = self._call_on_part(length)
        seconds = [timer.once(call, self.device)[0] for _ in range(2)]
        if min(seconds) > longest:
            seconds.append(timer.once(call, self.device)[0])
        return seconds

    def call(self, checked: bool = True) -> tuple[float, memory.Peak]:
        """The seconds and the peak memory of one call. `checked` says that `check` will follow."""
        call = self._next_call(checked)
        expected = self._held_when_loaded + sum(x.nbytes for x in self._arrays)
        library = "jax" if self._binding.uses_xla else self._binding.library
        with memory.watch(self.device, library, expected) as peak:
            self._pace, self._returned = timer.once(call, self.device)
        if checked:  # only now, since the copy is no part of the peak
            self._keep_answer()
        return self._pace, peak

    def first_peak(self) -> memory.Peak:
        """The peak memory of a call in a new process, whose allocators hold little spare memory so far."""
        with contextlib.suppress(Exception):  # this only loads the code, which may refuse so short an input
            self._call_on_part(_WARM_UP_LENGTH)()
        return self.call(checked=False)[1]

    def extra_call(self) -> None:
        """One more answer for `check`: to a probe every other time, if the input needs probes."""
        pair, second_of_pair = divmod(self._extra_calls, 2)
        self._extra_calls += 1
        if self._variants.needs_probes and not second_of_pair:
            number = -1 - pair % _PROBES
        elif self._variants.small:
            number = None
        else:  # one that was checked before, which costs less
            number = self._calls % self._checked
        self._returned = timer.once(self._next_call(True, number), self.device)[1]
        self._keep_answer()

    def first_call(self) -> float:
        """The seconds to import the implementation and call it once."""
        arrays.convert(np.zeros(1), "torch", self.device)  # starts the device outside the clock
        return self._loading + timer.once(self._next_call(checked=True), self.device)[0]

    def check(self) -> OutputSizes:
        """The sizes of the last call's answer. Raises NotTimed if it is wrong."""
        if _timer_globals() != self._timer_globals:
            raise NotTimed("wrong", "it changes uniqbench's timer")
        importer.check_libraries(self._candidate)
        mutable = self._arrays if self._binding.library != "jax" else ()
        host = self._variants.on_host(self._number)
        when = f" (call {self._calls})" if self._calls > 1 else ""
        if not all(map(answers.identical, map(arrays.to_numpy, mutable), host)):
            raise NotTimed("wrong", f"changes its input{when}")
        result = self._answer or self._binding.snapshot(self._returned)
        conventions = self._impl.backends[self.device].operators[self._case.operator.name].conventions
        if problem := answers.problem(self._case, host, result, self._folder, self._number, conventions):
            if self._outputs_changed(result):
                problem = "its outputs were still being written after it returned"
            raise NotTimed("wrong", problem + when)
        shape = result[0].shape
        return {
            "length_out": int(shape[self._case.dim or 0]) if shape else 1,
            "bytes_out": sum(int(output.nbytes) for output in result if output is not None),
        }

    def _outputs_changed(self, earlier: AnyResult) -> bool:
        pairs = zip(earlier, self._binding.snapshot(self._returned), strict=True)
        return any(then is not None and not answers.identical(then, now) for then, now in pairs)

    def peak_bandwidth(self) -> float:
        return timer.peak_bandwidth(self.device)

    def traced_peak(self, calls: int) -> int | None:
        """The largest exact peak memory of `calls` calls, or None if tracemalloc cannot see it all."""
        traceable = self._binding.traceable
        return max(memory.traced(self._next_call()) for _ in range(calls)) if traceable else None

    def turn(
        self, seconds: float, max_calls: int, warm_up: bool, checked: bool, core: int | None = None
    ) -> list[float]:
        """One to `max_calls` samples in about `seconds`. `checked` says that `check` will follow.

        With `core`, it starts there and leaves out time spent waiting for a core.
        """
        if not self._heap_prepared:
            layout.prepare_heap()
            self._heap_prepared = True
        if ahead := self.device == "cuda" and self._variants.small:
            self._make_inputs_ahead(max_calls + 1)
        start, samples = timer.clock(), list[float]()
        if core is not None:
            waiting.move_to(core)
        repeated = self._next_call() if warm_up and ahead else None
        while warm_up and timer.clock() - start < min(limits.WARM_UP, seconds / 4):
            timer.once(repeated or self._next_call(), self.device)
        while True:
            now = timer.clock()
            last = len(samples) + 1 == max_calls or now - start + 2 * self._pace > seconds
            call = self._next_call(checked and last)
            sample, self._returned = (timer if core is None else waiting).once(call, self.device)
            self._pace = timer.clock() - now
            samples.append(sample)
            if last and checked:
                self._keep_answer()
            if last:
                return samples

    def trace_gpu(self) -> CallProfile:
        return gpu.profile(iter(self._next_call, None), timer.synchronizer(self.device))

    def sample_stacks(self, py_spy: str, seconds: float, packages_differ: bool) -> CallProfile:
        """See `cpu.profile`."""
        layout.prepare_heap()
        return cpu.profile(self._repeated_calls(), py_spy, seconds, packages_differ)

    def _repeated_calls(self) -> Iterator[Callable[[], Any]]:
        """On a few inputs in turn, since making a new one can take far longer than the call."""
        fitting = _PROFILED_BYTES // max(1, sum(x.nbytes for x in self._variants.first))
        calls = [self._next_call() for _ in range(min(max(2, fitting), _PROFILED_INPUTS))]
        for call in itertools.cycle(calls):
            self._before_call()
            yield call

    def write_python_profile(self, path: str, calls: int) -> None:
        """Writes cProfile's statistics of that many calls."""
        profiler = cProfile.Profile()
        for _ in range(calls):
            profiler.runcall(self._next_call())
        profiler.dump_stats(path)


def _timer_globals() -> list[dict[str, Any]]:
    """Without the dunder names, since a warning adds one to the module that it points at."""
    return [
        {name: value for name, value in vars(module).items() if not name.startswith("__")}
        for module in (timer, waiting, outputs)
    ]


_worker = functools.cache(Worker)


def serve(setup: WorkerSetup, method: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The clock's reading, for the parent to check against its own, and the reply to a request."""
    return timer.clock(), _reply(setup, method, *arguments)


def _reply(setup: WorkerSetup, method: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a method of this process's Worker, or else a NotTimed that says what it raised."""
    try:
        return method(_worker(setup), *arguments)
    except NotTimed as failure:
        return failure
    except UnknownImplementationError as error:
        return NotTimed("unavailable" if isinstance(error, importer.MissingError) else "crashed", str(error))
    except ProfilerError as error:
        return NotTimed("unavailable", str(error))
    except NotImplementedError as error:
        return NotTimed("unsupported", str(error) or "raises NotImplementedError")
    except Exception as error:
        reason = f"{type(error).__name__}: {error}".strip().removesuffix(":")[:500]
        return NotTimed("crashed", reason, traceback.format_exc(-4))
