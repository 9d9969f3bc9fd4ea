"""Measures rival implementations on a case: times them in turns, and checks their answers between."""

from __future__ import annotations

import contextlib
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import Timing

from . import inputs
from .audit import Audit
from .cases import BenchCase
from .failure import NotTimed
from .manager import WorkerManager, WorkerProcess
from .memory import Peak
from .settings import TimingSettings
from .worker import Worker

_TRIAL_DIVISOR = 32
_TRIAL_FROM = 2**15  # elements or slices; shorter inputs are simply run
_LONG = 0.5  # seconds; a call that was forecast to take longer, and does, is not repeated
_OVERHEAD = 0.01  # seconds; a shorter call says little about larger sizes
_TRACED = 5
_COMPILER_BYTES = 2**24  # a candidate that keeps more after a tiny call would do so in every new process


class Measurement(Timing, total=False):
    """One implementation on one case."""

    output: str  # what a crashed process printed last; it is not stored


class BenchRunner(contextlib.ExitStack):
    """A context manager. Keeps each candidate's process, and what has proved slow, from case to case."""

    def __init__(self, manager: WorkerManager) -> None:
        super().__init__()
        self._manager = manager
        self._processes: dict[Candidate, WorkerProcess] = {}
        self._seconds_per_item: dict[tuple[Candidate, BenchCase], float] = {}
        self._unknown_memory: set[Candidate] = set()

    def process(self, candidate: Candidate, settings: TimingSettings) -> WorkerProcess:
        if candidate not in self._processes:
            self._processes[candidate] = self._manager.process(candidate, settings)
            self.enter_context(self._processes[candidate])
        return self._processes[candidate]

    def measure(
        self, case: BenchCase, candidates: Sequence[Candidate], settings: TimingSettings
    ) -> tuple[dict[str, Any], dict[Candidate, Measurement]]:
        """The facts of the input, and a cell for each candidate. A crash's cell also has its `output`."""
        about: dict[str, Any] = {}
        cells: dict[Candidate, Measurement] = {candidate: {} for candidate in candidates}
        estimates, audits = dict[Candidate, float](), dict[Candidate, Audit]()
        for candidate, cell in cells.items():
            with _recording_failure(cell):
                process = self.process(candidate, settings)
                process.ask(Worker.admit, case)  # before the input is made, which may take minutes
                about = inputs.about(folder := self._manager.inputs.folder(case))
                process.ask(Worker.start, case, str(folder))
                audit = audits[candidate] = Audit(process, settings)
                estimate = self._qualify(process, audit, cell, case, _length(about, case), settings)
                if not cell["samples"]:
                    estimates[candidate] = estimate
        seconds = settings.budget / settings.rounds
        for turn in range(settings.rounds):
            core = turn if settings.net_of_waiting else None
            for candidate in list(estimates)[:: -1 if turn % 2 else 1]:
                with _recording_failure(cell := cells[candidate]):
                    if cell["status"] == "ok":
                        optional = turn < settings.rounds - 1
                        checked = not optional or audits[candidate].affords_more()
                        how = seconds, settings.samples_per_round, estimates[candidate] < seconds / 4, checked
                        cell["samples"] += self._processes[candidate].ask(Worker.turn, *how, core)
                        if checked:
                            audits[candidate].check(optional)
        for candidate, cell in cells.items():
            with _recording_failure(cell):
                if cell["status"] == "ok":
                    self._conclude(candidate, audits[candidate], cell, case, about)
            with _recording_failure(cell):
                if self._processes[candidate].running:
                    self._processes[candidate].ask(Worker.finish)
        return about, cells

    def _conclude(
        self, candidate: Candidate, audit: Audit, cell: Measurement, case: BenchCase, about: dict[str, Any]
    ) -> None:
        audit.complete(median := statistics.median(cell["samples"]))
        cell |= {"samples": [_round(sample) for sample in cell["samples"]], "checked": audit.checks}
        peak = self._processes[candidate].ask(Worker.peak_bandwidth)
        if median < (about["bytes_in"] + cell["bytes_out"]) / peak:
            cell["under_floor"] = True
        if median > _OVERHEAD:
            self._seconds_per_item[candidate, replace(case, size=None)] = median / _length(about, case)

    def _qualify(
        self,
        process: WorkerProcess,
        audit: Audit,
        cell: Measurement,
        case: BenchCase,
        length: int,
        settings: TimingSettings,
    ) -> float:
        """Checks the first calls, and returns a call's seconds. A slow call becomes the only sample."""
        expected = self._seconds_per_item.get((process.candidate, replace(case, size=None)), 0.0) * length
        one_off = 0.0
        if expected <= settings.limit < math.inf and length >= _TRIAL_FROM:
            trials = process.ask(Worker.trial, length // _TRIAL_DIVISOR, settings.limit / _TRIAL_DIVISOR)
            expected, one_off = min(trials) * _TRIAL_DIVISOR, trials[0] - min(trials)
        if expected > settings.limit:
            raise NotTimed(
                "too slow", f"a call would take about {expected:.2g} s; the limit is {settings.limit:g} s"
            )
        first, peak = process.ask(Worker.call)
        last, sizes = first, audit.check()
        if min(first, expected) < max(_LONG, settings.budget / 2):  # the first may have been compiling
            checked = first > settings.budget / 2 or audit.affords_more()  # it may be the only sample
            last, peak = process.ask(Worker.call, checked)
            if checked:
                audit.check(optional=True)
            if expected < settings.budget / 2 < last:  # JAX compiles again for one unique fewer
                last, peak = process.ask(Worker.call)
                audit.check(optional=True)
        estimate = min(first, last)
        if traced := process.ask(Worker.traced_peak, _TRACED if estimate < _LONG / _TRACED else 1):
            peak = Peak(traced)
        elif peak.hidden > 0 and peak.working_bytes(sizes["bytes_out"]) is None:
            peak = self._peak_in_new_process(process.candidate, case, settings)
        cell |= {"status": "ok", **sizes, "first_call": _round(first + one_off)}
        cell["working_bytes"] = peak.working_bytes(sizes["bytes_out"])
        cell["samples"] = [last] if estimate > settings.budget / 2 else []
        return float(estimate)

    def _peak_in_new_process(self, candidate: Candidate, case: BenchCase, settings: TimingSettings) -> Peak:
        """For a candidate whose allocators have kept memory from earlier calls, and reuse it unseen."""
        peak = Peak()
        if candidate not in self._unknown_memory:
            with self._manager.process(candidate, settings) as fresh, contextlib.suppress(NotTimed):
                fresh.ask(Worker.start, case, str(self._manager.inputs.folder(case)))
                peak = fresh.ask(Worker.first_peak)
        if peak.bytes is None or peak.hidden > _COMPILER_BYTES:
            self._unknown_memory.add(candidate)
        return peak


@contextlib.contextmanager
def _recording_failure(cell: Measurement) -> Iterator[None]:
    try:
        yield
    except NotTimed as failure:
        cell.clear()
        cell |= failure.record() | ({"output": failure.output} if failure.output else {})


def _length(about: dict[str, Any], case: BenchCase) -> int:
    """In elements, or in slices along the case's dim; at least 1."""
    return max(1, int(math.prod(about["shape"]) if case.dim is None else about["shape"][case.dim]))


def _round(seconds: float) -> float:
    return float(f"{seconds:.4g}")
