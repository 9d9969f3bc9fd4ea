"""Runs a list of cases and builds the document that stores their results."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from uniqbench.harness import machine
from uniqbench.harness.candidates import Candidate, users_commit
from uniqbench.harness.formats import TIMINGS
from uniqbench.harness.formats.documents import TimedCase, Timing, Timings
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.impls.registry import UnknownImplementationError

from . import timer
from .cases import BenchCase
from .failure import NotTimed
from .inputs import Inputs
from .limits import HARNESS_TIMEOUT
from .manager import WorkerManager, WorkerProcess
from .runner import BenchRunner
from .settings import METHOD, TimingSettings
from .worker import Worker

_COMPILER_CACHES = (
    "NUMBA_CACHE_DIR",
    "CUPY_CACHE_DIR",
    "CUDA_CACHE_PATH",
    "TRITON_CACHE_DIR",
    "JAX_COMPILATION_CACHE_DIR",
    "XDG_CACHE_HOME",
)
_TORCH = Candidate("torch", "torch")


def run(
    cases: Sequence[BenchCase],
    candidates: Sequence[Candidate],
    settings: TimingSettings,
    *,
    before: Callable[[BenchCase], None] = lambda case: None,
    after: Callable[[Timings], None] = lambda document: None,
    first_calls: bool = False,
    device_times: bool = False,
) -> Timings:
    """Times every candidate on every case. `after` gets the document so far each time a case is done.

    Raises UnknownImplementationError for a candidate that cannot be loaded.
    """
    devices = list(dict.fromkeys(case.device for case in cases))
    stock = {name for case in cases for name in case.operator.stock}
    timed_out: dict[tuple[object, ...], dict[Candidate, BenchCase]] = {}
    with WorkerManager() as manager, BenchRunner(manager) as runner, BenchRunner(manager) as traced:
        manager.preload([_TORCH, *candidates], devices, settings.style)
        about = {c.label: _describe(runner.process(c, settings), c.spec in stock) for c in candidates}
        torch_threads, bandwidth = _probe_machine(manager, devices)
        document = TIMINGS.new(
            complete=False,
            method=METHOD,
            provenance=machine.describe()
            | users_commit(c for c in candidates if about[c.label]["origin"] == "user"),
            settings=dataclasses.asdict(settings) | {"caches": "warm", "threads": torch_threads},
            bandwidth=bandwidth,
            implementations=about,
            cases=[],
        )
        document["settings"]["op"] = settings.op and cases[0].operator.name
        for threads, group in itertools.groupby(cases, lambda case: case.threads):
            with contextlib.ExitStack() as stack:
                current = runner
                if threads:  # new servers, since a library fixes its number of threads when it is imported
                    limited = stack.enter_context(WorkerManager(threads=threads, inputs=manager.inputs))
                    limited.preload([_TORCH, *candidates], devices, settings.style)
                    current = stack.enter_context(BenchRunner(limited))
                for case in group:
                    before(case)
                    record = _measure(current, case, candidates, settings, timed_out)
                    for candidate in candidates:
                        _note_files(about[candidate.label], current.process(candidate, settings))
                        cell = record["cells"][candidate.label]
                        if first_calls and cell["status"] == "ok":
                            _add_first_calls(cell, case, manager.inputs, candidate, settings)
                        if device_times and cell["status"] == "ok" and case.device == "cuda":
                            _add_device_time(cell, case, traced.process(candidate, settings))
                    document["cases"].append(record)
                    document["complete"] = len(document["cases"]) == len(cases)
                    after(document)
    return document


def _measure(
    runner: BenchRunner,
    case: BenchCase,
    candidates: Sequence[Candidate],
    settings: TimingSettings,
    timed_out: dict[tuple[object, ...], dict[Candidate, BenchCase]],
) -> TimedCase:
    """A candidate that times out is noted in `timed_out`, and skips the workload's other cases."""
    skipped = timed_out.setdefault((case.workload, case.device, case.threads), {})
    facts, results = runner.measure(case, [c for c in candidates if c not in skipped], settings)
    cells: dict[str, Timing] = {}
    for candidate in candidates:
        if candidate in skipped:
            cells[candidate.label] = {"status": "too slow", "reason": f"timed out on {skipped[candidate]}"}
            continue
        results[candidate].pop("output", None)
        cells[candidate.label] = results[candidate]
        if results[candidate]["status"] == "timed out":
            skipped[candidate] = case
    return {**case.record(), **facts, "cells": cells}


def _describe(process: WorkerProcess, is_stock: bool) -> dict[str, Any]:
    try:
        about: dict[str, Any] = process.ask(Worker.describe)
    except NotTimed as failure:
        label = process.candidate.label
        named = label in failure.reason or label.partition(":")[0] in failure.reason
        raise UnknownImplementationError(
            failure.reason if named else f"cannot load {label}: {failure.reason}"
        ) from None
    _note_files(about, process)
    commit = {"commit": process.candidate.commit, "dirty": process.candidate.dirty}
    return about | commit | ({"origin": "library"} if is_stock else {})


def _note_files(about: dict[str, Any], process: WorkerProcess) -> None:
    """Adds the files that it has loaded by now."""
    about["files"] = process.loaded_files() | about.get("files", {})


def _probe_machine(manager: WorkerManager, devices: Sequence[str]) -> tuple[int, dict[str, float]]:
    """torch's number of threads, and each device's copy bandwidth."""
    with Child(manager.server(_TORCH)) as child:
        try:
            bandwidth = {d: child.call(HARNESS_TIMEOUT, timer.copy_bandwidth, d) for d in devices}
            return child.call(HARNESS_TIMEOUT, timer.torch_threads), bandwidth
        except Crashed as end:
            raise ChildProcessError(f"cannot measure the memory's bandwidth: {end}\n{end.output}") from None


def _add_device_time(cell: Timing, case: BenchCase, process: WorkerProcess) -> None:
    """`process` must not be one that is timed."""
    try:
        process.start_case(case)
        cell["device_time"] = process.ask(Worker.trace_gpu).device_time
        process.ask(Worker.finish)
    except NotTimed as failure:
        cell["not_profiled"] = failure.reason
        process.stop()


def _add_first_calls(
    cell: Timing, case: BenchCase, inputs: Inputs, candidate: Candidate, settings: TimingSettings
) -> None:
    """Times the first call of a new process: with empty compiler caches, then with filled ones."""

    def first_call(caches: str) -> float:
        with WorkerManager(dict.fromkeys(_COMPILER_CACHES, caches), case.threads, inputs) as manager:
            manager.preload([_TORCH], ["cpu"], settings.style)
            with manager.process(candidate, settings) as process:
                process.start_case(case)
                return round(float(process.ask(Worker.first_call)), 6)

    with tempfile.TemporaryDirectory(prefix="uniqbench-") as caches, contextlib.suppress(NotTimed):
        cell["first_call_cold"] = first_call(caches)
        cell["first_call_cached"] = first_call(caches)
