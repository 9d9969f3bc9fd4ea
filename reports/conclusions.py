"""What the report opens on: what is wrong, what is fastest, and what regressed."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from . import advice, speed, timings, trends, units, verdicts
from .history import History
from .machines import Setup

_MOST_POINTS = 6


@dataclass(frozen=True)
class Point:
    text: str
    where: str = ""
    link: str = ""
    code: str = ""


@dataclass(frozen=True)
class Conclusion:
    title: str
    points: Sequence[Point]
    alarm: bool = False


def draw(
    validated: Mapping[Setup, pd.DataFrame], timed: Mapping[Setup, pd.DataFrame], histories: Sequence[History]
) -> list[Conclusion]:
    failures = [*_failed_validation(validated), *_failed_timing(timed)]
    regressions = [point for history in histories for point in _regressions(history)]
    fastest = [point for setup, table in timed.items() for point in _fastest(setup, table)]
    return [
        Conclusion("What is wrong", [*_first_few(failures), *_passed(validated)], bool(failures)),
        Conclusion("What is fastest", _first_few(fastest) or [Point("No run of uniqbench bench is stored.")]),
        Conclusion("What regressed", _first_few(regressions) or [_steady(histories)], bool(regressions)),
    ]


def _first_few(points: list[Point]) -> list[Point]:
    if len(points) <= _MOST_POINTS:
        return points
    rest = points[_MOST_POINTS - 1 :]
    return [*points[: _MOST_POINTS - 1], Point(f"And {len(rest)} more.", link=rest[0].link)]


def _failed_validation(validated: Mapping[Setup, pd.DataFrame]) -> Iterator[Point]:
    for setup, table in validated.items():
        for (impl, device), rows in table[table.outcome.isin(verdicts.FAILURES)].groupby(["impl", "device"]):
            text = f"{impl} fails {units.plural(int(rows.failed.sum()), 'case')} on {device}."
            yield Point(text, setup.machine, "correctness")


def _failed_timing(timed: Mapping[Setup, pd.DataFrame]) -> Iterator[Point]:
    for setup, table in timed.items():
        for (impl, device), rows in table[table.status.isin(timings.FAILURES)].groupby(["impl", "device"]):
            names = list(rows.workload.unique())
            where = names[0] + (f" and {units.plural(len(names) - 1, 'other workload')}" if names[1:] else "")
            cause = textwrap.shorten(rows.reason.iloc[0], 120)
            text = f"{impl} got no time on {where}, on {device}: {rows.status.iloc[0]} ({cause})."
            yield Point(text, setup.machine, "speedups")


def _passed(validated: Mapping[Setup, pd.DataFrame]) -> Iterator[Point]:
    if not validated:
        yield Point("No run of uniqbench validate is stored.")
    for setup, table in validated.items():
        failed, known, passed = (
            dict.fromkeys(table.impl[table.outcome.isin(outcomes)])
            for outcomes in (verdicts.FAILURES, [verdicts.KNOWN], [verdicts.PASS])
        )
        clean = [impl for impl in passed if impl not in failed and impl not in known]
        sentences = [f"Known defects show in {', '.join(known)}."] * bool(known)
        sentences += [f"Right on every case tried: {', '.join(clean)}."] * bool(clean)
        if sentences:
            yield Point(" ".join(sentences), setup.machine, "correctness")


def _fastest(setup: Setup, table: pd.DataFrame) -> Iterator[Point]:
    main = speed.headline(table)
    for item in advice.for_inputs(main):
        yield Point(item.sentence, setup.machine, code=item.code)
    for device, rows in main[(main.group != "input") & (main.status == "ok")].groupby("device"):
        wins = rows[rows.fastest].impl.value_counts()
        winner, workloads = wins.index[0], units.plural(rows.case.nunique(), "workload")
        text = f"On {device}, {winner} is fastest on {wins.iloc[0]} of {workloads}."
        ratios = rows.speedup[rows.impl == winner].dropna()
        if len(ratios) and winner not in timings.STOCK:
            mean, least, most = map(units.ratio, (np.exp(np.log(ratios).mean()), ratios.min(), ratios.max()))
            text += f" Its speed-up over the best stock library is {mean}"
            text += f" (geometric mean of {len(ratios)}, from {least} to {most})." if len(ratios) > 1 else "."
        yield Point(text, setup.machine, "speedups")


def _regressions(history: History) -> Iterator[Point]:
    """One point for each commit and implementation, newest first, about its worst case."""
    found = defaultdict(list)
    for key, position in history.failing.items():
        found[position, key.impl].append((np.inf, f"fails on {trends.label(key)}", "at"))
    for step in history.steps:
        if step.lasting and step.after > step.before:
            verb = "takes" if step.series.metric == "memory" else "is"
            text = (
                f"{verb} {trends.change(step)} on {trends.label(step.series)}"
                + " (tentative)" * step.tentative
            )
            found[step.position, step.series.impl].append((step.after / step.before, text, "since"))
    for (position, impl), items in sorted(found.items(), reverse=True):
        (_, text, when), commit = max(items), history.commits.iloc[position]
        more = f", and is worse on {units.plural(len(items) - 1, 'other case')}," if items[1:] else ""
        subject = f" “{commit.subject}”" if commit.subject else ""
        yield Point(
            f"{impl} {text}{more} {when} {commit.commit[:8]}{subject}.", history.setup.machine, "history"
        )


def _steady(histories: Sequence[History]) -> Point:
    commits = {
        commit for history in histories if len(history.commits) > 1 for commit in history.commits.commit
    }
    if not commits:
        return Point("No history yet: that takes asv results for two commits or more.")
    return Point(f"No lasting regression across {units.plural(len(commits), 'commit')}.", link="history")
