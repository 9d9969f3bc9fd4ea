"""Splits one target's cases into shards, and runs a shard."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from uniqbench.harness.formats.documents import Finding
from uniqbench.harness.process.child import Child, Crashed

from ..cases import plan, stored
from ..cases.model import Case
from ..cases.scope import Scope, learn
from ..explain.findings import traits
from ..settings import PROFILES, Settings, Target, UsageError
from ..verdict import FAILING, NOT_JUDGED, Tally, Verdict
from . import sanitizer, worker
from .pool import PoolWorker, Task
from .sandbox import LOAD_FACTOR, Sandbox

_REPORT_SECONDS = 0.25
_TOLERATED_CRASHES = 3
_TOLERATED_CRASH_SECONDS = 15.0
"""Once crashes and hangs have reached both limits, similar cases are skipped."""
_MAX_CRASH_GROUPS = 3


@dataclass(eq=False)
class TargetRun:
    """One target's progress. The first shard to start plans the cases for all of them."""

    target: Target
    settings: Settings
    shards: int = 0
    tally: Tally = field(default_factory=Tally)
    findings: list[Finding] = field(default_factory=list)
    mended: list[Finding] = field(default_factory=list)
    """The baseline's findings that this target does not have."""
    _cases: list[Case] | None = None
    _planning: threading.Lock = field(default_factory=threading.Lock)

    @property
    def finished(self) -> bool:
        huge_shards = 1 if PROFILES[self.settings.profile].huge else 0
        return not self.shards or self.tally.shards_done == self.shards + huge_shards + len(self.sanitizers)

    @cached_property
    def plan(self) -> str:
        """Equal for runs that try the same cases."""
        return stored.fingerprint(*self._cases or ())

    def task(self, events: Callable[..., Iterable[Any]], *arguments: Any, tool: str | None = None) -> Task:
        return Task(self, self.target.candidate, self.target.device, partial(events, *arguments), tool)

    @property
    def sanitizers(self) -> list[str]:
        return [*sanitizer.TOOLS] if self.settings.sanitize and self.target.device == "cuda" else []

    def run_shard(self, shard: int | None, child: Child) -> Iterator[Tally]:
        """Runs one shard; or, for None, the cases too large to run beside others."""
        target = self.target
        settings = self.settings
        sandbox = Sandbox(child, target, settings)
        crashes = _CrashFilter()
        tally = Tally()
        since = time.monotonic()
        with self._planning:
            if self._cases is None:
                scope = _learn_scope(sandbox, tally)
                self._cases = plan.cases_for(target, settings, scope)
                tally.feasible = plan.feasible(target, scope, PROFILES[settings.profile])
        cases = [case for case in self._cases if (case.probe == "huge") == (shard is None)]
        by_input = [list(group) for _, group in itertools.groupby(cases, lambda case: case.input)]
        own_cases = list(itertools.chain(*(by_input if shard is None else by_input[shard :: self.shards])))
        tally.planned += len(own_cases)
        for planned in own_cases:
            if settings.fail_fast and tally.fails(settings.strict):
                break
            if time.monotonic() - since > _REPORT_SECONDS:
                yield _with_usage(tally, child, since)
                tally = Tally()
                since = time.monotonic()
            previous = sandbox.latest
            tally.record(*crashes.verdict(sandbox, planned), previous)
        with contextlib.suppress(Crashed):
            files = sandbox.ask(LOAD_FACTOR * settings.timeout, worker.loaded_files) if child.running else {}
            if isinstance(files, ValueError):
                raise UsageError(f"{target.candidate.label}: {files}")
            tally.files.update(files.items())
        tally.shards_done = 1
        yield _with_usage(tally, child, since)

    def run_sanitized(self, child: PoolWorker) -> Iterator[Tally]:
        """Reruns a cross-section, from small to large, until the sanitizer's first report."""
        server = child.server
        assert isinstance(server, sanitizer.SanitizedServer)
        sandbox = Sandbox(child, self.target, self.settings)
        tally = Tally()
        since = time.monotonic()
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
                tally.record(case if report else judged, report or verdict, None)
                tally.sanitized[case.mode, server.tool] += 1
            if report or verdict.outcome in FAILING:
                break
        tally.shards_done = 1
        yield _with_usage(tally, child, since)


def _learn_scope(sandbox: Sandbox, tally: Tally) -> Scope:
    """What the target takes. A user's function is probed with small calls, until one crashes or hangs."""
    target = sandbox.target
    settings = sandbox.settings
    stopped = False
    declared = Scope.declared(target, plan.dtypes_for(target, settings), settings.filters.tags.skip)
    reasons: dict[str, str] = {}

    def accepts(case: Case) -> bool:
        nonlocal stopped
        if stopped or not settings.filters.tags.skip.isdisjoint(case.tags(settings.filters.tags.skip)):
            return True
        previous = sandbox.latest
        verdict = sandbox.run(case)
        if verdict.law and plan.wanted_case(case, target, settings):
            tally.planned += 1
            tally.record(case, verdict, previous)
        stopped = verdict.law in ("crash", "hang")
        reasons.setdefault(case.mode, verdict.detail)
        return verdict.outcome != "unsupported"

    if target.implementation.origin != "user" or target.compilation != "never":
        return declared
    wanted = Scope(
        {mode: levels for mode, levels in declared.accepted.items() if settings.filters.modes.admits(mode)}
    )
    scope = learn(target, wanted, accepts)
    for mode in wanted.accepted:
        limits = scope.limits(mode) if mode in scope.accepted else [reasons[mode]]
        tally.limits += [(mode, limit) for limit in limits]
    return scope


def _with_usage(tally: Tally, child: Child, since: float) -> Tally:
    """Records in the tally the time taken, and the bytes printed, since the last report."""
    tally.seconds = time.monotonic() - since
    tally.printed = child.printed
    child.printed = 0
    return tally


class _CrashFilter:
    """Once crashes and hangs have cost real time, skips cases with all the features that they share."""

    def __init__(self) -> None:
        self._shared_features: list[set[str]] = []
        self._count = 0
        self._seconds = 0.0

    def verdict(self, sandbox: Sandbox, case: Case) -> tuple[Case, Verdict]:
        over_budget = self._count >= _TOLERATED_CRASHES and self._seconds > _TOLERATED_CRASH_SECONDS
        if over_budget and any(common <= _features(case) for common in self._shared_features):
            return case, Verdict("not_run", detail="like cases that have already crashed or hung")
        start = time.monotonic()
        judged, verdict = sandbox.verdict(case)
        if verdict.law in ("crash", "hang"):
            self._count += 1
            self._seconds += time.monotonic() - start
            self._learn(_features(case))
        return judged, verdict

    def _learn(self, features: set[str]) -> None:
        """Adds a crash to the most similar group. One with nothing in common starts a new group."""
        nearest = max(self._shared_features, key=lambda common: len(common & features), default=None)
        if nearest is None or (not nearest & features and len(self._shared_features) < _MAX_CRASH_GROUPS):
            self._shared_features.append(features)
        else:
            nearest &= features


def _features(case: Case) -> set[str]:
    sizes = (f"2**{power}" for power in range(1, case.elements.bit_length()))
    return {*traits(case), case.input.dtype, case.mode, *sizes}
