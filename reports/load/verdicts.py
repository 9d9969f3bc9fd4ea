"""A validation document as a table."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from uniqbench.harness.formats import documents
from uniqbench.validation import text
from uniqbench.validation.settings import PROFILES
from uniqbench.validation.verdict import FAILING
from uniqbench.validation.verdict import UNFINISHED as UNFINISHED

from .. import units
from .machines import anchor

FAILURES = tuple(map(text.label, FAILING))
KNOWN = "known defect"
PASS = "pass"
FULL_PROFILES = tuple(name for name, profile in PROFILES.items() if profile.is_full)
"""A pass under any other profile, or under filters, is shown as a light check."""


@dataclass(frozen=True)
class FindingText:
    """A failure, with its explanation and its reproducer."""

    id: str
    title: str
    kind: str
    text: str
    code: str
    tags: Mapping[str, str]
    url: str = ""
    gist: str = ""


def frame(document: documents.Verdicts) -> pd.DataFrame:
    """One row for each implementation, device, operator and mode."""
    defects = {defect["id"]: defect for defect in document["defects"]}
    findings = {item["id"]: finding(item, defects.get(item["defect"] or "")) for item in document["findings"]}
    profile = f"{document['profile']}, filtered" if text.filtered(document) else document["profile"]
    return pd.DataFrame(
        {
            "impl": str(row["implementation"]),
            "device": str(row["device"]),
            "op": str(row["op"]),
            "mode": str(row["mode"]),
            "outcome": text.label(row["outcome"]),
            "reason": str(row["reason"] or ""),
            "cases": int(row["cases"].get(row["outcome"], 0)),
            "judged": text.judged_in(row),
            "failed": sum(int(row["cases"].get(outcome, 0)) for outcome in FAILING),
            "profile": profile,
            "light": profile not in FULL_PROFILES,
            "seed": document["seed"],
            "findings": tuple(findings[number] for number in row["findings"]),
        }
        for row in document["matrix"]
    )


def finding(item: documents.Finding, defect: documents.DefectRow | None = None) -> FindingText:
    where = f"{item['implementation']} {item['op']} on {units.device(item['device'])}"
    gist = defect["summary"] if defect else textwrap.shorten(item["detail"] or item["law"], 120)
    return FindingText(
        id=anchor("finding", item),
        title=f"{where}, {text.label(item['outcome'])}: {gist}",
        kind="bad" if item["outcome"] in FAILING else "known",
        text=text.details(item, reproducer=False),
        code=str(item["reproducer"] or ""),
        tags={"device": item["device"], "op": item["op"]},
        url=str(defect["link"] or "") if defect else "",
        gist=gist,
    )
