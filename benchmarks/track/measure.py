"""Builds, validates and times one point of a history."""

from __future__ import annotations

import contextlib
import hashlib
import math
import os
from dataclasses import dataclass, field, replace

from uniqbench.harness import candidates
from uniqbench.harness.builds import BuildError
from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import FAILURES, Commit, CommitStatus
from uniqbench.validation.execute.pool import new_servers
from uniqbench.validation.runner import default_jobs
from uniqbench.validation.settings import UsageError
from uniqbench.validation.verdict import FAILING, without_advice

from ..asv_support.benchmark import timing_settings
from ..compare.estimate import lower_quartile
from ..timing.cases import BenchCase
from ..timing.failure import NotTimed
from ..timing.manager import WorkerManager, WorkerProcess
from ..timing.runner import BenchRunner, Measurement
from ..timing.worker import Worker
from . import fingerprints
from .axes import Axis, Point
from .settings import RIVAL_LIMIT_SECONDS, SHORT_CHECK_SECONDS, SLOW_RIVAL_SECONDS, TrackSettings
from .validator import PointValidator, code_of, failures_of
from .workloads import WorkloadChooser


@dataclass
class PointResult:
    record: Commit
    timings: dict[BenchCase, dict[str, Measurement]] = field(default_factory=dict)
    """By case and implementation. The record keeps only their lower quartiles."""
    stamps: fingerprints.Stamps = field(default_factory=dict)
    """Of the files that it used outside its own build."""


def new_record(point: Point, status: CommitStatus, reason: str = "", log: str = "") -> Commit:
    return Commit(
        commit=point.id,
        label=point.label,
        subject=point.subject,
        date=point.date,
        status=status,
        reason=reason,
        log=log,
        findings=[],
        times={},
    )


def mark_failed(record: Commit, outcome: str, reason: str, log: str = "") -> None:
    """Keeps the first failure, except that a wrong answer replaces a crash."""
    status: CommitStatus = "wrong" if outcome == "wrong" else "crashed"
    if record["status"] not in ("wrong", status):
        record.update({"status": status, "reason": reason, "log": log or record["log"]})


def mark_failed_workload(record: Commit, label: str, status: str, reason: str, log: str = "") -> None:
    record.setdefault("failed_workloads", {}).setdefault(label, {"status": status, "reason": reason})
    mark_failed(record, status, f"on {label}: {reason}", log)


class Measurer:
    def __init__(self, settings: TrackSettings, axis: Axis, manager: WorkerManager) -> None:
        self._settings, self._axis, self._manager = settings, axis, manager
        rules = settings.rules
        self._timing = replace(timing_settings(rules.style, rules.op), timeout=rules.timeout)
        # Not the timer's servers: their children each take every core, which slows several at once badly.
        self._validator_servers = servers = manager.enter_context(
            new_servers(default_jobs(), settings.devices)
        )
        self.validator = PointValidator(settings, settings.profile, servers, self.build)
        self.end_validator = (
            PointValidator(settings, settings.end_profile, servers, self.build)
            if settings.end_profile
            else None
        )
        self._rivals = {name: _rival(name, settings) for name in settings.implementations[1:]}
        self._rival_timing = replace(self._timing, limit=RIVAL_LIMIT_SECONDS)
        # Its processes serve every point.
        self._rival_runner = manager.enter_context(BenchRunner(manager, SHORT_CHECK_SECONDS))
        self._statuses: set[str] = set()
        """Those that the SPEC's timings have had so far."""
        self._timed_once: set[tuple[BenchCase, str]] = set()
        """The rivals that were slow on a case, or failed, and are not tried on it again."""

    def build(self, point: Point) -> Candidate:
        """Raises BuildError. A point that this run has built already is not built again."""
        settings, candidate = self._settings, self._axis.build(point)
        self._manager.preload([candidate, *self._rivals.values()], settings.devices, settings.rules.style)
        self._validator_servers.preload([candidate], settings.devices, settings.rules.style)
        return candidate

    def accepted_cases(self, point: Point) -> list[BenchCase]:
        """The default cases that the point's code takes. Empty if it cannot be built or imported."""
        with (
            contextlib.suppress(BuildError, NotTimed, ChildProcessError),
            self._manager.process(self.build(point), self._timing) as process,
        ):
            process.ask(Worker.describe)
            return WorkloadChooser(self._settings, process, self._manager.inputs).accepted()
        return []

    def measure(self, point: Point) -> PointResult:
        try:
            candidate = self.build(point)
        except BuildError as error:
            return PointResult(new_record(point, "build failed", error.reason, error.log))
        self._validator_servers.server(candidate)  # it imports while the timer's server does
        with BenchRunner(self._manager, self._check_seconds()) as runner:
            try:
                process = runner.process(candidate, self._timing)
                process.ask(Worker.describe)  # imports the candidate
            except NotTimed as error:
                status: CommitStatus = "missing" if error.status == "unavailable" else "crashed"
                return PointResult(new_record(point, status, error.reason, error.output or error.reason))
            except ChildProcessError as error:  # this release or interpreter cannot even import NumPy
                if self._axis.name == "commit":
                    raise
                return PointResult(new_record(point, "crashed", str(error), str(error)))
            result = PointResult(new_record(point, "measured"))
            result.record.update({"code": _code_digest(candidate), "files": {}})
            self._validate(point, result.record)
            _note_files(process, result)  # in case a timed call kills the process
            for case in self._settings.cases:
                result.timings[case] = self._time(runner, candidate, case, result.record)
            _note_files(process, result)
        for rival in self._rivals.values():
            result.stamps = _stamps_of(self._rival_runner.process(rival, self._rival_timing)) | result.stamps
        return result

    def _check_seconds(self) -> float:
        """On a large input, the checks take most of a point's time. Only the first point gets them all.

        Once a timed call has failed, so does every point: the fault may show only now and then.
        """
        return (
            SHORT_CHECK_SECONDS
            if "ok" in self._statuses and self._statuses.isdisjoint(FAILURES)
            else math.inf
        )

    def _validate(self, point: Point, record: Commit) -> None:
        try:
            run = self.validator.run(point)
        except UsageError as error:  # it imported a moment ago, so its import is unreliable
            mark_failed(record, "crashed", str(error), str(error))
            return
        verdicts = run.verdicts(complete=True)
        record["files"] = verdicts["implementations"][0]["files"]
        if verdicts["status"] == "nothing_ran":
            record["reason"] = "the validator found no case that it takes"
        record["failures"] = failures_of(run)
        for each in run.runs:
            for failure in sorted(each.tally.failures, key=lambda failure: failure.case.elements):
                if (verdict := failure.verdict).outcome in FAILING:
                    mark_failed(record, verdict.outcome, f"{verdict.law}: {without_advice(verdict.detail)}")
        if len(laws := sorted(set(record["failures"].values()))) > 1:
            record["reason"] += f" (all failures here: {', '.join(laws)})"

    def _time(
        self, runner: BenchRunner, candidate: Candidate, case: BenchCase, record: Commit
    ) -> dict[str, Measurement]:
        """Times the candidate and then its rivals, and adds the outcome to the record."""
        own = runner.measure_one(case, candidate, self._timing)
        self._statuses.add(own["status"])
        timings, label = {self._settings.spec: own}, self._settings.label(case)
        if own["status"] in FAILURES:
            mark_failed_workload(record, label, own["status"], own["reason"], own.get("output", ""))
        elif own["status"] != "ok" and not record["reason"]:
            record["reason"] = f"not timed on {label}: {own['reason']}"
        for name in self._settings.rivals(case.device):
            if (case, name) not in self._timed_once:
                timings[name] = self._rival_runner.measure_one(case, self._rivals[name], self._rival_timing)
                if min(timings[name].get("samples", [RIVAL_LIMIT_SECONDS])) > SLOW_RIVAL_SECONDS:
                    self._timed_once.add((case, name))
        record["times"][label] = {
            name: lower_quartile(timing["samples"]) for name, timing in timings.items() if "samples" in timing
        }
        return timings


def _rival(name: str, settings: TrackSettings) -> Candidate:
    """One with a revision is built as the points are. Any other runs in place."""
    if candidates.parse(name)[1] is None:
        return Candidate(name, name)
    return candidates.resolve(name, settings.build, settings.python)


def _code_digest(candidate: Candidate) -> str:
    return hashlib.sha256(ascii(code_of(candidate)).encode()).hexdigest()[:12]


def _stamps_of(process: WorkerProcess) -> fingerprints.Stamps:
    """Of the files that the process has loaded so far. Empty if it has ended."""
    return process.call_if_running(fingerprints.stamps_of_process) or {}


def _note_files(process: WorkerProcess, result: PointResult) -> None:
    """Adds the files that the process has loaded so far. A file keeps its first digest and stamp."""
    record = result.record
    record["files"] = process.loaded_files() | record["files"]
    result.stamps = _stamps_of(process) | result.stamps
    # The record also lists the validator's files: it tries more inputs, and sees files read as data.
    files = (str(process.candidate.top_folder / os.path.expanduser(name)) for name in record["files"])
    result.stamps = fingerprints.stamps(filter(os.path.exists, files)) | result.stamps
