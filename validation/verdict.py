"""The verdict on one case, and the tally of many."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .cases.design import Triple, triples
from .cases.model import Case

FAILING = ("wrong", "crashed", "timed_out")
"""The outcomes that fail a run, the gravest first."""
TOLERATED = ("known_defect", "warning")
"""The outcomes that fail only a strict run."""
EXCUSED = "excused"
"""The outcome of a failure that the baseline has too. It never fails a run."""
UNFINISHED = "unfinished"
NOT_JUDGED = ("unsupported", "capped", "not_run", UNFINISHED)
TRIVIAL = "trivial"
"""The detail of a pass that computed nothing: an empty input, or a proper error."""
CONVENTION_ADVICE = "; if that is intended, declare the convention "


class Verdict(NamedTuple):
    outcome: str
    """`pass`, or one of FAILING, TOLERATED and NOT_JUDGED."""
    law: str = ""
    detail: str = ""
    expected: str = ""
    actual: str = ""
    output: str = ""
    """A traceback, or the end of what a dead worker printed."""
    defect: str = ""

    @property
    def cause(self) -> tuple[str, str, str]:
        """What two verdicts must share to be the same fault."""
        if self.defect:
            return self.outcome, "", self.defect
        return self.outcome, self.law, self.detail.partition(":")[0] if self.law == "exception" else ""

    @property
    def symptom(self) -> str:
        """The law, and an exception's type."""
        return " ".join(filter(None, self.cause[1:]))


class Failure(NamedTuple):
    case: Case
    verdict: Verdict
    previous: Case | None
    """The case that ran just before."""


def fails(outcome: str, strict: bool) -> bool:
    return outcome in FAILING or (strict and outcome in TOLERATED)


def without_advice(detail: str) -> str:
    """For a failure that is known to be a bug, which no convention should be declared to hide."""
    return detail.partition(CONVENTION_ADVICE)[0]


@dataclass
class Tally:
    """The outcomes of some cases. Tallies can be added together."""

    planned: int = 0
    outcomes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By mode and outcome."""
    reasons: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    """For the cases not judged, by mode, outcome and reason."""
    computed: set[str] = field(default_factory=set)
    """The modes in which a case that is not trivial has passed."""
    failures: list[Failure] = field(default_factory=list)
    passed_witnesses: set[Case] = field(default_factory=set)
    limits: list[tuple[str, str]] = field(default_factory=list)
    """By mode, what the target was found to refuse."""
    feasible: set[Triple] = field(default_factory=set)
    reached: set[Triple] = field(default_factory=set)
    lengths: set[tuple[str, int]] = field(default_factory=set)
    """The mode and length of each judged case."""
    sanitized: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The cases rerun under compute-sanitizer, by mode and tool."""
    files: set[tuple[str, str]] = field(default_factory=set)
    """The path and digest of each file that the target loaded."""
    printed: int = 0
    seconds: float = 0.0
    shards_done: int = 0

    def record(self, case: Case, verdict: Verdict, previous: Case | None) -> None:
        self.outcomes[case.mode, verdict.outcome] += 1
        if verdict.outcome in NOT_JUDGED:
            self.reasons[case.mode, verdict.outcome, verdict.detail] += 1
            return
        self.reached |= triples(case)
        self.lengths.add((case.mode, case.length))
        if verdict.outcome != "pass":
            self.failures.append(Failure(case, verdict, previous))
            return
        if verdict.detail != TRIVIAL:
            self.computed.add(case.mode)
        if case.family == "witness":
            self.passed_witnesses.add(case)

    def excuse(self, failures: Sequence[Failure]) -> None:
        excused = set(map(id, failures))
        self.failures = [failure for failure in self.failures if id(failure) not in excused]
        for case, verdict, _ in failures:
            self.outcomes -= Counter([(case.mode, verdict.outcome)])
            self.outcomes[case.mode, EXCUSED] += 1

    def fails(self, strict: bool) -> bool:
        return any(fails(failure.verdict.outcome, strict) for failure in self.failures)

    def add(self, other: Tally) -> None:
        for name, value in vars(other).items():
            merge = operator.ior if isinstance(value, set) else operator.iadd
            setattr(self, name, merge(getattr(self, name), value))
