"""What a history proves, in sentences: the wrong commits and the confirmed changes in speed."""

from __future__ import annotations

import itertools
import statistics
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from uniqbench.harness.formats.documents import Change, Commit, History

from . import units

MEASURED, WRONG, NOT_MEASURED = "measured", "wrong", "not measured"
_MAX_NAMED = 5  # of the commits that could not be measured, only this many are named


class Statement(NamedTuple):
    topic: str
    """wrong, fastest or changed."""
    text: str
    alarm: bool = False
    """True for a confirmed fault that the last commit still has."""
    commit: str = ""
    workload: str = ""

    @property
    def label(self) -> str:
        """The kind of alarm, for output that has no colour."""
        return {"wrong": "Failure", "changed": "Regression"}[self.topic] if self.alarm else ""


def statements(document: History, quote: Callable[[str], str] = str) -> list[Statement]:
    """`quote` is applied to every text that comes from the user. Dismissed suspicions are left out."""
    writer = _Writer(document, quote)
    return [*writer.wrong(), *writer.unmeasurable(), *writer.changes(), *writer.against_stock()]


def title(document: History, quote: Callable[[str], str] = str) -> str:
    return f"{quote(document['spec'])} across {units.plural(len(document['commits']), document['axis'])}"


def size_and_interval(found: Change) -> tuple[str, str]:
    """Such as `1.52× slower` and `1.45× to 1.60×`."""
    slower = found["ratio"] > 1
    ratio, *ends = (value if slower else 1 / value for value in (found["ratio"], *found["interval"]))
    interval = " to ".join(map(units.ratio, sorted(ends)))
    return f"{units.ratio(ratio)} {'slower' if slower else 'faster'}", interval


def confirmed(document: History) -> list[Change]:
    """Standing regressions first, then the others, then improvements; each the largest first."""
    regressions = sorted(document["regressions"], key=lambda found: (not found["standing"], -found["ratio"]))
    return regressions + sorted(document["improvements"], key=lambda found: found["ratio"])


def is_wrong(document: History, commit: Commit) -> bool:
    return commit["status"] == WRONG or commit["commit"] in document["wrong"]


def times(document: History, commit: Commit) -> dict[str, dict[str, float]]:
    """By workload and implementation. A failing commit's own times are left out, since it may skip work."""
    hidden = None if commit["status"] == MEASURED else document["spec"]
    return {
        workload: {impl: time for impl, time in own.items() if impl != hidden}
        for workload, own in commit["times"].items()
    }


class _Writer:
    def __init__(self, document: History, quote: Callable[[str], str]) -> None:
        self._document, self._quote, self._noun = document, quote, document["axis"]
        self._commits = {commit["commit"]: commit for commit in document["commits"]}
        self._spec = quote(document["spec"])
        self._measured = [commit for commit in document["commits"] if commit["status"] == MEASURED]

    def _name(self, key: str, subject: bool = False) -> str:
        commit = self._commits.get(key)
        if commit is None:
            return self._quote(key[:8])
        words = f" “{self._quote(commit['subject'])}”" if subject and commit["subject"] else ""
        return self._quote(commit["label"]) + words

    def wrong(self) -> Iterator[Statement]:
        """One statement for each stretch of wrong commits."""
        order = list(self._commits)
        judged = [c for c in self._commits.values() if c["status"] == MEASURED or is_wrong(self._document, c)]
        for wrong, group in itertools.groupby(judged, lambda commit: is_wrong(self._document, commit)):
            if not wrong:
                continue
            stretch = list(group)
            first, start = stretch[0], judged.index(stretch[0])
            text = f"{self._spec} is wrong at {self._name(first['commit'], subject=True)}"
            if stretch[1:]:
                text += f" and {units.plural(len(stretch) - 1, f'later {self._noun}')}"
            cause = next((f["detail"] or f["law"] for f in first["findings"]), first["reason"])
            text += f": {self._quote(textwrap.shorten(cause, 140).rstrip('.'))}." if cause else "."
            if start and (gap := order.index(first["commit"]) - order.index(judged[start - 1]["commit"]) - 1):
                text += f" It may have begun in the {units.plural(gap, f'unchecked {self._noun}')} before."
            if later := judged[start + len(stretch) :]:
                text += f" It is right again at {self._name(later[0]['commit'])}."
            else:
                text += f" No later {self._noun} is known to be right."
            yield Statement("wrong", text, not later, first["commit"])
        if judged and len(judged) == len(self._measured) and not self._document["wrong"]:
            checked = units.plural(len(judged), self._noun)
            yield Statement("wrong", f"{self._spec} is right on every case tried, at {checked}.")

    def unmeasurable(self) -> Iterator[Statement]:
        failed = [
            commit
            for commit in self._commits.values()
            if commit["status"] not in (MEASURED, NOT_MEASURED) and not is_wrong(self._document, commit)
        ]
        if failed:
            names = [f"{self._name(commit['commit'])} ({commit['status']})" for commit in failed[:_MAX_NAMED]]
            text = f"{units.plural(len(failed), self._noun)} could not be measured: {', '.join(names)}"
            standing = self._document["commits"][-1]["status"] == "crashed"
            yield Statement(
                "wrong", text + (", …" if failed[_MAX_NAMED:] else "."), standing, failed[0]["commit"]
            )

    def changes(self) -> Iterator[Statement]:
        for found in confirmed(self._document):
            where = f"at {self._name(found['commit'], subject=True)}"
            if found["skipped"]:
                count = units.plural(len(found["skipped"]) + 1, self._noun)
                where = f"within the {count} after {self._name(found['since'])}, ending {where}"
            size, interval = size_and_interval(found)
            text = f"{self._quote(found['workload'])} became {size} ({interval}) {where}."
            if slower := found["ratio"] > 1:
                text += " It is still slower." if found["standing"] else " It has since recovered."
            yield Statement("changed", text, slower and found["standing"], found["commit"], found["workload"])
        if not self._document.get("complete", True):
            yield Statement(
                "changed", "The run was cut short, so there may be changes that it did not reach."
            )
        elif len(self._measured) < 2:
            yield Statement("changed", f"Speed was not compared: that takes two measured {self._noun}s.")
        elif not self._document["regressions"]:
            measured = units.plural(len(self._measured), f"measured {self._noun}")
            yield Statement("changed", f"No confirmed slowdown of {self._spec} across {measured}.")

    def against_stock(self) -> Iterator[Statement]:
        """The speed-up over the stock library at the last measured commit."""
        if not self._measured:
            return
        spec, commit, ratios, rivals = self._document["spec"], self._measured[-1], [], set()
        for times in commit["times"].values():
            others = {name: seconds for name, seconds in times.items() if name != spec and seconds}
            if others and times.get(spec):
                best = min(others, key=others.__getitem__)
                rivals.add(best)
                ratios.append(others[best] / times[spec])
        if ratios:
            mean = f" (geometric mean of {len(ratios)} workloads)" if len(ratios) > 1 else ""
            speed = f"{units.ratio(statistics.geometric_mean(ratios))} as fast as"
            rival, name = self._quote(" or ".join(sorted(rivals))), self._name(commit["commit"])
            yield Statement("fastest", f"At {name}, {self._spec} is {speed} {rival}{mean}.")
