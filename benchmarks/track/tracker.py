"""Chooses the points to measure, searches each workload for changes, and builds the history."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from uniqbench.harness import machine, revisions
from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats import HISTORY
from uniqbench.harness.formats.documents import History
from uniqbench.impls.loading.spec import is_function

from ..compare.batch import Side
from ..compare.comparison import Comparison
from ..timing.cases import BenchCase
from ..timing.failure import FAILURES
from ..timing.manager import WorkerManager
from ..timing.settings import METHOD
from . import survey
from .axes import Axis, Point
from .job import Job
from .ledger import Ledger, difference
from .recorder import Recorder
from .search import Search, Step


class Tracker:
    """Points are known by their position on the axis. `folder` keeps asv's results and the progress."""

    def __init__(self, job: Job, axis: Axis, folder: Path, progress: Callable[[str], None]) -> None:
        self.job, self.axis, self.progress, self._folder = job, axis, progress, folder
        self.ledger = Ledger(folder / "progress")
        self._visited: set[int] = set()
        self._changes: dict[str, list[Any]] = {"regressions": [], "improvements": [], "dismissed": []}
        self._provenance, self._complete = machine.describe(), False

    def run(self, fresh: bool = False) -> None:
        """With `fresh`, no stored result is reused."""
        revisions.start_run()
        last = len(self.axis.points) - 1
        steps = min(last + 1, self.job.steps)
        with WorkerManager() as self.manager, Recorder(self.job, self.axis, self._folder) as recorder:
            self._surveyor = survey.Surveyor(self.job, self.axis, self.manager, recorder)
            self._measure_newest(fresh, f"[1/{steps}]")
            for step in range(steps):  # newest first: those matter most if the run is cut short
                self.entry(last - round(step * last / max(1, steps - 1)), f"[{step + 1}/{steps}]")
            self._find_status_changes()
            sampled = sorted(self._visited)
            for case in self.job.cases:
                self._search(case, sampled)
            self._find_status_changes()
        self._complete = True

    def _measure_newest(self, fresh: bool, stage: str) -> None:
        """Always builds and measures it. Stored results are reused only if that shows nothing new."""
        ledger, points, contents = self.ledger, self.axis.points, self.axis.contents
        if fresh or contents is None:
            ledger.discard_stored("--fresh was given" if fresh else "an interpreter is always measured again")
        elif change := ledger.change_in_surroundings():
            ledger.discard_stored(change)
        for point in points:
            if (
                contents
                and point.id in ledger.stored
                and ledger.stored[point.id]["contents"] != contents(point)
            ):
                del ledger.stored[point.id]
        self._measure(points[-1], stage)
        # Only a stored point can show that a build now gives another result, as after a change to a header.
        latest = next((point for point in reversed(points) if point.id in ledger.stored), None)
        if latest is None:
            ledger.discard_stored(None)
        elif latest == points[-1] or self._is_compiled(ledger.stored[latest.id]):
            if latest != points[-1]:
                self._measure(latest, "[checking]")
            if change := difference(ledger.stored[latest.id], ledger.points[latest.id]):
                ledger.discard_stored(change)
        ledger.reuse_stored()
        ledger.save()

    def _is_compiled(self, entry: Mapping[str, Any]) -> bool:
        """By the build command, by pip, or on import."""
        on_import = any(name.startswith("../env/") for name in entry["files"])
        return (
            bool(self.job.build) or not is_function(self.job.spec) or self.axis.name != "commit" or on_import
        )

    def _measure(self, point: Point, stage: str) -> None:
        self.progress(f"{stage} {point.label} {point.subject}")
        contents = {"contents": self.axis.contents(point)} if self.axis.contents else {}
        found = self._surveyor.survey(point) | contents
        self.ledger.add(point.id, found, self._surveyor.stamps)
        if found["reason"]:
            self.progress(f"    {found['status']}: {found['reason']}")

    def candidate(self, position: int) -> Candidate:
        return self._surveyor.candidate(self.axis.points[position])

    def entry(self, position: int, stage: str = "[bisecting]") -> dict[str, Any]:
        """What is known of a point, which is measured first if need be."""
        point = self.axis.points[position]
        if point.id not in self.ledger.points:
            self._measure(point, stage)
            self.ledger.save()
        self._visited.add(position)
        found: dict[str, Any] = self.ledger.points[point.id]
        return found

    def _find_status_changes(self) -> None:
        """Bisects until each change of status lies between neighbours, and fills in short wrong stretches."""
        spare = self.job.steps
        while True:
            gaps = [(old, new) for old, new in itertools.pairwise(sorted(self._visited)) if new - old > 1]
            statuses = {
                (old, new): {self.entry(old)["status"], self.entry(new)["status"]} for old, new in gaps
            }
            if changed := [gap for gap in gaps if len(statuses[gap]) > 1]:
                self.entry(sum(changed[0]) // 2)
            elif spare and (wrong := [gap for gap in gaps if statuses[gap] == {"wrong"}]):
                spare -= 1
                self.entry(sum(wrong[0]) // 2)
            else:
                return

    def _search(self, case: BenchCase, sampled: list[int]) -> None:
        """A failing commit may be fast because it skips work, so it is no baseline for a right one."""
        probe = _Probe(self, case)
        search, timed = Search(probe, self.job.rules.threshold), list(filter(probe.time, sampled))
        right = [position for position in timed if self.entry(position)["status"] == "measured"]
        for is_right, stretch in itertools.groupby(timed, right.__contains__):
            search.run([] if is_right else list(stretch))
        search.run(right)
        for step in sorted(search.confirmed, key=lambda step: step.new):
            kind = "regressions" if step.evidence["verdict"] == "slower" else "improvements"
            self._changes[kind].append(self._change(step, case, search.stands(step)))
        explained = {step[:2] for step in search.confirmed}
        self._changes["dismissed"] += [
            self._change(s, case, False) for s in search.dismissed if s[:2] not in explained
        ]

    def _change(self, step: Step, case: BenchCase, standing: bool) -> dict[str, Any]:
        since, *skipped, commit = (point.id for point in self.axis.points[step.old : step.new + 1])
        figures = {name: step.evidence["wall"][name] for name in ("ratio", "interval")}
        where = {"since": since, "skipped": skipped, "standing": standing}
        return {
            "commit": commit,
            "workload": self.job.label(case),
            **figures,
            **where,
            "evidence": step.evidence,
        }

    def document(self) -> History:
        """The history so far."""
        job, points = self.job, self.axis.points
        entries = [self.ledger.points.get(point.id) or survey.entry(point) for point in points]
        tip = {"commit": points[-1].id, "dirty": False} if self.axis.root else {}
        return HISTORY.new(
            complete=self._complete,
            method=METHOD,
            provenance=self._provenance | tip,
            spec=job.spec,
            op=job.cases[0].operator.name,
            axis=self.axis.name,
            **({"device": job.devices[0]} if len(job.devices) == 1 else {}),
            workloads={job.label(case): case.summary for case in job.cases},
            wrong=[found["commit"] for found in entries if found["status"] == "wrong"],
            **self._changes,
            commits=entries,
        )


class _Probe:
    """See `search.Probe`."""

    def __init__(self, tracker: Tracker, case: BenchCase) -> None:
        self._tracker, self._case, self._label = tracker, case, tracker.job.label(case)
        self._announced = ""

    def time(self, point: int) -> float | None:
        seconds: float | None = (
            self._tracker.entry(point)["times"].get(self._label, {}).get(self._tracker.job.spec)
        )
        return seconds

    def same_code(self, old: int, new: int) -> bool:
        return bool(self._tracker.entry(old).get("code") == self._tracker.entry(new).get("code"))

    def ratio(self, old: int, new: int) -> float | None:
        ratio: float | None = self._ask("testing", old, new, lambda c: c.run_one_pair()).get("ratio")
        return ratio

    def compare(self, old: int, new: int) -> Mapping[str, Any]:
        def run(comparison: Comparison) -> Mapping[str, Any]:
            comparison.run()
            return comparison.document()["cells"][0]

        return self._ask("confirming", old, new, run)

    def _ask(
        self, verb: str, old: int, new: int, run: Callable[[Comparison], Mapping[str, Any]]
    ) -> Mapping[str, Any]:
        tracker, before, after = self._tracker, self._tracker.axis.points[old], self._tracker.axis.points[new]

        def measure() -> Mapping[str, Any]:
            if (line := f"[{verb}] {self._label}: {before.label} against {after.label}") != self._announced:
                tracker.progress(line)
            self._announced = line
            sides = Side(tracker.candidate(old)), Side(tracker.candidate(new))
            return run(Comparison(tracker.manager, *sides, [self._case], ["warm"], tracker.job.rules))

        result = tracker.ledger.next(before.id, after.id, f"{verb} {self._label}", measure)
        for role, problem in result.get("problems", {}).items():
            if problem["status"] in FAILURES:  # one that comes and goes
                found = tracker.entry(old if role == "base" else new)
                survey.fail(found, problem["status"], f"on {self._label}: {problem['reason']}")
        return result


def exit_status(document: History) -> int:
    """1 if the last point fails or a confirmed regression stands there; 2 if it could not be measured."""
    last = document["commits"][-1]
    if last["status"] in ("wrong", "crashed") or any(
        change["standing"] for change in document["regressions"]
    ):
        return 1
    return 0 if any(document["spec"] in times for times in last["times"].values()) else 2
