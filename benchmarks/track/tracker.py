"""The steps of a run: sample the history, bisect its failures, and then bisect its changes in speed."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from uniqbench.harness import git, machine, revisions
from uniqbench.harness.formats import HISTORY
from uniqbench.harness.formats.documents import Change, History

from ..timing.cases import BenchCase
from ..timing.manager import WorkerManager
from ..timing.settings import METHOD
from .axes import Axis, Point
from .cache import MeasurementCache, WorkloadProbe
from .checkpoint import Checkpoint
from .defect_finder import DefectFinder
from .defect_history import DefectHistory
from .measure import Measurer
from .search import Search, Step
from .settings import TrackSettings


class Tracker:
    """`folder` keeps the checkpoint and asv's results. `log` gets a line for each step."""

    def __init__(
        self,
        settings: TrackSettings,
        axis: Axis,
        folder: Path,
        log: Callable[[str], None],
        baseline: str | None = None,
    ) -> None:
        """`baseline` is a file of verdicts, a revision or one of the points; otherwise, ValueError."""
        self._settings, self._axis, self._folder, self._log = settings, axis, folder, log
        self.checkpoint = Checkpoint(folder / "progress")
        self._defects = DefectHistory(settings, axis, self.checkpoint, baseline)
        self._changes: dict[str, list[Change]] = {"regressions": [], "improvements": [], "dismissed": []}
        self._provenance, self._complete = machine.describe(), False
        self._load_per_cpu = os.getloadavg()[0] / (os.cpu_count() or 1)  # before the run adds its own

    def run(self, fresh: bool = False) -> None:
        """With `fresh`, no stored result is reused."""
        settings = self._settings
        revisions.start_run()
        sample = _evenly_spaced(len(self._axis.points), settings.steps)
        with WorkerManager() as manager:
            if settings.default_workloads:
                settings = self._settings = self._with_accepted_cases(manager, sample)
            cache = MeasurementCache(settings, self._axis, manager, self.checkpoint, self._folder, self._log)
            cache.validator.upcoming = self._yet_to_measure(sample)
            cache.resume(fresh, f"[1/{len(sample)}]")
            for number, position in enumerate(sample, 1):
                cache.record(position, f"[{number}/{len(sample)}]")
            finder = DefectFinder(cache.validator, cache.end_validator, self.checkpoint.findings, self._log)
            self._defects.bisect(cache, finder)
            with cache.batches:
                self._find_speed_changes(cache, sorted(cache.visited))
            self._defects.bisect(cache, finder)  # the search for speed changes may have met new failures
            for change in (*self._changes["regressions"], *self._changes["improvements"]):
                self._explain(cache, change)
        self._complete = True

    def _with_accepted_cases(self, manager: WorkerManager, sample: list[int]) -> TrackSettings:
        """The newest point that takes any of the default cases decides which are timed."""
        self._log("[choosing workloads]")
        measurer = Measurer(self._settings, self._axis, manager)
        accepted = (measurer.accepted_cases(self._axis.points[position]) for position in sample)
        settings = replace(self._settings, cases=next(filter(None, accepted), self._settings.cases))
        self._log("    " + "; ".join(map(settings.label, settings.cases)))
        return settings

    def _yet_to_measure(self, sample: list[int]) -> Iterator[Point]:
        for point in (self._axis.points[position] for position in sample[1:]):
            if point.id not in self.checkpoint.records and point.id not in self.checkpoint.stored:
                self._log(f"[validating] {point.label} {point.subject}")
                yield point

    def _find_speed_changes(self, cache: MeasurementCache, positions: list[int]) -> None:
        """Searches each workload's times, at every point where its own answers are right."""
        probes = {case: WorkloadProbe(cache, case) for case in self._settings.cases}
        searches = {case: Search(probe, self._settings.rules.threshold) for case, probe in probes.items()}
        steps = [
            searches[case].steps([position for position in positions if probe.time(position)])
            for case, probe in probes.items()
        ]
        # In turns, so that the workloads compare the same two points one after another, and share processes.
        for _ in itertools.zip_longest(*steps):
            pass
        for case, search in searches.items():
            self._add_changes(case, search, probes[case])

    def _add_changes(self, case: BenchCase, search: Search, probe: WorkloadProbe) -> None:
        for step in sorted(search.confirmed, key=lambda step: step.new):
            kind = "regressions" if step.evidence["verdict"] == "slower" else "improvements"
            standing = search.stands(step) and not self._is_cost_of_a_fix(step, search, probe)
            self._changes[kind].append(self._change(step, case, standing))
        confirmed = {(step.old, step.new) for step in search.confirmed}
        for step in search.dismissed:
            if (step.old, step.new) not in confirmed:
                self._changes["dismissed"].append(self._change(step, case, standing=False))

    def _is_cost_of_a_fix(self, step: Step, search: Search, probe: WorkloadProbe) -> bool:
        """True if a slowdown mends a defect, and only gives back the time that the defect had saved."""
        if step.evidence["verdict"] != "slower":
            return False
        ids = [point.id for point in self._axis.points]
        speedups = [each for each in search.confirmed if each.evidence["verdict"] == "faster"]
        for defect in self._defects.defects:
            if defect["introduced"] and defect["mended"] in ids[step.old + 1 : step.new + 1]:
                before = ids.index(defect["introduced"]) - 1
                saved_time = any(each.old <= before < each.new for each in speedups)
                if (
                    saved_time
                    and probe.time(before)
                    and (
                        probe.same_code(before, step.new)
                        or probe.compare(before, step.new)["verdict"] in ("no change", "faster")
                    )
                ):
                    return True
        return False

    def _change(self, step: Step, case: BenchCase, standing: bool) -> Change:
        since, *skipped, commit = (point.id for point in self._axis.points[step.old : step.new + 1])
        return Change(
            commit=commit,
            workload=self._settings.label(case),
            ratio=step.evidence["wall"]["ratio"],
            interval=step.evidence["wall"]["interval"],
            since=since,
            skipped=skipped,
            standing=standing,
            evidence=step.evidence,
        )

    def _explain(self, cache: MeasurementCache, change: Change) -> None:
        """Adds a confirmed change's causes, and the files that its commits touched."""
        ids, since, commit = [point.id for point in self._axis.points], change["since"], change["commit"]
        case = next(c for c in self._settings.cases if self._settings.label(c) == change["workload"])
        cache.explain(ids.index(since), ids.index(commit), case, change["evidence"])
        change["causes"] = change["evidence"]["causes"]
        if self._axis.root:
            names = git.output(self._axis.root, "diff-tree", "-r", "-z", "--name-only", since, commit)
            change["changed_files"] = names.split("\0")[:-1]

    def document(self) -> History:
        """The history so far."""
        settings, points = self._settings, self._axis.points
        records = self._defects.records()
        tip = {"commit": points[-1].id, "dirty": False} if self._axis.root else {}
        return HISTORY.new(
            complete=self._complete,
            method=METHOD,
            provenance=self._provenance | tip,
            load_per_cpu=round(self._load_per_cpu, 2),
            spec=settings.spec,
            op=settings.cases[0].operator.name,
            axis=self._axis.name,
            **({"device": settings.devices[0]} if len(settings.devices) == 1 else {}),
            workloads={settings.label(case): _summary(case) for case in settings.cases},
            wrong=[record["commit"] for record in records if record["status"] == "wrong"],
            defects=self._defects.defects,
            **({"baseline": self._defects.baseline} if self._defects.baseline else {}),
            **self._changes,
            commits=records,
        )


def _summary(case: BenchCase) -> str:
    return f"{case.summary}; n = {case.size:,}" if case.size else case.summary


def _evenly_spaced(length: int, count: int) -> list[int]:
    """Up to `count` positions, with both ends. The newest come first, in case the run is cut short."""
    count, last = min(length, count), length - 1
    return [last - round(step * last / max(1, count - 1)) for step in range(count)]


def exit_status(document: History) -> int:
    """1 if the last point fails, unexcused, or a confirmed regression stands there; 2 if it has no time."""
    last = document["commits"][-1]
    regressed = any(change["standing"] for change in document["regressions"])
    excused = [each["excused"] for each in document["defects"] if last["commit"] in each["commits"]]
    if regressed or (last["status"] in ("wrong", "crashed") and not (excused and all(excused))):
        return 1
    return 0 if any(document["spec"] in times for times in last["times"].values()) else 2
