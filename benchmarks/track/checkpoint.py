"""What a run has measured so far, saved after every step so that a later run can reuse it."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from uniqbench.harness import formats
from uniqbench.harness.formats import store
from uniqbench.harness.formats.documents import Commit, PairedResult, TracedFinding
from uniqbench.validation.text import plural

from . import fingerprints

_REUSABLE = ("measured", "wrong")
"""Any other status may be the fault of the set-up, such as a full disk, so that point is tried again."""


class Checkpoint:
    """An earlier run's records wait in `stored` until `reuse_stored` or `discard_stored` is called."""

    def __init__(self, path: Path) -> None:
        self._path, self._environment = path, fingerprints.environment()
        self.records: dict[str, Commit] = {}
        """By the point's id."""
        self.findings: list[TracedFinding] = []
        self._stamps: fingerprints.Stamps = {}
        self._comparisons: dict[str, list[PairedResult]] = {}
        self._comparisons_used = Counter[str]()

        self._earlier = formats.PROGRESS.new(points={}, comparisons={})
        with contextlib.suppress(FileNotFoundError, formats.FormatError):  # all can be measured again
            self._earlier = formats.PROGRESS.read(path)
        self.stored = {
            id: record for id, record in self._earlier["points"].items() if record["status"] in _REUSABLE
        }
        self._reused_points: set[str] = set()
        self._reused_comparisons = 0
        self._discarded_because: str | None = None

    def outside_change(self) -> str | None:
        """What has changed since the earlier run, apart from the points' own code."""
        if "findings" not in self._earlier:
            return "an earlier release of uniqbench stored the results"
        if self._earlier["environment"] != self._environment:
            return "the environment variables have changed"
        file = fingerprints.changed_file(self._earlier["stamps"])
        return file and f"{file} has changed"

    def discard_stored(self, reason: str | None) -> None:
        if self.stored:
            self._discarded_because = reason
        self.stored = {}

    def reuse_stored(self) -> None:
        """Adopts the stored points that this run has not measured, and the comparisons among them."""
        kept = {id: record for id, record in self.stored.items() if id not in self.records}
        if kept:
            self.records |= kept
            self._reused_points = set(kept)
            codes = {record["code"] for record in kept.values() if "code" in record}
            for traced in self._earlier["findings"]:
                traced["replays"] = {code: each for code, each in traced["replays"].items() if code in codes}
                self.findings.append(traced)
            self._stamps |= self._earlier["stamps"]
            self._comparisons = {
                key: [result for result in results if "problems" not in result]
                for key, results in self._earlier["comparisons"].items()
                if kept.keys() >= set(key.split("\n")[:2])
            }
        self.stored = {}

    def add(self, record: Commit, stamps: fingerprints.Stamps) -> None:
        self.records[record["commit"]] = record
        self._stamps = stamps | self._stamps  # if a file changes during this run, the next one will notice

    def save(self) -> None:
        document = formats.PROGRESS.new(
            environment=self._environment,
            stamps=self._stamps,
            points=self.records,
            findings=self.findings,
            comparisons=self._comparisons,
        )
        store.write(self._path, document)

    def next_comparison(
        self, old: str, new: str, kind: str, measure: Callable[[], PairedResult]
    ) -> PairedResult:
        """Each call gives an independent result: a stored one while any is unused, and then a new one."""
        key = "\n".join((old, new, kind))
        results, index = self._comparisons.setdefault(key, []), self._comparisons_used[key]
        if index == len(results):
            results.append(measure())
            self.save()
        else:
            self._reused_comparisons += 1
        self._comparisons_used[key] += 1
        return results[index]

    def reuse_summary(self, ids: Iterable[str], noun: str) -> str | None:
        """One line on what was reused for these points. None if no earlier run had stored any of them."""
        if self._discarded_because:
            return f"reused nothing: {self._discarded_because}"
        if reused := len(self._reused_points.intersection(ids)):
            points, comparisons = plural(reused, noun), plural(self._reused_comparisons, "comparison")
            return f"reused {points} and {comparisons} from an earlier run; --fresh measures them again"
        return None
