"""Turns what is known of each point into the stretches of a history that have each defect."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from uniqbench.harness.formats.documents import Commit, Defect, Finding, TracedFinding
from uniqbench.validation import operators, text
from uniqbench.validation.laws import LAWS
from uniqbench.validation.verdict import without_advice

_HASH = re.compile("[0-9a-f]{40,}")
_LAWS_BY_STATUS = {"wrong": "timed-call", "crashed": "exception", "timed out": "hang"}


def of_finding(
    traced: TracedFinding, states: Sequence[str], records: Sequence[Commit], excused: bool
) -> Iterator[Defect]:
    """The stretches of one finding. `states` has its `DefectFinder.state` at each record."""
    finding = traced["finding"].copy()
    del finding["failures"]
    # Advise a convention only for what may be intended: it shows at every point, and in the timed calls too.
    if "passes" in states or not any("failed_workloads" in record for record in records):
        finding["detail"] = without_advice(finding["detail"])
    facts = {"law": finding["law"], "outcome": finding["outcome"], "detail": finding["detail"]}
    for defect in _stretches(states, records, **facts, input=text.call(finding), excused=excused):
        first = next(record for record in records if record["commit"] == defect["commits"][0])
        defect["finding"] = own = moved(finding, traced["commit"], first["commit"])
        if not first["date"]:  # a release or an interpreter
            own["reproducer"] = f"# Run it with {first['subject']} ({first['label']}).\n{own['reproducer']}"
        yield defect


def moved(finding: Finding, old: str, new: str) -> Finding:
    """A copy whose reproducer loads the commit `new` in place of `old`."""
    copy = finding.copy()
    if _HASH.fullmatch(old):
        copy["reproducer"] = (finding["reproducer"] or "").replace(old, new)
    return copy


def of_workloads(
    records: Sequence[Commit], op: str, known: Sequence[Defect], baseline: Commit | None
) -> Iterator[Defect]:
    """The failures of timed calls that none of the validator's findings accounts for."""
    laws = {*LAWS, *operators.get(op).laws}

    def law_at(record: Commit, workload: str) -> str | None:
        if not (failure := record.get("failed_workloads", {}).get(workload)):
            return None
        named = failure["reason"].partition(":")[0]
        return named if named in laws else _LAWS_BY_STATUS[failure["status"]]

    def state(record: Commit, workload: str, law: str, status: str) -> str:
        """As `DefectFinder.state`."""
        if not (failure := record.get("failed_workloads", {}).get(workload)):
            return "passes" if workload in record["times"] else "unknown"
        if law_at(record, workload) == law:
            return "fails"
        return "unclear" if status == "wrong" and failure["status"] != "wrong" else "masked"

    found: dict[tuple[str, ...], Defect] = {}
    failures = {
        (workload, law_at(record, workload) or ""): failure
        for record in reversed(records)
        for workload, failure in record.get("failed_workloads", {}).items()
    }
    for (workload, law), failure in failures.items():
        for defect in _stretches(
            [state(record, workload, law, failure["status"]) for record in records],
            records,
            law=law,
            outcome=failure["status"].replace(" ", "_"),
            detail=failure["reason"].removeprefix(f"{law}: "),
            input=f"the workload {workload}",
            finding=None,
            excused=baseline is not None and law_at(baseline, workload) == law,
        ):
            if not any(_accounts_for(other, defect) for other in known):
                first = found.setdefault((law, str(defect["excused"]), *defect["commits"]), defect)
                if first is not defect:
                    first["input"] += f" and {workload}"
    yield from found.values()


def _accounts_for(known: Defect, timed: Defect) -> bool:
    """Whether a timed call's failure is the validator's defect `known`, which has the same commits.

    Two defects that span the whole range have the same commits by chance, so their laws must agree too.
    """
    finding = known["finding"]
    if finding is None or known["commits"] != timed["commits"] or known["excused"] > timed["excused"]:
        return False
    same_law = timed["law"] in (finding["law"], *finding.get("also", ()))
    return bool(known["introduced"] or known["mended"]) or (same_law and not finding["tags"])


def _stretches(states: Sequence[str], records: Sequence[Commit], **facts: Any) -> Iterator[Defect]:
    """A stretch runs on through points that neither pass nor fail, if the defect shows again after them."""
    judged = [n for n, state in enumerate(states) if state != "unknown"]
    for passes, run in itertools.groupby(judged, lambda n: states[n] == "passes"):
        if passes or not (failing := [n for n in run if states[n] == "fails"]):
            continue
        first, last = failing[0], failing[-1]
        is_new = first > judged[0] or any(record["status"] == "missing" for record in records[:first])
        later = [n for n in judged if n > last]
        defect: Any = {
            **facts,
            "introduced": records[first]["commit"] if is_new else None,
            "mended": next((records[n]["commit"] for n in later if states[n] != "unclear"), None),
            "commits": [records[n]["commit"] for n in failing],
        }
        if later and not defect["mended"]:
            defect["unseen_since"] = records[later[0]]["commit"]
        yield defect
