"""Runs a list of cases and builds the document that stores their results."""

from __future__ import annotations

import contextlib
import dataclasses
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

from uniqbench.harness import machine
from uniqbench.harness.candidates import Candidate, loaded_files, users_commit
from uniqbench.harness.formats import TIMINGS
from uniqbench.harness.formats.documents import Timings
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.impls.registry import UnknownImplementationError

from . import timer
from .cases import BenchCase
from .failure import NotTimed
from .manager import HARNESS_TIMEOUT, WorkerManager, WorkerProcess
from .runner import BenchRunner, Measurement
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
) -> Timings:
    """Times every candidate on every case. `after` gets the document so far each time a case is done.

    Raises UnknownImplementationError for a candidate that cannot be loaded.
    """
    devices = list(dict.fromkeys(case.device for case in cases))
    stock = {name for case in cases for name in case.operator.stock}
    hung: dict[tuple[object, ...], Measurement] = {}
    with WorkerManager() as manager, BenchRunner(manager) as runner, contextlib.ExitStack() as limited:
        manager.preload([_TORCH, *candidates], devices, settings.style)
        about = {c.label: _describe(runner.process(c, settings), c.spec in stock) for c in candidates}
        threads, bandwidth = _probe_machine(manager, devices)
        document = TIMINGS.new(
            complete=False,
            method=METHOD,
            provenance=machine.describe()
            | users_commit(c for c in candidates if about[c.label]["origin"] == "user"),
            settings=dataclasses.asdict(settings) | {"caches": "warm", "threads": threads},
            bandwidth=bandwidth,
            implementations=about,
            cases=[],
        )
        document["settings"]["op"] = settings.op and cases[0].operator.name
        current, current_threads = runner, None
        for case in cases:
            before(case)
            if case.threads != current_threads:  # a library fixes its number of threads when it is imported
                limited.close()
                bed = limited.enter_context(WorkerManager(threads=case.threads, inputs=manager.inputs))
                bed.preload([_TORCH, *candidates], devices, settings.style)
                current, current_threads = limited.enter_context(BenchRunner(bed)), case.threads
            known = {
                c: hung[key]
                for c in candidates
                if (key := (c, case.workload, case.device, case.threads)) in hung
            }
            about_input, cells = current.measure(case, [c for c in candidates if c not in known], settings)
            for candidate, cell in cells.items():
                cell.pop("output", None)
                _note_files(about[candidate.label], current.process(candidate, settings))
                if cell["status"] == "timed out":
                    hung[candidate, case.workload, case.device, case.threads] = NotTimed(
                        "too slow", f"timed out on {case}"
                    ).record()
                elif first_calls and cell["status"] == "ok":
                    cell |= _first_calls(case, str(manager.inputs.folder(case)), candidate, settings)
            record: Any = (
                case.record() | about_input | {"cells": {c.label: (known | cells)[c] for c in candidates}}
            )
            document["cases"].append(record)
            document["complete"] = len(document["cases"]) == len(cases)
            after(document)
    return document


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
    with contextlib.suppress(Crashed):
        files = process.call(HARNESS_TIMEOUT, loaded_files, process.candidate) if process.running else {}
        about["files"] = files | about.get("files", {})


def _probe_machine(manager: WorkerManager, devices: Sequence[str]) -> tuple[int, dict[str, float]]:
    """torch's number of threads, and each device's copy bandwidth."""
    with Child(manager.server(_TORCH)) as child:
        try:
            bandwidth = {d: child.call(HARNESS_TIMEOUT, timer.copy_bandwidth, d) for d in devices}
            return child.call(HARNESS_TIMEOUT, timer.torch_threads), bandwidth
        except Crashed as end:
            raise ChildProcessError(f"cannot measure the memory's bandwidth: {end}\n{end.output}") from None


def _first_calls(
    case: BenchCase, folder: str, candidate: Candidate, settings: TimingSettings
) -> dict[str, float]:
    """The first call of a new process: with empty compiler caches, then with what that left in them."""
    times = {}
    with tempfile.TemporaryDirectory(prefix="uniqbench-") as caches, contextlib.suppress(NotTimed):
        for name in ("first_call_cold", "first_call_cached"):
            with WorkerManager(dict.fromkeys(_COMPILER_CACHES, caches), case.threads) as fresh:
                fresh.preload([_TORCH], ["cpu"], settings.style)
                with fresh.process(candidate, settings) as process:
                    process.ask(Worker.start, case, folder)
                    times[name] = round(process.ask(Worker.first_call), 6)
    return times
