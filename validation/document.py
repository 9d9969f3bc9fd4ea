"""The verdicts that `validate` returns and `uniqbench validate --json` writes.

`Verdicts`, from `uniqbench.harness.formats.documents`, describes every key. Any text in them may come from a
candidate, so escape it before display.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from uniqbench.harness.candidates import stale_install
from uniqbench.harness.formats import VERDICTS
from uniqbench.harness.formats.documents import (
    Coverage,
    DefectRow,
    Files,
    Finding,
    Provenance,
    Skipped,
    VerdictRow,
)
from uniqbench.harness.formats.documents import Verdicts as Verdicts
from uniqbench.impls.capabilities import Implementation
from uniqbench.impls.contract import REAL_DTYPES

from . import defects
from .cases.model import MODES
from .execute.shards import TargetRun
from .explain.findings import unshrunk
from .settings import Settings, Target
from .verdict import EXCUSED, FAILING, TOLERATED, UNFINISHED, Tally, fails

_MAX_SKIP_REASONS = 12


class RunSummary(NamedTuple):
    """What the runner knows about the run as a whole."""

    provenance: Provenance
    complete: bool
    stopped_early: bool
    seconds: float


def of_runs(
    runs: Sequence[TargetRun], loaded: Mapping[str, Implementation], settings: Settings, summary: RunSummary
) -> Verdicts:
    matrix: list[VerdictRow] = []
    findings: list[Finding] = []
    printed: Counter[str] = Counter()
    files: dict[str, set[tuple[str, str]]] = {name: set() for name in loaded}
    tested = {run.target.candidate.label: run.target.candidate for run in runs}
    commits = {each.label: {"commit": each.commit, "dirty": each.dirty} for each in tested.values()}
    for run in runs:
        found = run.findings or unshrunk(run.target, run.tally.failures)
        own = sorted(found, key=lambda f: (not fails(f["outcome"], False), -f["cases"]))
        for number, finding in enumerate(own, len(findings) + 1):
            finding["id"] = number
        findings += own
        for row in _rows(run.target, run.tally, own, settings):
            # While cases remain, only a failure is final.
            if not (summary.complete or run.finished or fails(row["outcome"], settings.strict)):
                row["outcome"] = UNFINISHED
                row["reason"] = "the run was cut short"
            if any("failures" in finding for finding in own):
                row["plan"] = run.plan
            matrix.append(row)
        printed[run.target.candidate.label] += run.tally.printed
        files[run.target.candidate.label] |= run.tally.files
    remarks = {name: stale_install(candidate, dict(files[name])) for name, candidate in tested.items()}
    return {
        "format": VERDICTS.name,
        "format_version": VERDICTS.version,
        "provenance": summary.provenance,
        "complete": summary.complete,
        "stopped_early": summary.stopped_early,
        "seconds": summary.seconds,
        "profile": settings.profile,
        "seed": settings.seed,
        "strict": settings.strict,
        "filters": {
            what: {side: sorted(names) for side, names in choice.items()}
            for what, choice in asdict(settings.filters).items()
        },
        "status": _status(matrix, settings.strict, summary.complete),
        "implementations": [
            {
                "name": name,
                "summary": "; ".join(filter(None, [i.summary, remarks.get(name)])),
                "origin": i.origin,
                "style": i.style,
                "printed_bytes": printed[name],
                **commits.get(name, {}),
                "files": _by_path(files[name]),
            }
            for name, i in loaded.items()
        ],
        "matrix": matrix,
        "findings": findings,
        "defects": [row for run in runs if not run.target.skip for row in defect_rows(run.target, run.tally)],
    }


def _by_path(files: set[tuple[str, str]]) -> Files:
    """Workers start at different times, so an edit can give one path several digests."""
    digests = Counter(path for path, _ in files)
    return {
        path: digest if digests[path] == 1 else "changed during the run" for path, digest in sorted(files)
    }


def _rows(target: Target, tally: Tally, findings: list[Finding], settings: Settings) -> Iterator[VerdictRow]:
    skip = target.skip
    for mode in MODES if target.definition.takes_dim else ("flat",):
        cases = {
            outcome: count for (where, outcome), count in sorted(tally.outcomes.items()) if where == mode
        }
        skipped = [] if skip else [*_ruled_out(target, mode, tally), *_skipped(tally, mode)]
        outcome = next((each for each in (*FAILING, *TOLERATED, EXCUSED, "pass") if each in cases), None)
        reason = None
        refused_all = outcome == "pass" and "unsupported" in cases and mode not in tally.computed
        if outcome is None or refused_all:
            outcome, reason = (
                (skip.kind, skip.reason) if skip else _why_unjudged(skipped, mode, tally, settings)
            )
        if UNFINISHED in cases and not fails(outcome, settings.strict):
            outcome = UNFINISHED
            reason = next(why for _, kind, why in tally.reasons if kind == UNFINISHED)
        yield {
            **target.identity,
            "mode": mode,
            "conventions": [] if skip else list(target.support.conventions),
            "outcome": outcome,
            "reason": reason,
            "cases": cases,
            "coverage": _coverage(tally, mode),
            "sanitized": {tool: count for (where, tool), count in tally.sanitized.items() if where == mode},
            "skipped": skipped,
            "findings": [finding["id"] for finding in findings if mode in finding["modes"]],
            "seconds": round(tally.seconds, 1),
        }


def _ruled_out(target: Target, mode: str, tally: Tally) -> Iterator[Skipped]:
    """What the target does not take, by its declaration or by the scope that was learnt."""
    operator = target.definition.operator
    support = target.support
    options = sorted(operator.usual_options() - support.options - ({"dim"} if mode == "flat" else set()))
    dtypes = [dtype for dtype in operator.dtypes if dtype in REAL_DTYPES and dtype not in support.dtypes]
    options = ["dim"] if "dim" in options else options
    lacking = {"has no option": options, "does not take": dtypes}
    reasons = [f"{wording} {', '.join(names)}" for wording, names in lacking.items() if names]
    for reason in (*reasons, *(limit for where, limit in tally.limits if where == mode)):
        yield {"outcome": "unsupported", "reason": reason, "cases": 0}


def _coverage(tally: Tally, mode: str) -> Coverage:
    feasible = {triple for triple in tally.feasible if triple[0] == mode}
    longest = max((length for where, length in tally.lengths if where == mode), default=0)
    return {"reached": len(feasible & tally.reached), "feasible": len(feasible), "longest": longest}


def _skipped(tally: Tally, mode: str) -> list[Skipped]:
    found: list[Skipped] = [
        {"outcome": outcome, "reason": reason, "cases": count}
        for (where, outcome, reason), count in tally.reasons.most_common()
        if where == mode
    ]
    if len(found) > _MAX_SKIP_REASONS:  # messages that quote each input's shape
        others = sum(entry["cases"] for entry in found[_MAX_SKIP_REASONS:])
        found[_MAX_SKIP_REASONS:] = [{"outcome": "unsupported", "reason": "other reasons", "cases": others}]
    return found


def _why_unjudged(skipped: Sequence[Skipped], mode: str, tally: Tally, settings: Settings) -> tuple[str, str]:
    if not settings.filters.modes.admits(mode):
        return "not_run", "set aside by the filters"
    for entry in sorted(skipped, key=lambda entry: -entry["cases"]):
        if (
            entry["cases"]
            or (mode, entry["reason"]) in tally.limits
            or (mode == "dim" and "dim" in entry["reason"])
        ):
            return "unsupported", entry["reason"]
    return "not_run", "stopped early, or set aside by the filters"


def defect_rows(target: Target, tally: Tally) -> Iterator[DefectRow]:
    seen = {failure.verdict.defect for failure in tally.failures}
    for defect in defects.known_for(target):
        absent = (
            "fixed" if defect.witness in tally.passed_witnesses and defect.on_every_machine else "not_seen"
        )
        yield {
            "id": defect.id,
            **target.identity,
            "versions": defect.versions,
            "summary": defect.summary,
            "link": defect.link,
            "status": "present" if defect.id in seen else absent,
        }


def _status(matrix: Sequence[VerdictRow], strict: bool, complete: bool) -> str:
    if any(fails(row["outcome"], strict) for row in matrix):
        return "fail"
    if not complete or any(row["outcome"] == UNFINISHED for row in matrix):
        return "incomplete"
    return "pass" if any(row["reason"] is None for row in matrix) else "nothing_ran"
