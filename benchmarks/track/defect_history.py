"""Bisects each defect to where it came and where it went, and sets it against the baseline."""

from __future__ import annotations

import itertools
import os
from collections.abc import Hashable, Sequence

from uniqbench.harness import git
from uniqbench.harness.formats.documents import Baseline, Commit, Defect, TracedFinding
from uniqbench.validation.baseline import FileBaseline

from . import stretches
from .axes import Axis, Point
from .cache import MeasurementCache
from .checkpoint import Checkpoint
from .defect_finder import DefectFinder
from .measure import mark_failed, new_record
from .settings import TrackSettings
from .validator import failure_key


class DefectHistory:
    def __init__(
        self, settings: TrackSettings, axis: Axis, checkpoint: Checkpoint, baseline: str | None
    ) -> None:
        self._settings = settings
        self._points = axis.points
        self._checkpoint = checkpoint
        self._base_file = FileBaseline(baseline) if baseline and os.path.isfile(baseline) else None
        self._base_point = _point_named(baseline, axis) if baseline and not self._base_file else None
        self.defects: list[Defect] = []
        self.baseline: Baseline | None = {"name": baseline, "mended": [], "notes": []} if baseline else None

    def bisect(self, cache: MeasurementCache, finder: DefectFinder) -> None:
        """Measures points until every change of status or of defects lies between adjacent ones.

        Up to `steps` more points then fill in the wrong stretches that begin or end within the range.
        Last, the ends get the larger profile, and whatever that finds is bisected in the same way.
        """

        def condition(position: int) -> tuple[Hashable, ...]:
            record = cache.record(position)
            states = [_state(finder, traced, record) == "fails" for traced in self._checkpoint.findings]
            return record["status"], *states, *record.get("failed_workloads", ())

        base = [(self._base_point, cache.baseline_record(self._base_point))] if self._base_point else []
        extra_points = self._settings.steps
        while True:
            visited = sorted(cache.visited)
            measured = [(self._points[position], cache.record(position)) for position in visited]
            finder.update([each for each in base if each not in measured] + measured)
            self._checkpoint.save()
            conditions = {position: condition(position) for position in visited}
            gaps = [(old, new) for old, new in itertools.pairwise(visited) if new - old > 1]
            changed = [(old, new) for old, new in gaps if conditions[old] != conditions[new]]
            wrong = [
                gap for gap in gaps if conditions[gap[0]][0] == "wrong" and len(set(conditions.values())) > 1
            ]
            if not changed and not (wrong and extra_points):
                if cache.run_end_profile(self._for_end_profile(finder, measured, base)):
                    continue
                break
            if not changed:
                extra_points -= 1
            cache.record(sum((changed or wrong)[0]) // 2)
        self._conclude(cache, finder)

    def _for_end_profile(
        self,
        finder: DefectFinder,
        measured: Sequence[tuple[Point, Commit]],
        base: Sequence[tuple[Point, Commit]],
    ) -> list[Point]:
        """The ends, the baseline, and the next point in the bisection of each defect that has no replay."""
        validated = [(point, record) for point, record in measured if "failures" in record]
        chosen = [*validated[-1:], *validated[:1], *base]
        for traced in self._checkpoint.findings:
            states = [finder.state(traced, record) for _, record in validated]
            known = [position for position, state in enumerate(states) if state != "unknown"]
            for old, new in itertools.pairwise(known):
                if (states[old] == "fails") != (states[new] == "fails") and new - old > 1:
                    chosen.append(validated[(old + new) // 2])
        return [point for point, record in chosen if "failures" in record]

    def _conclude(self, cache: MeasurementCache, finder: DefectFinder) -> None:
        findings, records = finder.distinct(), self._measured()
        last, base = self._points[-1], self._base_point and self._checkpoint.records[self._base_point.id]
        excused: list[TracedFinding] = []
        if self.baseline and base:
            excused = [traced for traced in findings if _state(finder, traced, base) == "fails"]
            mended = (traced for traced in excused if _state(finder, traced, records[-1]) == "passes")
            self.baseline["mended"] = [traced["finding"] for traced in mended]
            if "failures" not in base:
                self.baseline["notes"] = [f"it excuses nothing: {base['reason']}"]
        elif self.baseline and self._base_file and "failures" in records[-1]:
            runs = cache.validator.run(last).runs
            old = {failure_key(run, each) for run in runs for each in self._base_file.old_failures(run)}
            excused = finder.excused_by(old, records[-1])
            self.baseline["notes"] = notes = []
            if self._base_file.lists_cases:
                notes.append(f"only the {self._settings.profile} profile was run, with the file's seed")
            if new := records[-1]["failures"].items() - old:
                notes.append(f"it lacks {len(new)} of the cases that fail at {last.label}")
                notes += self._base_file.notes(runs)
            self.baseline["mended"] = []
            for device in self._settings.devices:
                with cache.validator.sandbox(last, device) as sandbox:
                    self.baseline["mended"] += self._base_file.mended(sandbox)
        defects: list[Defect] = []
        for traced in findings:
            states = [_state(finder, traced, record) for record in records]
            defects += stretches.of_finding(traced, states, records, traced in excused)
        defects += list(stretches.of_workloads(records, self._settings.cases[0].op, defects, base))
        order = [record["commit"] for record in records]
        self.defects = sorted(defects, key=lambda defect: order.index(defect["commits"][0]))

    def _measured(self) -> list[Commit]:
        return [self._checkpoint.records.get(p.id) or new_record(p, "not measured") for p in self._points]

    def records(self) -> list[Commit]:
        """One for each point, as the history stores it."""
        records = [record.copy() for record in self._measured()]
        for record in records:
            record.pop("failures", None)
            record.pop("end_failures", None)
            record["findings"] = []
            for defect in self.defects:
                if (finding := defect["finding"]) and record["commit"] in defect["commits"]:
                    record["findings"].append(
                        stretches.moved(finding, defect["commits"][0], record["commit"])
                    )
                    # A shrunk input may fail where the validator's own cases pass.
                    mark_failed(record, defect["outcome"], f"{defect['law']}: {defect['detail']}")
        return records


def _state(finder: DefectFinder, traced: TracedFinding, record: Commit) -> str:
    return finder.state(traced, record) if "failures" in record else "unknown"


def _point_named(name: str, axis: Axis) -> Point:
    if axis.root is None:
        if point := next((point for point in axis.points if point.id == name), None):
            return point
        raise ValueError(f"--baseline {name} is neither a file nor a tracked {axis.name}")
    try:
        return Point.of_commit(git.commit(axis.root, name))
    except ValueError as error:
        raise ValueError(f"--baseline {name} is neither a file nor a revision: {error}") from None
