"""Builds, validates and times one point of a history."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from uniqbench.harness.candidates import Candidate, loaded_files
from uniqbench.harness.formats.documents import Files
from uniqbench.harness.process.child import Crashed
from uniqbench.harness.revisions import BuildError
from uniqbench.validation import runner, text
from uniqbench.validation.settings import UsageError

from ..asv_support.service import settings_for
from ..compare.estimate import lower_quartile
from ..timing.cases import BenchCase
from ..timing.failure import FAILURES, NotTimed
from ..timing.limits import HARNESS_TIMEOUT
from ..timing.manager import WorkerManager, WorkerProcess
from ..timing.runner import BenchRunner, Measurement
from ..timing.worker import Worker
from . import surroundings
from .axes import Axis, Point
from .job import Job
from .recorder import Recorder

_STOCK_LIMIT = 5.0  # seconds for a call
_SLOW_STOCK = 0.1  # seconds; a slower stock library is timed once, not at every point


def entry(point: Point, status: str = "not measured", reason: str = "", log: str = "") -> dict[str, Any]:
    """See `formats.documents.Commit`."""
    about = {"commit": point.id, "label": point.label, "subject": point.subject, "date": point.date}
    return about | {"status": status, "reason": reason, "log": log, "findings": [], "times": {}}


def fail(found: dict[str, Any], status: str, reason: str, log: str = "") -> None:
    """Records a failure in an entry, unless it has one already. A wrong answer outranks a crash."""
    status = "wrong" if status == "wrong" else "crashed"
    if found["status"] not in ("wrong", status):
        found |= {"status": status, "reason": reason, "log": log or found["log"]}


def _digest(candidate: Candidate) -> str:
    """Equal for points with the same code and environment, since exports are named after their contents."""
    return hashlib.sha256(
        ascii((candidate.export, candidate.packages, candidate.python)).encode()
    ).hexdigest()[:12]


class Surveyor:
    def __init__(self, job: Job, axis: Axis, manager: WorkerManager, recorder: Recorder) -> None:
        self._job, self._axis, self._manager, self._recorder = job, axis, manager, recorder
        self._settings = replace(settings_for(job.rules.style, job.rules.op), timeout=job.rules.timeout)
        self._findings: dict[str, tuple[list[Any], str, Files]] = {}
        self.stamps: surroundings.Stamps = {}
        """Of the files outside the exports that any point has used."""
        self._slow_stock: set[BenchCase] = set()

    def candidate(self, point: Point) -> Candidate:
        found = self._axis.candidate(point)
        stock = filter(None, map(self._job.stock, self._job.devices))
        self._manager.preload([found, *stock], self._job.devices, self._job.rules.style)
        return found

    def survey(self, point: Point) -> dict[str, Any]:
        try:
            candidate = self.candidate(point)
        except BuildError as error:
            return self._unusable(point, "build failed", error.reason, error.log)
        with BenchRunner(self._manager) as runner:
            try:
                process = runner.process(candidate, self._settings)
                process.ask(Worker.describe)
            except NotTimed as failure:
                status = "missing" if failure.status == "unavailable" else "crashed"
                return self._unusable(point, status, failure.reason, failure.output or failure.reason)
            except ChildProcessError as error:  # this release or interpreter cannot even import NumPy
                if self._axis.name == "commit":
                    raise
                return self._unusable(point, "crashed", str(error), str(error))
            found = entry(point, "measured") | {"code": _digest(candidate), "files": {}}
            self._validate(candidate, found)
            self._note_files(process, found)
            cells = self._recorder.run(point, lambda case: self._time(runner, candidate, case))
            self._note_files(process, found)  # now with what the timed calls have loaded
        for case, named in cells.items():
            self._note_times(found, case, named)
        return found

    def _note_files(self, process: WorkerProcess, found: dict[str, Any]) -> None:
        candidate = process.candidate
        if process.running:
            with contextlib.suppress(Crashed):
                found["files"] = process.call(HARNESS_TIMEOUT, loaded_files, candidate) | found["files"]
                self.stamps = process.call(HARNESS_TIMEOUT, surroundings.stamps_of_process) | self.stamps
        # The validator's processes try more inputs, and also see the files that are read as data.
        top = Path(candidate.export, "tree") if candidate.export else Path(candidate.root or Path.cwd())
        files = (str(top / os.path.expanduser(name)) for name in found["files"])
        self.stamps = surroundings.stamps(filter(os.path.exists, files)) | self.stamps

    def _unusable(self, point: Point, status: str, reason: str, log: str) -> dict[str, Any]:
        cell = NotTimed("unavailable" if status == "missing" else "crashed", reason).record()
        self._recorder.run(point, lambda case: {self._job.spec: cell})
        return entry(point, status, reason, log)

    def _validate(self, candidate: Candidate, found: dict[str, Any]) -> None:
        """With one seed for all points, so that a verdict changes only when the code does."""
        job, code = self._job, found["code"]
        if code not in self._findings:
            try:
                verdicts = runner.validate(
                    [candidate],
                    devices=job.devices,
                    ops=[job.cases[0].op],
                    profile=job.profile,
                    style=job.rules.style,
                    filters=job.filters,
                    seed=0,
                    fail_fast=True,
                    server=self._manager.server(candidate),
                )
            except UsageError as error:  # it loaded a moment ago, so it does not load reliably
                return fail(found, "crashed", str(error), str(error))
            idle = "the validator found no case that it takes" if verdicts["status"] == "nothing_ran" else ""
            self._findings[code] = text.failing(verdicts), idle, verdicts["implementations"][0]["files"]
        found["findings"], found["reason"], found["files"] = self._findings[code]
        for finding in found["findings"]:
            fail(
                found,
                finding["outcome"],
                f"{finding['rule'].rstrip('.')}: {finding['detail']}",
                finding["output"],
            )

    def _time(self, runner: BenchRunner, candidate: Candidate, case: BenchCase) -> dict[str, Measurement]:
        stock = None if case in self._slow_stock else self._job.stock(case.device)
        _, cells = runner.measure(case, [candidate], self._settings)
        if stock:
            cells |= runner.measure(case, [stock], replace(self._settings, limit=_STOCK_LIMIT))[1]
            if min(cells[stock].get("samples", [_STOCK_LIMIT])) > _SLOW_STOCK:
                self._slow_stock.add(case)
        return {each.label: cell for each, cell in cells.items()}

    def _note_times(self, found: dict[str, Any], case: BenchCase, cells: Mapping[str, Measurement]) -> None:
        label, own = self._job.label(case), cells[self._job.spec]
        found["times"][label] = {n: lower_quartile(c["samples"]) for n, c in cells.items() if "samples" in c}
        if own["status"] in FAILURES:
            fail(found, own["status"], f"on {label}: {own['reason']}", own.get("output", ""))
        elif own["status"] != "ok":
            found["reason"] = found["reason"] or f"not timed on {label}: {own['reason']}"
