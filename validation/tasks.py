"""The tasks that drivers run."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from uniqbench.impls import spec as specs
from uniqbench.impls.bare import STYLES
from uniqbench.impls.contract import REAL_DTYPES

from . import defects, trial
from .cases import plan
from .cases.model import Case
from .cases.sampler import Sampler
from .explain.findings import traits
from .isolation.sandbox import Died, Sandbox
from .judge import LOAD_FACTOR, Judge, preload
from .settings import PROFILES, Settings, Target
from .suites import SUITES
from .verdict import NOT_JUDGED, TRIVIAL, Failure, Verdict, fails

_REPORT_EVERY = 0.25
_SECONDS_OF_RESTARTS = 15.0


@dataclass
class Tally:
    """What has happened since the last one."""

    planned: int = 0
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By mode and outcome."""
    reasons: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """For the cases not judged, by mode, outcome and reason."""
    computed: set[str] = field(default_factory=set)
    """The modes in which a case that is not trivial has passed."""
    failures: list[Failure] = field(default_factory=list)
    passed_witnesses: set[Case] = field(default_factory=set)
    printed: int = 0
    seconds: float = 0.0

    def record(self, case: Case, verdict: Verdict, previous: Case | None) -> None:
        self.outcomes[case.mode, verdict.outcome] += 1
        if verdict.outcome in NOT_JUDGED:
            self.reasons[case.mode, verdict.outcome, verdict.detail] += 1
        elif verdict.outcome != "pass":
            self.failures.append(Failure(case, verdict, previous))
        else:
            self.computed.update([case.mode] * (verdict.detail != TRIVIAL))
            self.passed_witnesses.update([case] * (case.family == "witness"))

    def add(self, other: Tally) -> None:
        self.planned += other.planned
        self.outcomes += other.outcomes
        self.reasons += other.reasons
        self.failures += other.failures
        self.passed_witnesses |= other.passed_witnesses
        self.computed |= other.computed
        self.printed += other.printed
        self.seconds += other.seconds


def describe(
    pool: Connection, spec: str, op: str | None, style: str, devices: tuple[str, ...], timeout: float
) -> Iterator[Any]:
    if specs.is_bare(spec):
        preload(STYLES[style].libraries["cpu"])
    with closing(Sandbox(pool, {})) as sandbox:
        try:
            yield sandbox.call(LOAD_FACTOR * timeout, trial.describe, spec, op, style, devices)
        except Died as died:
            yield f"cannot import {spec}: {died}"


def dtypes_for(target: Target, settings: Settings) -> list[str]:
    """The contract's real dtypes; the others if a registered implementation declares them, or when named."""
    wanted = settings.filters.dtypes
    declared = target.implementation.backends[target.device].operators[target.op].dtypes
    usual = (*REAL_DTYPES, *wanted.only) if target.implementation.origin == "user" else declared
    return [dtype for dtype in declared if dtype in usual and wanted.admits(dtype)]


def cases_for(target: Target, settings: Settings) -> list[Case]:
    profile, filters, suite = PROFILES[settings.profile], settings.filters, SUITES[target.op]
    backend, dtypes = target.implementation.backends[target.device], dtypes_for(target, settings)
    support = backend.operators[target.op]
    found: list[Case] = []
    for family in suite.families if dtypes else ():
        sampler = Sampler(
            f"{settings.seed} {family.__name__}", dtypes, "dim" in suite.operator.options, profile.effort
        )
        found += plan.cases(family, sampler, support, target.library, target.device)
    witnesses = [defect.witness for defect in defects.known_for(target)]

    def wanted(case: Case) -> bool:
        if not (filters.modes.admits(case.mode) and case.input.dtype in dtypes):
            return False
        if case.mode == "dim" and "dim" not in support.options:
            return False
        return not filters.tags or filters.tags.admits(*case.tags(filters.tags.only | filters.tags.skip))

    possible = [case for case in found if plan.fits(case, profile, target.compilation) and wanted(case)]
    return [*filter(wanted, witnesses), *plan.arrange(possible, profile, target.compilation, settings.seed)]


def run_share(
    pool: Connection, target: Target, settings: Settings, share: int | None, shares: int
) -> Iterator[Tally]:
    """Run one of `shares` parts of the cases; or, for `share` None, those too large to run beside others."""
    cases = [case for case in cases_for(target, settings) if (case.probe == "huge") == (share is None)]
    by_input = [list(group) for _, group in itertools.groupby(cases, lambda case: case.input)]
    mine = [case for group in by_input[share::shares] for case in group]
    tally, since, previous, hazard = Tally(planned=len(mine)), time.monotonic(), None, _Hazard()
    with Judge(pool, target, settings) as judge:
        for position, planned in enumerate(mine):
            case, verdict = hazard.judge(judge, planned)
            tally.record(case, verdict, previous)
            previous = planned if verdict.outcome not in NOT_JUDGED else previous
            stop = settings.fail_fast and fails(verdict.outcome, settings.strict)
            if stop or position == len(mine) - 1 or time.monotonic() - since > _REPORT_EVERY:
                tally.seconds, tally.printed = time.monotonic() - since, judge.sandbox.printed
                yield tally
                tally, since, judge.sandbox.printed = Tally(), time.monotonic(), 0
            if stop:
                return


class _Hazard:
    """Once crashes and hangs have cost real time, passes over the cases that have all they had in common."""

    def __init__(self) -> None:
        self._common: list[set[str]] = []
        self._count, self._seconds = 0, 0.0

    def judge(self, judge: Judge, case: Case) -> tuple[Case, Verdict]:
        wary = self._count >= 3 and self._seconds > _SECONDS_OF_RESTARTS
        if wary and any(common <= _features(case) for common in self._common):
            return case, Verdict("not_run", detail="like cases that have already crashed or hung")
        start = time.monotonic()
        judged, verdict = judge.judge(case)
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
    return {
        *traits(case),
        case.input.dtype,
        case.mode,
        *(f"2**{p}" for p in range(1, case.elements.bit_length())),
    }
