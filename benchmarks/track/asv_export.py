"""Saves a history's times as an asv project, in which `asv publish` and `asv compare` work."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.config import Config
from asv.environment import get_env_name
from asv.machine import Machine
from asv.results import Results
from asv.runner import BenchmarkResult

from uniqbench.harness.formats.documents import FAILURES

from ..asv_support import benchmark, environment, project
from ..timing import cases
from ..timing.cases import BenchCase
from ..timing.runner import Measurement
from .measure import PointResult
from .settings import TrackSettings

_TIME = {"name": "suite.Kernel.track_time", "unit": "seconds", "version": benchmark.VERSION}
_MEMORY = {"name": "suite.Kernel.track_memory", "unit": "bytes", "version": benchmark.MEMORY_VERSION}


class AsvExport:
    """`folder` gets the files that `uniqbench init` writes, and the results that `asv run` would store."""

    def __init__(self, settings: TrackSettings, repository: Path, folder: Path) -> None:
        self._settings, self._results_folder = settings, str(folder / project.RESULTS_FOLDER)
        self._machine, self._libraries = environment.machine_facts(), environment.library_versions()
        columns = [*zip(*map(_case_params, settings.cases), strict=True), settings.implementations]
        self._params = [list(dict.fromkeys(column)) for column in columns]
        suite = repr(self._params), settings.rules.style
        project.write(folder, project.files(repository.name, str(repository), *suite, op=None, build=None))

        params = [list(map(repr, values)) for values in self._params]
        shared = {"type": "track", "code": "", "param_names": benchmark.Timed.param_names, "params": params}
        self._time, self._memory = _TIME | shared, _MEMORY | shared
        config, machine = Config(), Machine()
        config.results_dir = self._results_folder
        Benchmarks(config, [self._time, self._memory]).save()
        vars(machine).update(self._machine)
        machine.save(self._results_folder)

    def save(self, result: PointResult) -> None:
        record, python = result.record, environment.PYTHON
        results = Results(
            params=self._machine | {"python": python} | self._libraries,
            requirements=self._libraries,
            commit_hash=record["commit"],
            date=int(1000 * datetime.fromisoformat(record["date"] or "").timestamp()),
            python=python,
            env_name=get_env_name(environment.CurrentPython.tool_name, python, self._libraries, {}),
            env_vars={},
        )
        timings = self._in_asv_order(result)
        samples = [timing.get("samples") for timing in timings]
        seconds = [_value(timing, min(timing.get("samples", [0]))) for timing in timings]
        results.add_result(self._time, _asv_result(seconds, samples), record_samples=True)
        memory = [_value(timing, timing.get("working_bytes")) for timing in timings]
        results.add_result(self._memory, _asv_result(memory, [None] * len(memory)))
        results.save(self._results_folder)

    def _in_asv_order(self, result: PointResult) -> list[Measurement]:
        """asv stores a value for every combination of its parameters, whether it was tracked or not."""
        timings = {
            (*_case_params(case), name): timing
            for case, by_name in result.timings.items()
            for name, timing in by_name.items()
        }
        if result.record["status"] in ("build failed", "crashed"):
            for case in self._settings.cases:
                timings.setdefault((*_case_params(case), self._settings.spec), {"status": "crashed"})
        return [timings.get(key, {"status": "unavailable"}) for key in itertools.product(*self._params)]


def _case_params(case: BenchCase) -> tuple[Any, ...]:
    """The fields of `benchmark.Params` before the implementation."""
    is_default = case.size in (None, cases.DEFAULT_SIZE[case.device])
    size = benchmark.DEFAULT_SIZE if is_default else case.size
    return case.operator.name, case.device, case.workload, size, case.outputs


def _value(timing: Measurement, figure: float | None) -> float | None:
    """asv stores None for a failure and NaN for a skip."""
    if timing["status"] in FAILURES:
        return None
    return float(figure) if timing["status"] == "ok" and figure is not None else math.nan


def _asv_result(values: Sequence[float | None], samples: Sequence[list[float] | None]) -> BenchmarkResult:
    """Where there are samples, asv replaces the value with their median."""
    calls_per_sample = [1 if each else None for each in samples]
    return BenchmarkResult(values, samples, calls_per_sample, errcode=0, stderr="", profile=None)
