"""Tells a history's defects apart, and finds out which points have each.

Every point is validated on the same cases. Cases that fail at the same points are shrunk together into
findings, and each finding's shrunk input is then replayed at every other point.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from uniqbench.harness.formats.documents import Commit, Finding, TracedFinding
from uniqbench.validation.baseline import FileBaseline
from uniqbench.validation.cases import stored
from uniqbench.validation.cases.model import Case
from uniqbench.validation.execute.sandbox import Sandbox
from uniqbench.validation.explain.findings import explain
from uniqbench.validation.verdict import FAILING, Failure, Verdict

from .axes import Point
from .validator import PointValidator, failure_key

FailureKey = tuple[str, str]
"""A case's fingerprint, and the law that it breaks."""
_REPLAYS = 3
"""An input must pass this many times, since a read of uninitialised memory may pass once."""
_MIN_DISTINCT_CASES = 3
"""Fewer cases than this are put down to an intermittent defect that breaks the same law, if there is one."""


class DefectFinder:
    """`traced` holds the findings so far, and is extended in place."""

    def __init__(
        self, validator: PointValidator, traced: list[TracedFinding], log: Callable[[str], None]
    ) -> None:
        self._validator = validator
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
        while group := self._next_unexplained():
            found = self._shrink(*group)
            self._replay(found)
            for traced in found:
                self._add(traced)

    def _next_unexplained(self) -> tuple[str, list[FailureKey]] | None:
        """A point, and the largest group of its failures that share a history and have no finding yet."""
        failing: dict[str, list[str]] = defaultdict(list)
        for id, record in self._records.items():
            for case in record["failures"]:
                failing[case].append(id)
        shrunk = {key for _, key in self._shrunk}
        explained = set(self._shrunk)
        for traced in self._traced:
            affected = set(self._affected(traced))
            for key in traced["finding"]["failures"].items():
                # A case that passes where the finding's input fails must have had another cause.
                if key in shrunk or affected.issubset(failing[key[0]]):
                    explained.update((id, key) for id in affected)
        groups: dict[tuple[str, ...], list[FailureKey]] = defaultdict(list)
        for id, record in self._records.items():
            for key in record["failures"].items():
                if (id, key) not in explained:
                    groups[id, *failing[key[0]]].append(key)
        intermittent = {
            law
            for each in self._traced
            if _is_intermittent(each)
            for law in each["finding"]["failures"].values()
        }
        for (id, *_), keys in sorted(groups.items(), key=lambda group: -len(group[1])):
            if len(keys) >= _MIN_DISTINCT_CASES or not intermittent.issuperset(law for _, law in keys):
                return id, keys
        return None

    def _shrink(self, id: str, keys: Sequence[FailureKey]) -> list[TracedFinding]:
        """The nearest points that pass these cases keep the shrinking from straying into another defect."""
        point, order = self._points[id], list(self._records)
        self._log(f"[shrinking] {point.label} {point.subject}")
        self._shrunk.update((id, key) for key in keys)
        before, after = reversed(order[: order.index(id)]), order[order.index(id) :]
        nearest = [
            next((other for other in side if keys[0][0] not in self._records[other]["failures"]), None)
            for side in (before, after)
        ]
        findings: list[Finding] = []
        for run in self._validator.run(point).runs:
            failures = [each for each in run.tally.failures if failure_key(run, each) in keys]
            device = run.target.device
            with contextlib.ExitStack() as stack:
                own, *references = (
                    stack.enter_context(self._validator.sandbox(self._points[each], device))
                    for each in filter(None, (id, *nearest))
                )
                findings += _explain(own, failures, references)
        code = self._records[id]["code"]
        return [{"finding": finding, "commit": id, "replays": {code: "fails"}} for finding in findings]

    def _replay(self, found: Sequence[TracedFinding]) -> None:
        """Tries each shrunk input at the points whose code it has not met."""
        for id, record in self._records.items():
            pending = [
                each for each in found if record["code"] not in each["replays"] and not _is_intermittent(each)
            ]
            for device in {each["finding"]["device"] for each in pending}:
                with self._validator.sandbox(self._points[id], device) as sandbox:
                    for traced in pending:
                        finding = traced["finding"]
                        case = stored.decode(finding["case"], sandbox.target.definition.operator)
                        if case and finding["device"] == device:
                            traced["replays"][record["code"]] = _replay(sandbox, case, finding)

    def _add(self, new: TracedFinding) -> None:
        """A finding joins one that breaks the same law at the same points, unless it needs less to show."""
        finding = new["finding"]
        for known in self._traced:
            if (
                _symptom(known["finding"]) == _symptom(finding)
                and _needs(known["finding"]) <= _needs(finding)
                and self._affected(known) == self._affected(new)
            ):
                known["finding"]["failures"] |= finding["failures"]
                return
        self._traced.append(new)

    def distinct(self) -> list[TracedFinding]:
        """All but those whose input merely shows several other defects, and so fails wherever any does."""

        def is_combination(traced: TracedFinding) -> bool:
            own = set(self._affected(traced))
            alike = (
                each for each in self._traced if _symptom(each["finding"]) == _symptom(traced["finding"])
            )
            parts = [points for each in alike if (points := set(self._affected(each))) < own]
            return own == set().union(*parts)

        return [traced for traced in self._traced if not is_combination(traced)]

    def _affected(self, traced: TracedFinding) -> list[str]:
        return [id for id, record in self._records.items() if self.state(traced, record) == "fails"]

    def state(self, traced: TracedFinding, record: Commit) -> str:
        """Whether the finding's input "fails" or "passes" at a validated point, or is "masked" there."""
        if not _is_intermittent(traced):
            return traced["replays"].get(record["code"], "masked")
        # A replay might pass by luck, so any failure of the same law counts that no other finding has.
        laws = set(traced["finding"]["failures"].values())
        steady = {
            case
            for each in self._traced
            if not _is_intermittent(each)
            for case in each["finding"]["failures"]
        }
        seen = any(law in laws and case not in steady for case, law in record["failures"].items())
        return "fails" if seen or record["commit"] == traced["commit"] else "masked"

    def excused_by(self, baseline: FileBaseline, point: Point) -> list[TracedFinding]:
        """The findings whose shrunk input the file has, and every case that fails at this point."""
        runs = self._validator.run(point).runs
        old = {failure_key(run, each) for run in runs for each in baseline.old_failures(run)}
        failing = self._records[point.id]["failures"].items()
        return [
            traced
            for traced in self._traced
            if (own := traced["finding"]["failures"].items() & failing)
            and own <= old
            and any(baseline.has_like(traced["finding"], run.target) for run in runs)
        ]


def _is_intermittent(traced: TracedFinding) -> bool:
    """Also true of a finding whose case cannot be stored, which cannot be replayed either."""
    finding = traced["finding"]
    return not finding["reproduced"] or "case" not in finding or finding["case"]["Case"]["probe"] == "repeat"


def _symptom(finding: Finding) -> tuple[str, str]:
    return finding["device"], Verdict(finding["outcome"], finding["law"], finding["detail"]).symptom


def _needs(finding: Finding) -> set[str | None]:
    return {*finding["tags"], *finding["options"].split(", "), finding["when"]} - {"", None}


def _explain(
    sandbox: Sandbox, failures: Sequence[Failure], references: Sequence[Sandbox]
) -> Iterator[Finding]:
    """A reference that takes other inputs was validated on other cases, so each failure is tried on it."""
    groups: dict[tuple[bool, ...], list[Failure]] = defaultdict(list)
    for failure in failures:
        groups[tuple(other.shows(failure.case, failure.verdict) for other in references)].append(failure)
    for group in groups.values():
        for finding in explain(sandbox.target, sandbox.settings, group, sandbox.child, references):
            device = finding["device"]
            finding["failures"] = {f"{device} {case}": law for case, law in finding["failures"].items()}
            yield finding


def _replay(sandbox: Sandbox, case: Case, finding: Finding) -> str:
    for _ in range(_REPLAYS):
        if (verdict := sandbox.verdict(case)[1]).outcome in FAILING:
            return "fails" if verdict.symptom == _symptom(finding)[1] else "masked"
    return "passes"
