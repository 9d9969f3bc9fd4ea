"""Splits one target's cases into shards, and runs a shard."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from uniqbench.harness.process.child import Child, Crashed

from ..cases import factors, plan
from ..cases.model import Case
from ..cases.scope import Scope, learn
from ..explain.findings import traits
from ..settings import PROFILES, Settings, Target, UsageError
from ..verdict import FAILING, NOT_JUDGED, Tally, Verdict
from . import sanitizer, worker
from .pool import Task, Worker
from .sandbox import LOAD_FACTOR, Sandbox

_REPORT_EVERY = 0.25
_SECONDS_OF_RESTARTS = 15.0


@dataclass(eq=False)
class TargetRun:
    """One target's progress. The first shard to start plans the cases for all of them."""

    target: Target
    settings: Settings
    shards: int = 0
    tally: Tally = field(default_factory=Tally)
    findings: list[dict[str, Any]] = field(default_factory=list)
    _cases: list[Case] | None = None
    _planning: threading.Lock = field(default_factory=threading.Lock)

    @property
    def finished(self) -> bool:
        further = PROFILES[self.settings.profile].huge + len(self.sanitizers)
        return not self.shards or self.tally.shards_done == self.shards + further

    def task(self, events: Callable[..., Iterable[Any]], *arguments: Any, tool: str | None = None) -> Task:
        return Task(self, self.target.candidate, self.target.device, partial(events, *arguments), tool)

    @property
    def sanitizers(self) -> list[str]:
        return [*sanitizer.TOOLS] if self.settings.sanitize and self.target.device == "cuda" else []

    def run_shard(self, shard: int | None, child: Child) -> Iterator[Tally]:
        """Runs one shard; or, for None, the cases too large to run beside others."""
        target, settings = self.target, self.settings
        sandbox, crashes = Sandbox(child, target, settings), _CrashFilter()
        tally, since = Tally(), time.monotonic()
        with self._planning:
            if self._cases is None:
                scope = _scope(sandbox, tally)
                self._cases = plan.cases_for(target, settings, scope)
                tally.feasible = factors.feasible(scope, PROFILES[settings.profile])
        cases = [case for case in self._cases if (case.probe == "huge") == (shard is None)]
        by_input = [list(group) for _, group in itertools.groupby(cases, lambda case: case.input)]
        mine = list(itertools.chain(*(by_input if shard is None else by_input[shard :: self.shards])))
        tally.planned += len(mine)
        for planned in mine:
            if settings.fail_fast and tally.fails(settings.strict):
                break
            if time.monotonic() - since > _REPORT_EVERY:
                yield _stamped(tally, child, since)
                tally, since = Tally(), time.monotonic()
            previous = sandbox.latest
            tally.record(*crashes.verdict(sandbox, planned), previous)
        with contextlib.suppress(Crashed):
            files = sandbox.ask(LOAD_FACTOR * settings.timeout, worker.loaded_files) if child.running else {}
            if isinstance(files, ValueError):
                raise UsageError(f"{target.candidate.label}: {files}")
            tally.files.update(files.items())
        tally.shards_done = 1
        yield _stamped(tally, child, since)

    def run_sanitized(self, child: Worker) -> Iterator[Tally]:
        """Reruns a cross-section, from small to large, until the sanitizer's first report."""
        server = child.server
        assert isinstance(server, sanitizer.SanitizedServer)
        sandbox, tally, since = Sandbox(child, self.target, self.settings), Tally(), time.monotonic()
        failed = {failure.case for failure in self.tally.failures}
        passed = [case for case in self._cases or () if case not in failed]
        for case in plan.to_sanitize(passed, *sanitizer.TOOLS[server.tool], self.settings.seed):
            if not child.running:
                with contextlib.suppress(Crashed):
                    sandbox.ask(self.settings.timeout, sanitizer.bypass_cupy_pool)
            judged, verdict = sandbox.verdict(case)
            report = server.report(verdict)
            if report or verdict.outcome not in NOT_JUDGED:
                tally.planned += 1
                tally.record(*((case, report) if report else (judged, verdict)), None)
                tally.sanitized[case.mode, server.tool] += 1
            if report or verdict.outcome in FAILING:
                break
        tally.shards_done = 1
        yield _stamped(tally, child, since)


def _scope(sandbox: Sandbox, tally: Tally) -> Scope:
    """What the target takes. For a user's function that is learnt, until a call crashes or hangs."""
    target, settings, stopped = sandbox.target, sandbox.settings, False
    declared = Scope.declared(target, plan.dtypes_for(target, settings), settings.filters.tags.skip)
    reasons: dict[str, str] = {}

    def accepts(case: Case) -> bool:
        nonlocal stopped
        if stopped or not settings.filters.tags.skip.isdisjoint(case.tags(settings.filters.tags.skip)):
            return True
        previous, verdict = sandbox.latest, sandbox.run(case)
        if verdict.law and plan.wanted_case(case, target, settings):
            tally.planned += 1
            tally.record(case, verdict, previous)
        stopped = verdict.law in ("crash", "hang")
        reasons.setdefault(case.mode, verdict.detail)
        return verdict.outcome != "unsupported"

    if target.implementation.origin != "user" or target.compilation:
        return declared
    wanted = Scope(
        {mode: levels for mode, levels in declared.taken.items() if settings.filters.modes.admits(mode)}
    )
    scope = learn(target, wanted, accepts)
    for mode in wanted.taken:
        tally.limits += [
            (mode, limit) for limit in (scope.limits(mode) if mode in scope.taken else [reasons[mode]])
        ]
    return scope


def _stamped(tally: Tally, child: Child, since: float) -> Tally:
    tally.seconds, tally.printed, child.printed = time.monotonic() - since, child.printed, 0
    return tally


class _CrashFilter:
    """Once crashes and hangs have cost real time, skips the cases with every feature that those share."""

    def __init__(self) -> None:
        self._common: list[set[str]] = []
        self._count, self._seconds = 0, 0.0

    def verdict(self, sandbox: Sandbox, case: Case) -> tuple[Case, Verdict]:
        wary = self._count >= 3 and self._seconds > _SECONDS_OF_RESTARTS
        if wary and any(common <= _features(case) for common in self._common):
            return case, Verdict("not_run", detail="like cases that have already crashed or hung")
        start = time.monotonic()
        judged, verdict = sandbox.verdict(case)
        if verdict.law in ("crash", "hang"):
            self._count, self._seconds = self._count + 1, self._seconds + time.monotonic() - start
            self._learn(_features(case))
        return judged, verdict

    def _learn(self, features: set[str]) -> None:
        """Cases with nothing in common are taken for separate faults, up to three."""
        nearest = max(self._common, key=lambda common: len(common & features), default=None)
        if nearest is None or (not nearest & features and len(self._common) < 3):
            self._common.append(features)
        else:
            nearest &= features


def _features(case: Case) -> set[str]:
    sizes = (f"2**{power}" for power in range(1, case.elements.bit_length()))
    return {*traits(case), case.input.dtype, case.mode, *sizes}
