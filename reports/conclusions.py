"""What a set of results says: what is wrong, what is fastest, and what changed in speed."""

from __future__ import annotations

import statistics
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from uniqbench.harness.formats.documents import FAILURES
from uniqbench.validation.text import printable

from . import advice, blame, units
from .load import changes, collection, timings, verdicts
from .load.collection import Collection, Run
from .load.machines import Setup
from .table import Tags

TITLES = {"wrong": "What is wrong", "fastest": "What is fastest", "changed": "What changed in speed"}


@dataclass(frozen=True)
class Conclusion:
    topic: str
    text: str
    setup: Setup
    link: str
    """The id of its subject in the page."""
    tags: Tags = field(default_factory=dict)
    alarm: bool = False
    code: str = ""

    @property
    def unfiltered(self) -> bool:
        """Whether it shows when no filter is set."""
        return all(isinstance(values, str) or "" in values for values in self.tags.values())


def draw(found: Collection) -> dict[str, list[Conclusion]]:
    """The points under each title that has any, alarms first."""
    validated = found.verdicts()
    points = [point for run in found.newest_histories() for point in _history(run)]
    for setup, table in validated.items():
        points += _validation(setup, table)
    failing = {
        key
        for t in validated.values()
        for key in _failing(t)[["impl", "device", "op"]].itertuples(False, None)
    }
    for setup, table in found.timings().items():
        points += [*_untimed(setup, table), *_fastest(setup, table, failing)]
    for setup, title, rows in changes.pairs(found.changes()):
        points += _comparison(setup, title, rows)
    points.sort(key=lambda point: not point.alarm)
    return {title: own for topic, title in TITLES.items() if (own := [p for p in points if p.topic == topic])}


def closing_lines(documents: Iterable[Mapping[str, Any]]) -> list[str]:
    """At most three lines for a terminal: one on correctness, and the rest on speed."""
    points = [p for own in draw(collection.of(documents)).values() for p in own if p.unfiltered]
    wrong = [point for point in points if point.topic == "wrong"]
    alarms = [point.text for point in wrong if point.alarm]
    more = f" The report has {units.plural(len(alarms) - 1, 'more failure')}." if alarms[1:] else ""
    lines = [alarms[0] + more if alarms else " ".join(point.text for point in wrong)]
    lines += [text for point in points if point.topic != "wrong" for text in (point.text, point.code)]
    return [printable(" ".join(line.splitlines())) for line in lines if line][:3]


def _history(run: Run) -> Iterator[Conclusion]:
    for item in blame.statements(run.history):
        tags = run.tags() | ({"workload": item.workload} if item.workload else {})
        part = item.workload or str(item.defect or "")
        link = run.anchor(item.topic, item.commit, part) if item.commit else run.anchor()
        yield Conclusion(item.topic, item.text, run.setup, link, tags, item.alarm)


def _failing(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.outcome.isin(verdicts.FAILURES)]


def _validation(setup: Setup, table: pd.DataFrame) -> Iterator[Conclusion]:
    for (impl, device, op), rows in _failing(table).groupby(["impl", "device", "op"], sort=False):
        first = next((item for found in rows.findings for item in found if item.kind == "bad"), None)
        text = (
            f"{impl} fails {units.plural(int(rows.failed.sum()), 'case')} of {op} on {units.device(device)}"
        )
        text += f": {first.gist.rstrip('.')}." if first else "."
        link = first.id if first else setup.anchor("correctness", device)
        yield Conclusion("wrong", text, setup, link, {"device": device, "op": op}, alarm=True)
    for device, rows in table.groupby("device"):
        for op, own in [("", rows), *rows.groupby("op")]:
            if text := _passes(own):
                tags: Any = {"device": device, "op": [op]}
                if table.device.nunique() > 1:
                    text = f"On {units.device(device)}: {text}"
                if op:
                    text = f"For {op}: {text}"
                yield Conclusion("wrong", text, setup, setup.anchor("correctness", device), tags)


def _passes(table: pd.DataFrame) -> str:
    def having(*outcomes: str) -> list[str]:
        return list(table.impl[table.outcome.isin(outcomes)].unique())

    flawed = having(*verdicts.FAILURES, verdicts.KNOWN, verdicts.UNFINISHED, "warning", "excused")
    clauses = {
        "Right on every case tried:": [impl for impl in having(verdicts.PASS) if impl not in flawed],
        "Warnings for": having("warning"),
        "Only the baseline's defects show in": having("excused"),
        "Known defects show in": having(verdicts.KNOWN),
        "Validation was cut short for": having(verdicts.UNFINISHED),
    }
    sentences = [f"{words} {', '.join(names)}." for words, names in clauses.items() if names]
    if sentences:
        sentences.append(_light_check(table[table.outcome == verdicts.PASS]))
    return units.phrases(*sentences, gap=" ")


def _light_check(passed: pd.DataFrame) -> str:
    """Says which passes come from less than a full validation."""
    light = passed[passed.light]
    if light.empty:
        return ""
    profiles = " and ".join(light.profile.unique())
    whose = "" if passed.light.all() else f" for {', '.join(light.impl.unique())}"
    return f"This was only a light check{whose} (profile: {profiles}); “uniqbench validate” is the full one."


def _untimed(setup: Setup, table: pd.DataFrame) -> Iterator[Conclusion]:
    doubtful = table[table.status.isin(FAILURES) | table.under_floor]
    for _, row in doubtful.drop_duplicates(["impl", "device", "workload", "under_floor"]).iterrows():
        case = units.case_in_words(row)
        if row.under_floor:
            text = f"{row.impl} on {case}, is {timings.UNDER_FLOOR}."
        else:
            text = f"{row.impl} got no time on {case}: {row.status} ({textwrap.shorten(row.reason, 120)})."
        tags = {"device": row.device, "op": row.op, "workload": row.workload}
        yield Conclusion(
            "wrong", text, setup, setup.anchor("case", row.case), tags, alarm=not row.under_floor
        )


def _fastest(setup: Setup, table: pd.DataFrame, failing: set[tuple[str, str, str]]) -> Iterator[Conclusion]:
    def point(row: Any, text: str, link: str, workload: str | list[str], code: str = "") -> Conclusion:
        if (row.impl, row.device, row.op) in failing:
            text += f" But {row.impl} fails validation."
        tags = {"device": row.device, "op": row.op, "workload": workload}
        return Conclusion("fastest", text, setup, link, tags, code=code)

    main = timings.headline(table)
    for item in advice.for_inputs(table[table.index.isin(main.index) | (table.site != "")]):
        row = item.row
        link = setup.anchor("sites", row.device) if row.site else setup.anchor("case", row.case)
        yield point(row, item.sentence, link, [""] if row.site else row.workload, item.code)
    main = timings.supported(main[(main.group != "input") & main.case.isin(main.case[main.fastest])])
    for rank, family in enumerate(timings.families(main)):
        own = family.rows
        for device, rows in own.groupby("device"):
            wins = rows.impl[rows.fastest].value_counts()
            for impl in dict.fromkeys(
                [*rows.impl[(rows.origin == "user") & ~rows.stock & (rows.status == "ok")], wins.index[0]]
            ):
                text = f"{family.title} on {units.device(device)}: {_standing(impl, rows)}"
                row = rows[rows.impl == impl].iloc[0]
                link = (
                    setup.anchor("case", row.case) if family.generated else setup.anchor("overview", device)
                )
                yield point(row, text, link, [""])
        if rank == 0:
            for _, row in own[own.fastest & (own.group == "seed")].drop_duplicates("device").iterrows():
                yield point(row, advice.winner(row), setup.anchor("case", row.case), [""])
    others = table[table.fastest & ((table.group != "input") | (table.site != ""))]
    others = others[~timings.is_generated(others)]
    others = others.assign(minor=~others.index.isin(main.index)).sort_values("minor", kind="stable")
    for _, row in others.drop_duplicates(["device", "op", "workload"]).iterrows():
        yield point(row, advice.winner(row), setup.anchor("case", row.case), [row.workload])


def _standing(impl: str, rows: pd.DataFrame) -> str:
    own = rows[rows.impl == impl]
    if len(own) == len(rows):
        return f"only {impl} was timed, on {units.plural(len(own), 'workload')}."
    text = f"{impl} is fastest on {own.fastest.sum()} of {units.plural(len(own), 'workload')}"
    if absent := rows.case.nunique() - len(own):
        text += f" (it did not enter {absent} more)"
    if own.speedup.notna().any() and not own.stock.any():
        text += f", and {_lead(own.speedup, 'the best stock library')}"
    others = rows[(rows.impl != impl) & rows.valid_time.notna()]
    if own.lead.notna().any() and not others.stock.all():
        *some, last = own.rival.value_counts().index
        rivals = f"{', '.join(some)} or {last}" if some else last
        text += f". It is {_lead(own.lead, f'the fastest rival of all, which was {rivals}')}"
    return text + "."


def _lead(speedups: pd.Series, over: str) -> str:
    ratios = speedups.dropna()
    mean, lowest, highest = map(units.ratio, (statistics.geometric_mean(ratios), ratios.min(), ratios.max()))
    spread = f" (geometric mean; from {lowest} to {highest})" if len(ratios) > 1 else ""
    return f"{mean} as fast as {over}{spread}"


def _comparison(setup: Setup, title: str, rows: pd.DataFrame) -> Iterator[Conclusion]:
    link = setup.anchor("comparisons", title)
    worse = rows.verdict.isin(("slower", "failed"))
    for _, row in rows.sort_values("ratio", ascending=False).iterrows():
        alarm = bool(worse[row.name])
        size = f"{units.ratio(max(row.ratio, 1 / row.ratio))} " if row.verdict in ("slower", "faster") else ""
        cause = f" ({textwrap.shorten(row.reason, 120)})" if row.reason else ""
        text = f"{title}: {size}{row.verdict} on {units.case_in_words(row)}{cause}."
        tags = {"device": row.device, "op": row.op, "workload": row.workload}
        if not (alarm or row.under_floor):
            tags["workload"] = [row.workload]  # shown only when the filter selects this workload
        yield Conclusion("wrong" if row.verdict == "failed" else "changed", text, setup, link, tags, alarm)
    for (device, op), own in rows[~worse & (rows.under_floor == "")].groupby(["device", "op"]):
        counts = ", ".join(
            f"{name} on {units.plural(n, 'case')}" for name, n in own.verdict.value_counts().items()
        )
        yield Conclusion(
            "changed", f"{title}: {counts}.", setup, link, {"device": device, "op": op, "workload": [""]}
        )
