"""Times implementations side by side on one case, as `bench` does."""

from __future__ import annotations

import contextlib
import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import Timing
from uniqbench.impls import registry

from . import inputs, limits, sampling
from .cases import BenchCase
from .failure import NotTimed
from .inputs import InputDescription
from .manager import WorkerManager, WorkerProcess
from .memory import Peak
from .sampling import ProcessSamples
from .settings import TimingSettings
from .worker import Worker


class Measurement(Timing, total=False):
    """One implementation on one case."""

    output: str  # what a crashed process printed last; it is not stored


class BenchRunner(contextlib.ExitStack):
    """A context manager. Keeps each candidate's process, and its pace so far, from case to case."""

    def __init__(self, manager: WorkerManager, check_seconds: float = math.inf) -> None:
        """`check_seconds` is a further limit on the optional checks of each candidate on each case."""
        super().__init__()
        self._manager = manager
        self._max_check_seconds = check_seconds
        self._processes: dict[Candidate, WorkerProcess] = {}
        self._seconds_per_entry: dict[tuple[Candidate, BenchCase], float] = {}
        self._unknown_memory: set[Candidate] = set()

    def process(self, candidate: Candidate, settings: TimingSettings) -> WorkerProcess:
        if candidate not in self._processes:
            self._processes[candidate] = self.enter_context(self._manager.process(candidate, settings))
        return self._processes[candidate]

    def measure(
        self, case: BenchCase, candidates: Sequence[Candidate], settings: TimingSettings
    ) -> tuple[InputDescription, dict[Candidate, Measurement]]:
        """The facts of the input, if any candidate needed it, and each candidate's result."""
        facts: InputDescription = {}
        group = {
            c: ProcessSamples(self.process(c, settings), self._check_seconds(c, settings)) for c in candidates
        }
        results: dict[Candidate, Measurement] = {}
        for candidate, series in group.items():
            with series.recording_failure():
                series.process.ask(Worker.admit, case)  # before the input is made, which may take minutes
                facts = inputs.about(self._manager.inputs.folder(case))
                series.gpu = series.process.start_case(case)
                results[candidate] = self._first_calls(series, case, _length(facts, case), settings)
        cores = itertools.count() if settings.net_of_waiting else None
        sampling.sample(
            [series for series in group.values() if not series.samples],
            sampling.Turns(settings.turn_seconds, settings.samples_per_round, cores),
            sampling.FixedRounds(settings.rounds),
        )
        for candidate, series in group.items():
            with series.recording_failure():
                if not series.failure:
                    self._conclude(series, results[candidate], case, facts)
            with series.recording_failure():
                if series.process.running:
                    series.process.ask(Worker.finish)
        return facts, {c: _failed(s.failure) if s.failure else results[c] for c, s in group.items()}

    def measure_one(self, case: BenchCase, candidate: Candidate, settings: TimingSettings) -> Measurement:
        _, results = self.measure(case, [candidate], settings)
        return results[candidate]

    def _check_seconds(self, candidate: Candidate, settings: TimingSettings) -> float:
        seconds = settings.budget / 2 if registry.is_built_in(candidate.spec) else limits.USER_CHECK_SECONDS
        return min(seconds, self._max_check_seconds)

    def _first_calls(
        self, series: ProcessSamples, case: BenchCase, length: int, settings: TimingSettings
    ) -> Measurement:
        """Times and checks the first calls. A slow call becomes the only sample of the series."""
        process, slow = series.process, settings.budget / 2
        expected, one_off = self._forecast(process, case, length, settings.limit)
        first, peak = process.ask(Worker.call)
        series.check()
        last, sizes = first, series.sizes
        if min(first, expected) < max(limits.LONG_CALL, slow):  # the first may have been compiling
            checked = first > slow or series.affords_check()  # it may be the only sample
            last, peak = process.ask(Worker.call, checked)
            if checked:
                series.check(optional=True)
            if expected < slow < last:  # JAX compiles again for one unique fewer
                last, peak = process.ask(Worker.call)
                series.check(optional=True)
        estimate = min(first, last)
        series.warm_up = estimate < settings.turn_seconds / 4
        if estimate > slow:
            series.add_turn([last])
        traced_calls = limits.TRACED_CALLS if estimate * limits.TRACED_CALLS < limits.LONG_CALL else 1
        if traced := process.ask(Worker.traced_peak, traced_calls):
            peak = Peak(traced)
        elif peak.hidden > 0 and peak.working_bytes(sizes["bytes_out"]) is None:
            peak = self._peak_in_new_process(process.candidate, case, settings)
        return {
            "status": "ok",
            **sizes,
            "first_call": _round(first + one_off),
            "working_bytes": peak.working_bytes(sizes["bytes_out"]),
        }

    def _forecast(
        self, process: WorkerProcess, case: BenchCase, length: int, limit: float
    ) -> tuple[float, float]:
        """A call's expected seconds, and the one-off seconds, such as compiling, that a trial has paid.

        Raises NotTimed if a call is expected to take longer than `limit`.
        """
        expected = self._seconds_per_entry.get((process.candidate, replace(case, size=None)), 0.0) * length
        one_off = 0.0
        if expected <= limit < math.inf and length >= limits.MIN_TRIAL_LENGTH:
            trials = process.ask(Worker.trial, length // limits.TRIAL_DIVISOR, limit / limits.TRIAL_DIVISOR)
            expected = min(trials) * limits.TRIAL_DIVISOR
            one_off = trials[0] - min(trials)
        if expected > limit:
            raise NotTimed("too slow", f"a call would take about {expected:.2g} s; the limit is {limit:g} s")
        return expected, one_off

    def _peak_in_new_process(self, candidate: Candidate, case: BenchCase, settings: TimingSettings) -> Peak:
        """For a candidate whose allocators have kept memory from earlier calls, and reuse it unseen."""
        peak = Peak()
        if candidate not in self._unknown_memory:
            with self._manager.process(candidate, settings) as fresh, contextlib.suppress(NotTimed):
                fresh.start_case(case)
                peak = fresh.ask(Worker.first_peak)
        if peak.bytes is None or peak.hidden > limits.COMPILER_BYTES:
            self._unknown_memory.add(candidate)
        return peak

    def _conclude(
        self, series: ProcessSamples, result: Measurement, case: BenchCase, facts: InputDescription
    ) -> None:
        """Makes the remaining checks, and adds the samples to `result`."""
        samples = list(itertools.chain(*series.samples))
        median = statistics.median(samples)
        sampling.audit([series], limits.CHECKS - series.checks, series.check_seconds - median)
        if series.failure:
            return
        result["samples"] = [_round(sample) for sample in samples]
        result["checked"] = series.checks
        if series.throttled:
            result["throttled"] = series.throttled
        if median < (facts["bytes_in"] + result["bytes_out"]) / series.process.ask(Worker.peak_bandwidth):
            result["under_floor"] = True
        if median > limits.MIN_FORECAST_SECONDS:
            any_size = replace(case, size=None)
            self._seconds_per_entry[series.process.candidate, any_size] = median / _length(facts, case)


def _failed(failure: NotTimed) -> Measurement:
    result: Measurement = {"status": failure.status, "reason": failure.reason}
    if failure.output:
        result["output"] = failure.output
    return result


def _length(facts: InputDescription, case: BenchCase) -> int:
    """In elements, or in slices along the case's dim; at least 1."""
    return max(1, math.prod(facts["shape"]) if case.dim is None else facts["shape"][case.dim])


def _round(seconds: float) -> float:
    return float(f"{seconds:.4g}")
