"""Runs the validator on a history's points."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from uniqbench.harness.builds import BuildError
from uniqbench.harness.candidates import Candidate
from uniqbench.harness.process.child import Child
from uniqbench.harness.process.servers import ServerPool
from uniqbench.validation.cases import stored
from uniqbench.validation.execute.pool import Pool
from uniqbench.validation.execute.sandbox import Sandbox
from uniqbench.validation.execute.shards import TargetRun
from uniqbench.validation.runner import ValidationRun, default_jobs
from uniqbench.validation.settings import DEFAULT_TIMEOUT, Settings
from uniqbench.validation.verdict import FAILING, Failure

from .axes import Point
from .settings import MIN_JOBS_PER_POINT, TrackSettings


class PointValidator:
    """Every point gets the same seed, so a verdict changes only when the code does."""

    def __init__(
        self,
        settings: TrackSettings,
        profile: str,
        servers: ServerPool,
        build: Callable[[Point], Candidate],
    ) -> None:
        self._settings = settings
        self._servers = servers
        self._build = build
        self._validation = Settings(
            profile, settings.seed, settings.filters, DEFAULT_TIMEOUT, strict=False, fail_fast=False
        )
        self._runs_by_code: dict[tuple[str | None, ...], ValidationRun] = {}
        self.upcoming: Iterator[Point] = iter(())
        """The points that will be asked for next. With enough cores, several are validated at once."""

    def run(self, point: Point) -> ValidationRun:
        """All the cases, with their failures not yet shrunk. Raises UsageError if the import fails."""
        candidate = self._build(point)
        if code_of(candidate) not in self._runs_by_code:
            self._run_with_upcoming(candidate)
        return self._runs_by_code[code_of(candidate)]

    def _run_with_upcoming(self, candidate: Candidate) -> None:
        """Validates the candidate, and at the same time as many upcoming points as the cores allow.

        One point cannot keep many cores busy: it imports, compiles and plans its cases in one process.
        All the runs have ended on return, so none disturbs a timing. If an upcoming point's run raises, that
        point is tried again when it is asked for.
        """
        jobs, group = default_jobs(), {code_of(candidate): candidate}
        while len(group) < jobs // MIN_JOBS_PER_POINT and (point := next(self.upcoming, None)):
            with contextlib.suppress(BuildError):
                if code_of(other := self._build(point)) not in self._runs_by_code:
                    group.setdefault(code_of(other), other)
        threads, share = ThreadPoolExecutor(len(group)), math.ceil(jobs / len(group))
        for each in group.values():
            self._servers.server(each)  # before the threads, which would each start one
        own, *others = [threads.submit(self._try_cases, each, share) for each in group.values()]
        threads.shutdown(wait=False)  # after Ctrl-C, the threads end when the servers do
        wait(others)
        own.result()

    def _try_cases(self, candidate: Candidate, jobs: int) -> None:
        with self._loaded(candidate, jobs) as run:
            run.try_cases()
        self._runs_by_code[code_of(candidate)] = run

    @contextlib.contextmanager
    def sandbox(self, point: Point, device: str) -> Iterator[Sandbox]:
        """A worker in which to try single cases."""
        candidate = self._build(point)
        if (run := self._runs_by_code.get(code_of(candidate))) is None:
            with self._loaded(candidate) as run:
                pass
        (target,) = (each.target for each in run.runs if each.target.device == device)
        with Child(self._servers.server(candidate)) as child:
            yield Sandbox(child, replace(target, candidate=candidate), self._validation)

    @contextlib.contextmanager
    def _loaded(self, candidate: Candidate, jobs: int = 1) -> Iterator[ValidationRun]:
        settings, style = self._settings, self._settings.rules.style
        with Pool(jobs, [candidate], style, self._servers.server(candidate)) as pool:
            run = ValidationRun(pool, self._validation)
            run.load([candidate], settings.devices, [settings.cases[0].op], style)
            yield run


def code_of(candidate: Candidate) -> tuple[str | None, ...]:
    """Equal for points with the same code and environment, since exports are named after their contents."""
    return candidate.export, candidate.packages, candidate.python


def failures_of(validation: ValidationRun) -> dict[str, str]:
    """Maps each failing case to the law that it breaks, as a commit's record stores them."""
    return dict(
        failure_key(run, failure)
        for run in validation.runs
        for failure in run.tally.failures
        if failure.verdict.outcome in FAILING
    )


def failure_key(run: TargetRun, failure: Failure) -> tuple[str, str]:
    """The case's device and fingerprint, and the law that it breaks."""
    return f"{run.target.device} {stored.fingerprint(failure.case)}", failure.verdict.symptom
