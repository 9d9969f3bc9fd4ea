"""What a job has measured so far, saved at every step, and the rules for reusing it in a later run."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from uniqbench.harness import formats
from uniqbench.harness.formats import store

from . import surroundings

_REUSABLE = ("measured", "wrong")
"""Any other status may be the fault of the set-up, such as a full disk, so that point is tried again."""


class Ledger:
    """An earlier run's results stay in `stored` until `reuse_stored` or `discard_stored` is called."""

    def __init__(self, path: Path) -> None:
        self._path, self._used = path, Counter[str]()
        self._environment = surroundings.environment()
        self.points: dict[str, Any] = {}
        """By id: the point's entry in the history."""
        self._comparisons: dict[str, list[Any]] = {}
        self._stamps: surroundings.Stamps = {}
        self._earlier: Any = {"points": {}, "comparisons": {}}
        with contextlib.suppress(FileNotFoundError, formats.FormatError):  # it only saves time
            self._earlier = formats.PROGRESS.read(path)
        self.stored = {
            name: entry for name, entry in self._earlier["points"].items() if entry["status"] in _REUSABLE
        }
        self.reused_points: set[str] = set()
        self.reused_comparisons = 0
        self.discarded_because: str | None = None

    def change_in_surroundings(self) -> str | None:
        """What is known to have changed since the earlier run, before anything is built."""
        if "environment" not in self._earlier:
            return "an earlier release of uniqbench stored the results"
        if self._earlier["environment"] != self._environment:
            return "the environment variables have changed"
        file = surroundings.changed_file(self._earlier["stamps"])
        return file and f"{file} has changed"

    def discard_stored(self, reason: str | None) -> None:
        if self.stored:
            self.discarded_because = reason
        self.stored = {}

    def reuse_stored(self) -> None:
        """Takes over the stored points that this run has not measured, and the comparisons among them."""
        kept = {name: entry for name, entry in self.stored.items() if name not in self.points}
        if kept:
            self.points |= kept
            self.reused_points = set(kept)
            self._stamps |= self._earlier["stamps"]
            self._comparisons = {
                question: [result for result in results if "problems" not in result]
                for question, results in self._earlier["comparisons"].items()
                if kept.keys() >= set(question.split("\n")[:2])
            }
        self.stored = {}

    def add(self, name: str, entry: dict[str, Any], stamps: surroundings.Stamps) -> None:
        self.points[name] = entry
        self._stamps = stamps | self._stamps  # if a file changes during this run, the next one will notice

    def save(self) -> None:
        document = formats.PROGRESS.new(
            environment=self._environment,
            stamps=self._stamps,
            points=self.points,
            comparisons=self._comparisons,
        )
        store.write(self._path, document)

    def next(
        self, old: str, new: str, kind: str, measure: Callable[[], Mapping[str, Any]]
    ) -> Mapping[str, Any]:
        """A comparison that this run has not used yet: a stored one while there are any, then a new one."""
        question = "\n".join((old, new, kind))
        results = self._comparisons.setdefault(question, [])
        if self._used[question] == len(results):
            results.append(measure())
            self.save()
        else:
            self.reused_comparisons += 1
        self._used[question] += 1
        result: Mapping[str, Any] = results[self._used[question] - 1]
        return result

    def summary(self, names: Iterable[str], noun: str) -> str | None:
        """One line on what was reused for these points. None if no earlier run had stored any of them."""
        if self.discarded_because:
            return f"reused nothing: {self.discarded_because}"
        if reused := len(self.reused_points.intersection(names)):
            points, comparisons = _count(reused, noun), _count(self.reused_comparisons, "comparison")
            return f"reused {points} and {comparisons} from an earlier run; --fresh measures them again"
        return None


def difference(stored: Mapping[str, Any], fresh: Mapping[str, Any]) -> str | None:
    """How a point that was measured again differs from its stored entry, apart from its times."""
    if stored["status"] != fresh["status"]:
        return f"{fresh['label']} was {stored['status']!r} and is now {fresh['status']!r}"
    changed = min(stored["files"].items() ^ fresh["files"].items(), default=None)
    return changed and f"{changed[0]} is not the same as before at {fresh['label']}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
