"""What a history proves, in sentences: the wrong commits and the confirmed changes in speed."""

from __future__ import annotations

import itertools
import statistics
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from uniqbench.harness.formats.documents import Change, Commit, Defect, History
from uniqbench.impls.registry import STOCK
from uniqbench.validation import text as verdict_text

from . import causes, units

MEASURED, WRONG, NOT_MEASURED = "measured", "wrong", "not measured"
_VERBS = {"wrong": "is wrong", "crashed": "fails", "timed_out": "hangs"}
_MAX_NAMED = 5  # of the commits that could not be measured, only this many are named
_BUSY_LOAD_PER_CPU = 1.0


class Statement(NamedTuple):
    topic: str
    """wrong, fastest or changed."""
    text: str
    alarm: bool = False
    """True for a confirmed fault that the last commit still has."""
    commit: str = ""
    workload: str = ""
    defect: int = 0
    """Its number, if the statement is about a defect."""

    @property
    def label(self) -> str:
        """The kind of alarm, for output that has no colour."""
        return {"wrong": "Failure", "changed": "Regression"}[self.topic] if self.alarm else ""


def statements(document: History, quote: Callable[[str], str] = str) -> list[Statement]:
    """`quote` is applied to every text that comes from the user. Dismissed suspicions are left out."""
    writer = _Writer(document, quote)
    return [*writer.wrong(), *writer.unmeasurable(), *writer.changes(), *writer.against_rivals()]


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


def ran(commit: Commit) -> bool:
    """Whether its kernel was loaded and called, whatever came of it."""
    return commit["status"] in (MEASURED, WRONG) or bool(commit["findings"] or commit.get("failed_workloads"))


def defects(document: History) -> list[Defect]:
    """Oldest first. Where the defects were not told apart, each stretch of wrong commits counts as one."""
    if document.get("defects"):
        return document["defects"]
    judged = [c for c in document["commits"] if c["status"] == MEASURED or is_wrong(document, c)]
    found = []
    for wrong, group in itertools.groupby(range(len(judged)), lambda n: is_wrong(document, judged[n])):
        if wrong:
            stretch = list(group)
            first, later = judged[stretch[0]], judged[stretch[-1] + 1 :]
            finding = next(iter(first["findings"]), None)
            defect = Defect(
                law=finding["law"] if finding else "",
                introduced=first["commit"] if stretch[0] else None,
                mended=later[0]["commit"] if later else None,
                commits=[judged[n]["commit"] for n in stretch],
                outcome=WRONG,
                detail=finding["detail"] if finding else first["reason"],
                input=verdict_text.call(finding) if finding else "",
                finding=finding,
                excused=False,
            )
            found.append(defect)
    return found


def numbered(document: History) -> list[tuple[int, Defect]]:
    """A defect that comes back keeps its number."""
    numbers: dict[tuple[str, ...], int] = {}
    return [
        (numbers.setdefault((each["law"], each["input"], each["detail"]), len(numbers) + 1), each)
        for each in defects(document)
    ]


class _Writer:
    def __init__(self, document: History, quote: Callable[[str], str]) -> None:
        self._document, self._quote, self._noun = document, quote, document["axis"]
        self._commits = {commit["commit"]: commit for commit in document["commits"]}
        self._spec = quote(document["spec"])
        self._measured = [
            commit
            for commit in document["commits"]
            if commit["status"] == MEASURED
            or any(document["spec"] in own for own in commit["times"].values())
        ]

    def _name(self, key: str, subject: bool = False) -> str:
        commit = self._commits.get(key)
        if commit is None:
            return self._quote(key[:8])
        words = f" “{self._quote(commit['subject'])}”" if subject and commit["subject"] else ""
        return self._quote(commit["label"]) + words

    def wrong(self) -> Iterator[Statement]:
        """One statement for each stretch of each defect. New ones that still stand come first."""
        found = numbered(self._document)
        for number, defect in sorted(
            found, key=lambda each: (bool(each[1]["mended"]), each[1]["excused"], not each[1]["introduced"])
        ):
            standing = not defect["mended"] and not defect["excused"]
            yield Statement(
                "wrong", self._defect(number, defect), standing, defect["commits"][0], defect=number
            )
        if self._measured and not found and all(c["status"] == MEASURED for c in self._measured):
            checked = units.plural(len(self._measured), self._noun)
            yield Statement("wrong", f"{self._spec} is right on every case tried, at {checked}.")
        if baseline := self._document.get("baseline"):
            name = self._quote(baseline["name"])
            for note in baseline["notes"]:
                yield Statement("wrong", f"Baseline {name}: {self._quote(note)}")
            for finding in baseline["mended"]:
                yield Statement("wrong", f"Mended since {name}: {self._quote(verdict_text.gist(finding))}.")

    def _defect(self, number: int, defect: Defect) -> str:
        first, *later = defect["commits"]
        law = f" ({self._quote(defect['law'])})" if defect["law"] else ""
        text = f"Defect {number}{law}: {self._spec} {_VERBS[defect['outcome']]} at "
        text += self._name(first, subject=bool(defect["introduced"]))
        if later:
            text += f" and {units.plural(len(later), f'later {self._noun}')}"
        if defect["detail"]:
            text += f": {self._quote(textwrap.shorten(defect['detail'], 140).rstrip('.'))}"
        text += f", for {self._quote(defect['input'])}." if defect["input"] else "."
        if defect["finding"] and (when := defect["finding"].get("when")):
            text += f" It shows {when}."
        if not defect["introduced"]:
            text += " It was there from the start."
        elif gap := self._unchecked_before(first):
            text += f" It may have begun in the {units.plural(gap, f'unchecked {self._noun}')} before."
        if defect["mended"]:
            return f"{text} It is mended at {self._name(defect['mended'], subject=True)}."
        if since := defect.get("unseen_since"):
            return (
                f"{text} It is not seen from {self._name(since)} on, but may not be mended:"
                " chance or another failure can hide it."
            )
        return text + (
            " It still stands, and the baseline excuses it." if defect["excused"] else " It still stands."
        )

    def _unchecked_before(self, key: str) -> int:
        earlier = reversed(list(itertools.takewhile(lambda c: c["commit"] != key, self._commits.values())))
        return len(list(itertools.takewhile(lambda c: c["status"] != "missing" and not ran(c), earlier)))

    def unmeasurable(self) -> Iterator[Statement]:
        failed = [c for c in self._commits.values() if c["status"] != NOT_MEASURED and not ran(c)]
        if failed:
            names = [f"{self._name(commit['commit'])} ({commit['status']})" for commit in failed[:_MAX_NAMED]]
            text = f"{units.plural(len(failed), self._noun)} could not be measured: {', '.join(names)}"
            text += ", …" if failed[_MAX_NAMED:] else "."
            if reason := textwrap.shorten(failed[-1]["reason"] or "", 200):
                text += f" At {self._name(failed[-1]['commit'])}: {self._quote(reason)}"
            last = self._document["commits"][-1]
            yield Statement("wrong", text, last["status"] == "crashed" and not ran(last), failed[0]["commit"])

    def changes(self) -> Iterator[Statement]:
        for found in confirmed(self._document):
            where = f"at {self._name(found['commit'], subject=True)}"
            if found["skipped"]:
                count = units.plural(len(found["skipped"]) + 1, self._noun)
                where = f"within the {count} after {self._name(found['since'])}, ending {where}"
            size, interval = size_and_interval(found)
            text = f"{self._quote(found['workload'])} became {size} ({interval}) {where}."
            if slower := found["ratio"] > 1:
                mends = any(each["mended"] == found["commit"] for each in defects(self._document))
                if found["standing"]:
                    text += " It is still slower."
                else:
                    text += (
                        " It mends a defect, and no slowdown stands." if mends else " It has since recovered."
                    )
            if why := causes.sentence(found["evidence"], self._quote):
                text += f" {why}"
            yield Statement("changed", text, slower and found["standing"], found["commit"], found["workload"])
        if (load := self._document.get("load_per_cpu", 0)) > _BUSY_LOAD_PER_CPU:
            yield Statement(
                "changed",
                f"The machine was busy, with a load of {load:.1f} for each CPU. Confirmed changes hold, "
                "but single times are noisy, and a small change may have been missed.",
            )
        if not self._document.get("complete", True):
            yield Statement(
                "changed", "The run was cut short, so there may be changes that it did not reach."
            )
        elif len(self._measured) < 2:
            yield Statement("changed", f"Speed was not compared: that takes two measured {self._noun}s.")
        elif not self._document["regressions"]:
            measured = units.plural(len(self._measured), f"measured {self._noun}")
            yield Statement("changed", f"No confirmed slowdown of {self._spec} across {measured}.")

    def against_rivals(self) -> Iterator[Statement]:
        """The speed-ups over the stock library and over the fastest rival, at the last measured commit."""
        if not self._measured:
            return
        commit = self._measured[-1]
        over_stock, over_all = self._lead(commit, STOCK), self._lead(commit)
        if over_stock and over_stock != over_all:
            over_all = f"{over_stock}. Against the fastest rival of all, it is {over_all}"
        if over_all:
            yield Statement("fastest", f"At {self._name(commit['commit'])}, {self._spec} is {over_all}.")

    def _lead(self, commit: Commit, among: Sequence[str] | None = None) -> str:
        """Such as `3.1× as fast as torch`. Empty if none of the rivals was timed."""
        spec, ratios, rivals = self._document["spec"], [], set()
        for times in commit["times"].values():
            others = [name for name in among or times if name != spec and times.get(name)]
            if others and times.get(spec):
                best = min(others, key=times.__getitem__)
                rivals.add(best)
                ratios.append(times[best] / times[spec])
        if not ratios:
            return ""
        mean = f" (geometric mean of {len(ratios)} workloads)" if len(ratios) > 1 else ""
        names = self._quote(" or ".join(sorted(rivals)))
        return f"{units.ratio(statistics.geometric_mean(ratios))} as fast as {names}{mean}"
