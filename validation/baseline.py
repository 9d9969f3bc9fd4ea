"""Tells the failures that a change adds from those that its baseline already had.

The unit is the failing case, and not the finding, which may group an old defect's cases with a new one's.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from uniqbench.harness import candidates, formats
from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import Finding, VerdictRow, Verdicts
from uniqbench.harness.process.child import Child

from .cases import stored
from .cases.model import LARGE
from .execute.pool import PoolWorker
from .execute.sandbox import Sandbox
from .execute.shards import TargetRun
from .explain.findings import explain
from .settings import Target, UsageError
from .verdict import EXCUSED, Failure, fails, without_advice


class FileBaseline:
    """Stored verdicts. Their code is gone, so they vouch only for the failures that they list."""

    def __init__(self, path: str) -> None:
        try:
            self.verdicts: Verdicts = formats.VERDICTS.read(Path(path))
        except (formats.FormatError, OSError) as error:
            raise UsageError(f"--baseline {path}: {error}") from None
        if missing := {"seed", "stopped_early", "implementations", "matrix", "findings"} - set(self.verdicts):
            raise UsageError(f"--baseline {path}: is damaged; it lacks {min(missing)!r}")

    def _is_about(self, target: Target, entry: Finding | VerdictRow) -> bool:
        """Names are compared without their revisions, and only if the file has several."""
        same_name = candidates.parse(entry["implementation"])[0] == target.candidate.spec
        only_one = len(self.verdicts["implementations"]) == 1
        same_call = (entry["device"], entry["op"]) == (target.device, target.definition.name)
        return same_call and (same_name or only_one)

    def findings(self, target: Target) -> list[Finding]:
        return [finding for finding in self.verdicts["findings"] if self._is_about(target, finding)]

    def tried_same_cases(self, run: TargetRun) -> bool:
        rows = [row for row in self.verdicts["matrix"] if self._is_about(run.target, row)]
        finished = self.verdicts.get("complete", True) and not self.verdicts["stopped_early"]
        return finished and any(row.get("plan") == run.plan for row in rows)

    def old_failures(self, run: TargetRun) -> list[Failure]:
        """Those of the run's failures that the baseline had."""
        findings, exact = self.findings(run.target), self.tried_same_cases(run)

        def has(finding: Finding, failure: Failure) -> bool:
            fingerprint = stored.fingerprint(failure.case)
            if finding.get("failures", {}).get(fingerprint) == failure.verdict.symptom:
                return True
            return not exact and _resembles(failure, finding)

        return [failure for failure in run.tally.failures if any(has(each, failure) for each in findings)]

    def has_like(self, other: Finding, target: Target) -> bool:
        """Whether a finding here has the other's law, and a shrunk input of its traits or about its size."""
        size = math.prod(other["input"]["shape"])
        return any(
            other["law"] in (finding["law"], *finding.get("also", ()))
            and set(finding["tags"]) <= set(other["tags"])
            and (set(finding["tags"]) - {"large"} or size <= 2 * math.prod(finding["input"]["shape"]) + 2)
            for finding in self.findings(target)
        )

    def mended(self, sandbox: Sandbox) -> Iterator[Finding]:
        """The baseline's findings whose shrunk inputs pass now."""
        for finding in self.findings(sandbox.target):
            case = stored.decode(finding.get("case"), sandbox.target.definition.operator)
            if case and finding["reproduced"] and sandbox.verdict(case)[1].outcome == "pass":
                yield finding

    def review(self, run: TargetRun, child: PoolWorker) -> Iterator[Finding]:
        """The run's findings. Also marks its old failures as excused, and notes what it has mended."""
        run.mended = list(self.mended(Sandbox(child, run.target, run.settings)))
        yield from _explain_apart(run, self.old_failures(run), child)


def _resembles(failure: Failure, finding: Finding) -> bool:
    """For a case that the baseline may never have tried: whether it has all that the finding needs."""
    case, needs = failure.case, set(finding["tags"])
    if failure.verdict.law not in (finding["law"], *finding.get("also", ())) or not needs <= case.tags():
        return False
    if needs - {"large"}:
        return True
    smallest = math.prod(finding["input"]["shape"])
    largest = finding.get("largest", smallest)
    similar_size = smallest <= case.elements and (case.elements <= 2 * largest or largest >= LARGE)
    return similar_size and case.input.dtype in finding["dtypes"] and case.mode in finding["modes"]


def check_adapter(base: Candidate, runs: Sequence[TargetRun]) -> None:
    """An untracked file is taken for an adapter. If it is a new kernel instead, it would excuse itself."""
    names = {name for run in runs for name, _ in run.tally.files} - {base.file}
    if base.adapter and all(name.startswith(("/", "~", "site-packages/")) for name in names):
        raise UsageError("git does not track its file, which runs none of that revision's code")


def review_against(base: TargetRun, run: TargetRun, child: PoolWorker) -> Iterator[Finding]:
    """As `FileBaseline.review`, for a revision: each side's failing cases are replayed on the other."""
    with Child(child.server) as base_child:
        before, after = (
            Sandbox(base_child, base.target, run.settings),
            Sandbox(child, run.target, run.settings),
        )
        listed = {(failure.case, failure.verdict.cause) for failure in base.tally.failures}
        old = [
            failure
            for failure in run.tally.failures
            if (failure.case, failure.verdict.cause) in listed or before.shows(failure.case, failure.verdict)
        ]
        still_failing = {failure.case for failure in run.tally.failures}
        gone = [
            failure
            for failure in base.tally.failures
            if failure.case not in still_failing and after.verdict(failure.case)[1].outcome == "pass"
        ]
        run.mended = list(explain(base.target, run.settings, gone, base_child, [after]))
        yield from _explain_apart(run, old, child, before)


def _explain_apart(
    run: TargetRun, old: Sequence[Failure], child: Child, before: Sandbox | None = None
) -> Iterator[Finding]:
    """`before` runs the baseline's code, if that is at hand."""
    old = [failure for failure in old if fails(failure.verdict.outcome, run.settings.strict)]
    run.tally.excuse(old)
    for finding in explain(run.target, run.settings, run.tally.failures, child, [before] if before else []):
        if before:  # the baseline keeps the contract there, so the departure is hardly intended
            finding["detail"] = without_advice(finding["detail"])
        yield finding
    # On the new code, an old failure might shrink to an input that shows only a new defect.
    source = before or Sandbox(child, run.target, run.settings)
    for finding in explain(source.target, run.settings, old, source.child):
        finding["implementation"] = run.target.candidate.label
        finding["outcome"] = EXCUSED
        yield finding
