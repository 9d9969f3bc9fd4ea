"""Runs the validator on a history's points."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from uniqbench.harness.candidates import Candidate
from uniqbench.harness.process.child import Child
from uniqbench.validation.cases import stored
from uniqbench.validation.execute.pool import Pool
from uniqbench.validation.execute.sandbox import Sandbox
from uniqbench.validation.execute.shards import TargetRun
from uniqbench.validation.runner import Run, default_jobs
from uniqbench.validation.settings import DEFAULT_TIMEOUT, Settings
from uniqbench.validation.verdict import Failure

from ..timing.manager import WorkerManager
from .axes import Point
from .settings import TrackSettings


class PointValidator:
    """Every point gets the same seed, so a verdict changes only when the code does."""

    def __init__(
        self, settings: TrackSettings, manager: WorkerManager, build: Callable[[Point], Candidate]
    ) -> None:
        self._settings = settings
        self._manager = manager
        self._build = build
        self._validation = Settings(
            settings.profile, 0, settings.filters, DEFAULT_TIMEOUT, strict=False, fail_fast=False
        )
        self._runs_by_code: dict[tuple[str | None, ...], Run] = {}

    def run(self, point: Point) -> Run:
        """All the cases, with their failures not yet shrunk. Raises UsageError if the import fails."""
        candidate = self._build(point)
        if code_of(candidate) not in self._runs_by_code:
            with self._loaded(candidate) as run:
                run.try_cases()
            self._runs_by_code[code_of(candidate)] = run
        return self._runs_by_code[code_of(candidate)]

    @contextlib.contextmanager
    def sandbox(self, point: Point, device: str) -> Iterator[Sandbox]:
        """A worker in which to try single cases."""
        candidate = self._build(point)
        if (run := self._runs_by_code.get(code_of(candidate))) is None:
            with self._loaded(candidate) as run:
                pass
        (target,) = (each.target for each in run.runs if each.target.device == device)
        with Child(self._manager.server(candidate)) as child:
            yield Sandbox(child, replace(target, candidate=candidate), self._validation)

    @contextlib.contextmanager
    def _loaded(self, candidate: Candidate) -> Iterator[Run]:
        settings, style = self._settings, self._settings.rules.style
        with Pool(default_jobs(), [candidate], style, self._manager.server(candidate)) as pool:
            run = Run(pool, self._validation)
            run.load([candidate], settings.devices, [settings.cases[0].op], style)
            yield run


def code_of(candidate: Candidate) -> tuple[str | None, ...]:
    """Equal for points with the same code and environment, since exports are named after their contents."""
    return candidate.export, candidate.packages, candidate.python


def failure_key(run: TargetRun, failure: Failure) -> tuple[str, str]:
    """An item of a record's `failures`."""
    return f"{run.target.device} {stored.fingerprint(failure.case)}", failure.verdict.symptom
