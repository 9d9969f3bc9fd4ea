"""Profiles both sides of a comparison in new processes, and lists the parts of a call that differ most."""

from __future__ import annotations

import contextlib
import math
import os
import re
import shutil
import sysconfig
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import Cause, ComparedCase, Profiles

from ..timing.cases import BenchCase
from ..timing.failure import NotTimed
from ..timing.manager import WorkerManager, WorkerProcess
from ..timing.settings import TimingSettings
from ..timing.worker import Worker
from .cpu import UNNAMED
from .result import CallProfile

_MAX_CAUSES = 20
_FILE = re.compile(r" \([^()]*\)")
_MIN_SECONDS, _MAX_SECONDS = 0.5, 4.0  # of sampling on each side


class ComparisonProfiler(contextlib.ExitStack):
    """A context manager that keeps a process for each side. They start when first needed."""

    def __init__(
        self, manager: WorkerManager, base: Candidate, new: Candidate, settings: TimingSettings
    ) -> None:
        super().__init__()
        self._packages_differ = base.python != new.python
        self._processes = [self.enter_context(manager.process(side, settings)) for side in (base, new)]

    def profile(self, case: BenchCase, cell: ComparedCase, explain: bool = True) -> Profiles:
        """The keys to add to a cell that has been timed. A failure here is noted, and changes no verdict."""
        try:
            base, new = [self._profile_side(process, case, cell) for process in self._processes]
        except NotTimed as failure:
            base, new, found = CallProfile(), CallProfile(), Profiles(not_profiled=failure.reason)
        else:
            if case.device == "cuda":
                found = {"device_time": {"base": base.device_time, "new": new.device_time}}
            else:
                found = {"page_faults": {"base": base.page_faults, "new": new.page_faults}}
        if explain:
            found["causes"] = rank(base, new, cell["wall"])
        return found

    def _profile_side(self, process: WorkerProcess, case: BenchCase, cell: ComparedCase) -> CallProfile:
        process.start_case(case, flushed=cell["caches"] == "flushed")
        profile: CallProfile
        if case.device == "cuda":
            profile = process.ask(Worker.trace_gpu)
        else:
            profile = process.ask(Worker.sample_stacks, _py_spy(), _seconds(cell), self._packages_differ)
        process.ask(Worker.finish)
        return profile


def _py_spy() -> str:
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    if not (program := shutil.which("py-spy", path=os.pathsep.join(folders))):
        raise NotTimed("unavailable", "py-spy is not installed")
    return program


def _seconds(cell: ComparedCase) -> float:
    """How long to sample each side. A smaller change takes more samples to find."""
    if cell["verdict"] not in ("slower", "faster"):
        return _MIN_SECONDS
    return min(_MIN_SECONDS / min(1.0, abs(math.log(cell["wall"]["ratio"]))), _MAX_SECONDS)


def rank(base: CallProfile, new: CallProfile, wall: Mapping[str, Any]) -> list[Cause]:
    """The largest difference first. `wall` has each side's seconds without a profiler."""
    before, after = base.seconds(wall["base"]), new.seconds(wall["new"])
    if not base.counts:  # the names are those of functions
        before = _under_new_names(before, after)
    causes = [
        Cause(name=name, base=before.get(name, 0.0), new=after.get(name, 0.0)) for name in before | after
    ]
    for cause in causes:
        if (name := cause["name"]) in base.counts or name in new.counts:
            cause["counts"] = {"base": base.counts.get(name, 0.0), "new": new.counts.get(name, 0.0)}
    return sorted(causes, key=lambda cause: -abs(cause["new"] - cause["base"]))[:_MAX_CAUSES]


def _under_new_names(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
    """`before`, with each function that has moved to another file, or to another caller, renamed."""

    def without_files(name: str) -> str:
        return _FILE.sub("", name)

    def without_caller(name: str) -> str:
        callee = name.partition(" in ")[0]
        return callee if callee.startswith(UNNAMED) else without_files(callee)  # only its file identifies it

    for key in (without_files, without_caller):
        # Where several new names fit, the one with the most time comes last, and is kept.
        added = {key(name): name for name in sorted(after, key=after.__getitem__) if name not in before}
        renamed = defaultdict[str, float](float)
        for name, seconds in before.items():
            renamed[name if name in after else added.get(key(name), name)] += seconds
        before = dict(renamed)
    return before
