"""A verdict document in words."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from uniqbench.harness.formats.documents import Finding, VerdictRow, Verdicts

from .settings import PROFILES
from .verdict import EXCUSED, FAILING, NOT_JUDGED, fails

_MAX_COVERAGE_LINES = 6
_SPECIAL = re.compile(r"\bnan\b|-?\binf\b|-0\.0\b")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without control characters, with which a candidate's message could steer a terminal or break XML."""
    return _CONTROL.sub("\ufffd", text)


def label(outcome: str) -> str:
    return outcome.replace("_", " ")


def failing(document: Verdicts) -> list[Finding]:
    """The findings that fail the run."""
    return [finding for finding in document["findings"] if fails(finding["outcome"], document["strict"])]


def headline(finding: Finding) -> str:
    where = f"{finding['implementation']} {finding['op']} on {finding['device']}"
    return printable(f"[{finding['id']}] {label(finding['outcome'])}: {where}: {finding['law']}")


def _inputs(finding: Finding) -> list[dict[str, Any]]:
    return finding.get("inputs") or [finding["input"] | {"dtypes": finding["dtypes"]}]


def _kind(shown: dict[str, Any]) -> str:
    """An input's dtype, shape and layout, after its name if it is one of several."""
    name = f"{shown['name']}: " if "name" in shown else ""
    view = "" if shown["layout"] == "contiguous" else f", a view ({shown['layout']})"
    return f"{name}{shown['dtype']}, shape {tuple(shown['shape'])}{view}"


def _dtypes(shown: dict[str, Any]) -> str:
    dtypes = shown["dtypes"]
    listed = ", ".join(dtypes) if len(dtypes) <= 8 else f"{len(dtypes)} dtypes"
    return f"{shown['name']}: {listed}" if "name" in shown else listed


def details(finding: Finding, reproducer: bool = True) -> str:
    dtypes = "; ".join(map(_dtypes, _inputs(finding)))
    fields = {
        "law": finding["rule"],
        "broken": finding["detail"],
        "when": finding["when"],
        "input": "\n".join([finding["input"]["text"], *map(_kind, _inputs(finding))]),
        "options": finding["options"],
        "expected": finding["expected"],
        "actual": finding["actual"],
        "output": finding["output"],
        "seen in": f"{plural(finding['cases'], 'case')}: {' and '.join(finding['modes'])}; {dtypes}",
        "also": f"breaks the laws: {also}" if (also := ", ".join(finding.get("also", ()))) else "",
        "hint": finding.get("hint"),
    }
    lines = [
        f"  {name:<9} {textwrap.indent(text, ' ' * 12).lstrip()}" for name, text in fields.items() if text
    ]
    if reproducer and finding["reproducer"]:
        lines += ["  reproducer:", "", textwrap.indent(finding["reproducer"], "    ")]
    return printable("\n".join(lines))


def notes(document: Verdicts) -> Iterator[str]:
    """What was left out, and what else the reader should know."""
    for entry in document["implementations"]:
        if entry["origin"] == "user":
            yield f"{entry['name']} was taken for {entry['summary']}"
            yield from _hints(entry["name"], document)
        if entry["printed_bytes"]:
            yield f"{entry['name']} printed {entry['printed_bytes']:,} bytes, which were discarded"
    declared = {
        row["implementation"]: row["conventions"] for row in document["matrix"] if row.get("conventions")
    }
    yield from (f"{name} was held to the conventions {', '.join(names)}" for name, names in declared.items())
    yield from _skips(document)
    yield from _coverage(document)
    sanitized = sum((Counter(row.get("sanitized")) for row in document["matrix"]), Counter[str]())
    yield from (f"compute-sanitizer: {tool} watched {plural(n, 'case')}" for tool, n in sanitized.items())
    for defect in document["defects"]:
        if defect["status"] != "not_seen":
            state = "known defect" if defect["status"] == "present" else "fixed"
            yield f"{state}: {defect['id']} on {defect['device']}: {defect['summary']} {defect['link']}"
    for what, choice in document["filters"].items():
        if choice["only"]:
            yield f"filtered: only {what} {', '.join(choice['only'])}; the others were set aside"
        if choice["skip"]:
            yield f"filtered: {what} {', '.join(choice['skip'])} were set aside"
    yield from against_baseline(document)
    if document["stopped_early"]:
        yield "stopped at the first failure, so other faults may remain"


def against_baseline(document: Verdicts) -> Iterator[str]:
    """What the baseline excuses, and what has been mended since."""
    if baseline := document.get("baseline"):
        name = baseline["name"]
        yield from (f"baseline {name}: {note}" for note in baseline["notes"])
        for finding in document["findings"]:
            if finding["outcome"] == EXCUSED:
                yield f"excused, since {name} has it too: {gist(finding)}"
        yield from (f"mended since {name}: {gist(finding)}" for finding in baseline["mended"])


def gist(finding: Finding) -> str:
    """The law, what broke it and the input, in one line."""
    return f"{finding['law']}: {textwrap.shorten(finding['detail'], 140)}, for {call(finding)}"


def call(finding: Finding) -> str:
    """The inputs and the options, in one line."""
    inputs = _inputs(finding)
    elements = ", ".join(map(_shorten, finding["input"]["text"].splitlines()))
    separator = "; " if len(inputs) > 1 else ", "
    return f"{elements} ({separator.join(filter(None, [*map(_kind, inputs), finding['options']]))})"


def _shorten(array: str) -> str:
    """Keeps the elements that the text singles out, and names any special values that are cut off."""
    elements, _, rest = array.partition(" of shape")
    short = textwrap.shorten(elements, 60, placeholder=" ...]")
    _, _, notable = rest.partition(", with ")
    lost = sorted(set(_SPECIAL.findall(elements)) - set(_SPECIAL.findall(short)))
    extra = ", ".join(filter(None, [*lost, notable]))
    return f"{short} with {extra}" if extra else short


def _hints(name: str, document: Verdicts) -> Iterator[str]:
    """A function that fails nearly everything has probably been given the wrong kind of array."""
    for row in document["matrix"]:
        failed = sum(row["cases"].get(outcome, 0) for outcome in FAILING)
        passed = row["cases"].get("pass", 0)
        if (row["implementation"], row["mode"]) == (name, "flat") and failed > 20 + 9 * passed:
            yield f"nearly every call on {row['device']} failed: check --device, --style and --op"


def coverage(rows: Sequence[VerdictRow]) -> str:
    """What those rows of the matrix cover, in words. Empty for verdicts from before it was recorded."""
    rows = [row for row in rows if "coverage" in row and row["coverage"]["feasible"]]
    if not rows:
        return ""
    reached = sum(row["coverage"]["reached"] for row in rows)
    feasible = sum(row["coverage"]["feasible"] for row in rows)
    longest = {
        row["mode"]: row["coverage"]["longest"]
        for row in sorted(rows, key=lambda row: row["coverage"]["longest"])
    }
    units = {"flat": "elements", "dim": "slices"}
    sizes = " and ".join(f"{longest[mode]:,} {unit}" for mode, unit in units.items() if mode in longest)
    share = 100 * reached // feasible
    return f"{reached:,} of {feasible:,} triples of size, mode and factor ({share}%), up to {sizes}"


def _coverage(document: Verdicts) -> Iterator[str]:
    targets = itertools.groupby(
        document["matrix"], lambda row: "{implementation} {op} on {device}".format(**row)
    )
    lines = {name: line for name, rows in targets if (line := coverage(list(rows)))}
    if len(lines) > _MAX_COVERAGE_LINES:
        lines = {"in all": coverage(document["matrix"])}
    yield from (f"coverage: {name}: {line}" for name, line in lines.items())
    if lines and not PROFILES[document["profile"]].is_full:
        yield "this profile leaves out the largest inputs and many combinations: run the default one too"


def _skips(document: Verdicts) -> Iterator[str]:
    counts: dict[tuple[str, str, str], int] = {}
    for row in document["matrix"]:
        skipped = row["skipped"]
        if row["outcome"] == "unavailable":
            skipped = [{"outcome": "unavailable", "reason": row["reason"] or "", "cases": 0}, *skipped]
        for entry in skipped:
            key = label(entry["outcome"]), f"{row['implementation']} on {row['device']}", entry["reason"]
            counts[key] = counts.get(key, 0) + entry["cases"]
    for (outcome, where, reason), cases in counts.items():
        yield f"{outcome}: {where}: {reason}" + (f" ({plural(cases, 'case')})" if cases else "")


def summary(document: Verdicts) -> str:
    judged = sum(map(judged_in, document["matrix"]))
    run = f"{document['profile']} profile, --seed {document['seed']}, {document['seconds']:.0f} s"
    if not document.get("complete", True):
        found = plural(len(failing(document)), "failing finding")
        return f"INCOMPLETE: cut short after {plural(judged, 'case')}, with {found} ({run})"
    if document["status"] == "incomplete":
        return f"UNFINISHED: none of {plural(judged, 'case')} failed, but larger ones were too slow ({run})"
    if document["status"] == "nothing_ran":
        return f"NOTHING RAN: every case was unsupported, unavailable or filtered out ({run})"
    verdict = "PASS" if document["status"] == "pass" else f"FAIL: {plural(len(failing(document)), 'finding')}"
    aside = ", with some set aside by filters" if filtered(document) else ""
    if excused := sum(finding["outcome"] == EXCUSED for finding in document["findings"]):
        aside += f", with {plural(excused, 'old finding')} excused"
    return f"{verdict} in {plural(judged, 'case')}{aside} ({run})"


def judged_in(row: VerdictRow) -> int:
    return sum(int(count) for outcome, count in row["cases"].items() if outcome not in NOT_JUDGED)


def filtered(document: Verdicts) -> bool:
    return any(names for choice in document["filters"].values() for names in choice.values())


def plural(n: int, noun: str) -> str:
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"
