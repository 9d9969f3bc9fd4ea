"""Tells the failures that a change adds from those that its baseline already had.

The unit is the failing case, and not the finding, which may group an old defect's cases with a new one's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from uniqbench.harness import candidates, formats
from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import Finding, VerdictRow, Verdicts
from uniqbench.harness.process.child import Child

from .cases import stored
from .execute.pool import PoolWorker
from .execute.sandbox import Sandbox
from .execute.shards import TargetRun
from .explain.findings import explain
from .settings import Target, UsageError
from .verdict import EXCUSED, Failure, fails, without_advice

_REQUIRED_KEYS = {"profile", "seed", "stopped_early", "implementations", "matrix", "findings"}


class FileBaseline:
    """Stored verdicts. Their code is gone, so they vouch only for the failures that they list."""

    def __init__(self, path: str) -> None:
        try:
            self.verdicts: Verdicts = formats.VERDICTS.read(Path(path))
        except (formats.FormatError, OSError) as error:
            raise UsageError(f"--baseline {path}: {error}") from None
        if missing := _REQUIRED_KEYS - set(self.verdicts):
            raise UsageError(f"--baseline {path}: is damaged; it lacks {min(missing)!r}")

    def _is_about(self, target: Target, entry: Finding | VerdictRow) -> bool:
        """Names are compared without their revisions, and only if the file has several."""
        same_name = candidates.parse(entry["implementation"])[0] == target.candidate.spec
        only_one = len(self.verdicts["implementations"]) == 1
        same_call = (entry["device"], entry["op"]) == (target.device, target.definition.name)
        return same_call and (same_name or only_one)

    def findings(self, target: Target) -> list[Finding]:
        return [finding for finding in self.verdicts["findings"] if self._is_about(target, finding)]

    @property
    def lists_cases(self) -> bool:
        """False if it has no failure, or was written before verdicts listed their failing cases."""
        return any(finding.get("failures") for finding in self.verdicts["findings"])

    def old_failures(self, run: TargetRun) -> list[Failure]:
        """Those of the run's failures that the file lists: the same case, breaking the same law."""
        listed = {item for each in self.findings(run.target) for item in each.get("failures", {}).items()}
        return [
            failure
            for failure in run.tally.failures
            if (stored.fingerprint(failure.case), failure.verdict.symptom) in listed
        ]

    def notes(self, runs: Iterable[TargetRun]) -> list[str]:
        """For runs with failures that are not excused: why the file may not list old ones."""
        reasons = (self._why_cases_differ(run) for run in runs if self.findings(run.target))
        return [
            f"{reason}, so an old defect may count as new. Write it again from the baseline's code, with"
            " `uniqbench validate --json` and the same options, or give a revision"
            for reason in dict.fromkeys(filter(None, reasons))
        ]

    def _why_cases_differ(self, run: TargetRun) -> str | None:
        if not self.verdicts.get("complete", True) or self.verdicts["stopped_early"]:
            return "its run stopped early"
        if any(row.get("plan") == run.plan for row in self.verdicts["matrix"]):
            return None
        profile, seed = self.verdicts["profile"], self.verdicts["seed"]
        if (profile, seed) != (run.settings.profile, run.settings.seed):
            return f"it was made with --profile {profile} --seed {seed}, unlike this run"
        return "it tried other cases, since the filters, the kernel's inputs or uniqbench's release differ"

    def mended(self, sandbox: Sandbox) -> Iterator[Finding]:
        """The baseline's findings whose shrunk inputs pass now."""
        for finding in self.findings(sandbox.target):
            case = stored.decode(finding.get("case"), sandbox.target.definition.operator)
            if case and not may_pass_by_chance(finding) and sandbox.verdict(case)[1].outcome == "pass":
                yield finding

    def review(self, run: TargetRun, child: PoolWorker) -> Iterator[Finding]:
        """The run's findings. Also marks its old failures as excused, and notes what it has mended."""
        run.mended = list(self.mended(Sandbox(child, run.target, run.settings)))
        yield from _explain_apart(run, self.old_failures(run), child)


def may_pass_by_chance(finding: Finding) -> bool:
    """True if it depends on a race, on junk in memory or on earlier calls, so a pass proves little."""
    case = finding.get("case", {}).get("Case", {})
    return not finding["reproduced"] or bool(case.get("after")) or case.get("probe") in ("repeat", "dirty")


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
        mended = explain(base.target, run.settings, gone, base_child, [after])
        run.mended = [finding for finding in mended if not may_pass_by_chance(finding)]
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
