"""Tells a history's defects apart, and finds out which points have each.

Every point is validated on the same cases, and the range's ends on further ones. Cases that fail at the same
points are shrunk together into findings, whose shrunk inputs are then replayed at every other point.
"""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from uniqbench.harness.formats.documents import Commit, Finding, TracedFinding
from uniqbench.validation.baseline import may_pass_by_chance
from uniqbench.validation.cases import stored
from uniqbench.validation.cases.model import Case
from uniqbench.validation.execute.sandbox import Sandbox
from uniqbench.validation.explain.findings import explain
from uniqbench.validation.text import plural
from uniqbench.validation.verdict import FAILING, Failure, Verdict

from .axes import Point
from .validator import PointValidator, failure_key

FailureKey = tuple[str, str]
"""A case's fingerprint, and the law that it breaks."""
_REPLAYS = 3
"""An input must pass this many times, since a read of uninitialised memory may pass once."""
_MIN_CASES_OF_NEW_DEFECT = 3
"""A smaller group of failing cases is no new defect if a known intermittent one or a crash may explain it."""


class _Results(NamedTuple):
    """The failing cases of one validation profile."""

    validator: PointValidator
    failures: dict[str, dict[str, str]]
    """Maps each point that ran the profile, oldest first, to its failing cases and the laws they break."""


class DefectFinder:
    """`traced` holds the findings so far, and is extended in place."""

    def __init__(
        self,
        validator: PointValidator,
        end_validator: PointValidator | None,
        traced: list[TracedFinding],
        log: Callable[[str], None],
    ) -> None:
        self._validator = validator
        self._end_validator = end_validator
        self._traced = traced
        self._log = log
        self._points: dict[str, Point] = {}
        self._records: dict[str, Commit] = {}
        self._shrunk: set[tuple[str, FailureKey]] = set()
        """The failures that this run has shrunk, each with the point where it did."""

    def update(self, measured: Sequence[tuple[Point, Commit]]) -> None:
        """Accounts for every failure of these points, which come oldest first."""
        self._points = {point.id: point for point, _ in measured}
        self._records = {point.id: record for point, record in measured if "failures" in record}
        self._replay(self._traced)
        records = self._records.items()
        self._trace(_Results(self._validator, {id: record["failures"] for id, record in records}))
        if self._end_validator:
            at_ends = {id: record["end_failures"] for id, record in records if "end_failures" in record}
            self._trace(_Results(self._end_validator, at_ends))

    def _trace(self, results: _Results) -> None:
        while group := self._next_unexplained(results):
            found = self._shrink(results, *group)
            self._replay(found)
            for traced in found:
                self._add(traced)

    def _next_unexplained(self, results: _Results) -> tuple[str, list[FailureKey]] | None:
        """A point, and the largest group of its cases that fail at the same points and have no finding."""
        failing: dict[str, list[str]] = defaultdict(list)
        for id, failures in results.failures.items():
            for case in failures:
                failing[case].append(id)
        shrunk = {key for _, key in self._shrunk}
        explained = set(self._shrunk)
        for traced in self._traced:
            affected = results.failures.keys() & self._affected(traced)
            for key in traced["finding"]["failures"].items():
                # A case that passes where the finding's input fails must have had another cause.
                if key in shrunk or affected.issubset(failing[key[0]]):
                    explained.update((id, key) for id in affected)
        groups: dict[tuple[str, ...], list[FailureKey]] = defaultdict(list)
        for id, failures in results.failures.items():
            for key in failures.items():
                if (id, key) not in explained:
                    groups[id, *failing[key[0]]].append(key)
        intermittent = {
            law
            for each in self._traced
            if _is_intermittent(each)
            for law in each["finding"]["failures"].values()
        }
        for (id, *_), keys in sorted(groups.items(), key=lambda group: -len(group[1])):
            if len(keys) >= _MIN_CASES_OF_NEW_DEFECT or not intermittent.issuperset(law for _, law in keys):
                return id, keys
        return None

    def _shrink(self, results: _Results, id: str, keys: Sequence[FailureKey]) -> list[TracedFinding]:
        """Shrinks these failures of one point into findings.

        Each smaller input is also tried at the nearest points that pass these cases. If it fails there too,
        it shows another defect, and is rejected.
        """
        point, order = self._points[id], list(results.failures)
        self._log(f"[shrinking] {plural(len(keys), 'failing case')} at {point.label} {point.subject}")
        self._shrunk.update((id, key) for key in keys)
        before, after = reversed(order[: order.index(id)]), order[order.index(id) :]
        nearest = [
            next((other for other in side if keys[0][0] not in results.failures[other]), None)
            for side in (before, after)
        ]
        # Between the ends, a known defect of the same law may fail some of these cases and not others.
        wanted, laws = set(keys), {law for _, law in keys}
        for known in self._traced:
            if _symptom(known["finding"])[1] in laws and id in (affected := self._affected(known)):
                nearest += [other for other in (affected[0], affected[-1]) if other not in results.failures]
        findings: list[Finding] = []
        for run in results.validator.run(point).runs:
            failures = [each for each in run.tally.failures if failure_key(run, each) in wanted]
            device = run.target.device
            with contextlib.ExitStack() as stack:
                own, *references = (
                    stack.enter_context(self._validator.sandbox(self._points[each], device))
                    for each in dict.fromkeys(filter(None, (id, *nearest)))
                )
                findings += _explain(own, failures, references)
        code = self._records[id]["code"]
        return [{"finding": finding, "commit": id, "replays": {code: "fails"}} for finding in findings]

    def _replay(self, found: Sequence[TracedFinding]) -> None:
        """Tries each shrunk input at every point where it has not been tried. Equal code is tried once."""
        for id, record in self._records.items():
            pending = [each for each in found if record["code"] not in each["replays"] and _can_replay(each)]
            for device in {each["finding"]["device"] for each in pending}:
                with self._validator.sandbox(self._points[id], device) as sandbox:
                    for traced in pending:
                        finding = traced["finding"]
                        case = stored.decode(finding["case"], sandbox.target.definition.operator)
                        if case and finding["device"] == device:
                            traced["replays"][record["code"]] = _replay(sandbox, case, finding)

    def _add(self, new: TracedFinding) -> None:
        """Merges the finding into a known one that it may trigger and that has the same points, if any."""
        finding = new["finding"]
        for known in self._traced:
            if _may_trigger(finding, known["finding"]) and self._affected(known) == self._affected(new):
                known["finding"]["failures"] |= finding["failures"]
                return
        self._traced.append(new)

    def distinct(self) -> list[TracedFinding]:
        """The findings, except those that only repeat others."""
        # Copies go first: a finding could otherwise pass for a combination of its own copies.
        kept = [each for each in self._traced if not self._is_partly_masked_copy(each)]
        kept = [each for each in kept if not self._is_combination(each, kept)]
        return [each for each in kept if not self._is_side_effect(each, kept)]

    def _is_partly_masked_copy(self, traced: TracedFinding) -> bool:
        """True if another finding has the same message, and differs only where this one is masked."""
        own = set(self._affected(traced))
        states = {id: self.state(traced, record) for id, record in self._records.items()}
        masked = {id for id, state in states.items() if state in ("masked", "unclear")}
        return any(
            other["finding"]["detail"] == traced["finding"]["detail"]
            and _may_trigger(traced["finding"], other["finding"])
            and own < set(self._affected(other)) <= own | masked
            for other in self._traced
        )

    def _is_combination(self, traced: TracedFinding, others: Sequence[TracedFinding]) -> bool:
        """True if its input just triggers several other defects, and so fails wherever any of them does."""
        own = set(self._affected(traced))
        alike = (
            other
            for other in others
            if _may_trigger(traced["finding"], other["finding"]) and _size(other) <= _size(traced)
        )
        parts = [points for other in alike if (points := set(self._affected(other))) < own]
        return own == set().union(*parts)

    def _is_side_effect(self, traced: TracedFinding, others: Sequence[TracedFinding]) -> bool:
        """True for a few failures that do not recur, at points where a reproducible crash damages memory."""
        finding = traced["finding"]
        if finding["reproduced"] or len(finding["failures"]) >= _MIN_CASES_OF_NEW_DEFECT:
            return False
        crashes = (each for each in others if each["finding"]["law"] == "crash" and _can_replay(each))
        return set(self._affected(traced)) <= {id for each in crashes for id in self._affected(each)}

    def _affected(self, traced: TracedFinding) -> list[str]:
        return [id for id, record in self._records.items() if self.state(traced, record) == "fails"]

    def state(self, traced: TracedFinding, record: Commit) -> str:
        """Whether the finding's input "fails" or "passes" at a validated point.

        It is "masked" if it fails in another way there. It is "unclear" if the defect may only be hiding, by
        chance or because the call gives no answer. It is "unknown" if the input cannot be replayed, and only
        a profile that the point has not run would try it.
        """
        replayed = traced["replays"].get(record["code"])
        if not _is_intermittent(traced):
            return replayed or "masked"
        # A replay may pass by luck, so a case that breaks the same law counts too, unless it is another's.
        finding, failures = traced["finding"], _all_failures(record)
        laws = set(finding["failures"].values())
        steady = {
            case
            for each in self._traced
            if not _is_intermittent(each)
            for case in each["finding"]["failures"]
        }
        if replayed == "fails" or any(law in laws and case not in steady for case, law in failures.items()):
            return "fails"
        if record["commit"] == traced["commit"]:
            return "fails"
        if not _can_replay(traced) and "end_failures" not in record and self._needs_end_profile(traced):
            return "unknown"
        if not may_pass_by_chance(finding):  # it cannot be stored, so only the validator's own run tries it
            return "masked"
        # Code that crashes may also damage memory, which shows in another way in each build.
        return "passes" if replayed == "passes" and "crash" not in failures.values() else "unclear"

    def _needs_end_profile(self, traced: TracedFinding) -> bool:
        cases = traced["finding"]["failures"].items()
        return self._end_validator is not None and all(
            cases.isdisjoint(record["failures"].items()) for record in self._records.values()
        )

    def excused_by(self, old: set[FailureKey], record: Commit) -> list[TracedFinding]:
        """The findings that have failing cases at this point, all of them among the `old` ones."""
        failing = set(_all_failures(record).items())
        owned = [(traced, failing & traced["finding"]["failures"].items()) for traced in self.distinct()]
        # A new failure that belongs to no finding may come from any finding of its law, so none is excused.
        new_laws = {law for _, law in failing.difference(old, *(own for _, own in owned))}
        return [
            traced
            for traced, own in owned
            if own and own <= old and new_laws.isdisjoint(law for _, law in own)
        ]


def _all_failures(record: Commit) -> dict[str, str]:
    return record["failures"] | record.get("end_failures", {})


def _can_replay(traced: TracedFinding) -> bool:
    return traced["finding"]["reproduced"] and "case" in traced["finding"]


def _is_intermittent(traced: TracedFinding) -> bool:
    """True if a replay alone cannot tell whether a point has the defect."""
    return not _can_replay(traced) or may_pass_by_chance(traced["finding"])


def _size(traced: TracedFinding) -> int:
    return math.prod(traced["finding"]["input"]["shape"])


def _symptom(finding: Finding) -> tuple[str, str]:
    return finding["device"], Verdict(finding["outcome"], finding["law"], finding["detail"]).symptom


def _may_trigger(finding: Finding, other: Finding) -> bool:
    """True if it breaks the same law as `other`, on an input that has all that `other` needs."""
    return _symptom(finding) == _symptom(other) and _conditions(other) <= _conditions(finding)


def _conditions(finding: Finding) -> set[str | None]:
    """What the shrunk input still needs in order to fail, such as a NaN, an option or an earlier call."""
    return {*finding["tags"], *finding["options"].split(", "), finding["when"]} - {"", None}


def _explain(
    sandbox: Sandbox, failures: Sequence[Failure], references: Sequence[Sandbox]
) -> Iterator[Finding]:
    """Groups the failures by the references that also show them, and writes up each group.

    Each is tried on the references, since one that takes other inputs was validated on other cases.
    """
    groups: dict[tuple[bool, ...], list[Failure]] = defaultdict(list)
    for failure in failures:
        groups[tuple(other.shows(failure.case, failure.verdict) for other in references)].append(failure)
    for group in groups.values():
        for finding in explain(sandbox.target, sandbox.settings, group, sandbox.child, references):
            device = finding["device"]
            finding["failures"] = {f"{device} {case}": law for case, law in finding["failures"].items()}
            yield finding


def _replay(sandbox: Sandbox, case: Case, finding: Finding) -> str:
    """Returns a state, as `DefectFinder.state` does. Uses a new process, which has no leftover state."""
    sandbox.child.stop()
    for _ in range(_REPLAYS):
        if (verdict := sandbox.verdict(case)[1]).outcome in FAILING:
            if verdict.symptom == _symptom(finding)[1]:
                return "fails"
            # A call that gives no answer cannot show that a wrong answer is mended.
            return "unclear" if finding["outcome"] == "wrong" and verdict.outcome != "wrong" else "masked"
    # If the earlier call still goes wrong, it may be damaging something else now.
    if case.after and sandbox.verdict(case.after)[1].outcome in FAILING:
        return "unclear"
    return "passes"
