"""Results as Markdown for a pull request. Every text that comes from a user goes in a code span."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from uniqbench.harness.formats.documents import Commit, History
from uniqbench.validation.markdown import code as code

from . import advice, blame, units
from .load import machines, sites
from .load import timings as timed

_MOST_COMMITS = 100  # GitHub refuses a comment of over 65,536 characters


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> str:
    """The first `left` columns are aligned left, and the others right."""
    rule = ["---"] * left + ["--:"] * (len(header) - left)
    cells = ([cell.replace("|", r"\|") for cell in row] for row in (header, rule, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items if item)


def join(*blocks: str) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def history(document: History) -> str:
    spec, workloads = document["spec"], list(document["workloads"])
    tried = [commit for commit in document["commits"] if commit["status"] != blame.NOT_MEASURED]
    marks = {(found["commit"], found["workload"]) for found in blame.confirmed(document)}

    def time(commit: Commit, workload: str) -> str:
        text = units.seconds(blame.times(document, commit).get(workload, {}).get(spec))
        return f"**{text}**" if text and (commit["commit"], workload) in marks else text

    rows = [
        [code(c["label"]), code((c["subject"] or "")[:72]), c["status"], *(time(c, w) for w in workloads)]
        for c in tried[-_MOST_COMMITS:]
    ]
    cut = f"The last {_MOST_COMMITS} of {len(tried):,} are listed. " if tried[_MOST_COMMITS:] else ""
    return join(
        f"### {blame.title(document, code)}",
        bullets(f"**{s.label}:** " * s.alarm + s.text for s in blame.statements(document, code)),
        table([document["axis"], "subject", "status", *map(code, workloads)], rows, left=3) if rows else "",
        f"{cut}Lower quartiles of the times. Bold marks a change that a paired comparison confirmed; other "
        f"differences may be noise. {measured_on(document)}",
    )


def timings(document: Mapping[str, Any]) -> str:
    frame = timed.frame(dict(document))
    if frame.empty:
        return "Nothing was timed.\n"
    blocks = []
    for title, rows in timed.by_device(frame):
        names = timed.contenders(rows)
        body = [
            [code(case.label.iloc[0]), case.outputs.iloc[0]]
            + [_time(row) for _, row in case.set_index("impl").loc[names].iterrows()]
            for _, case in rows.groupby("case")
        ]
        blocks += [f"**On {title}**", table(["workload", "outputs", *map(code, names)], body, left=2)]
        if len(ranking := sites.ranked(rows)):
            header, *lines = sites.in_words(ranking)
            blocks.append(
                table(header, ([code(site), code(best), *rest] for site, best, *rest in lines), left=2)
            )
    notes = [*timed.notes(frame), *(text for a in advice.for_inputs(frame) for text in (a.sentence, a.code))]
    return join(
        *blocks,
        bullets(map(code, notes)),
        "Median wall times, with the speed-up over the best stock library. Bold is the fastest. "
        + "The run was cut short. " * (not document.get("complete", True))
        + measured_on(document),
    )


def _time(row: Any) -> str:
    text = timed.time_or_status(row).replace("~", r"\~")
    text += f" ({speedup})" if (speedup := units.ratio(row.speedup)) and row.baseline != row.name else ""
    return f"**{text}**" if row.fastest else text


def measured_on(document: Mapping[str, Any]) -> str:
    return f"Measured on {code(machines.title(document['provenance']['hardware']))}."
