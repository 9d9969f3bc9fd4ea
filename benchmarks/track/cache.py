"""Measures and compares points on demand, unless the checkpoint has the result already."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast

from uniqbench.harness.formats.documents import FAILURES, Commit, ComparedCase, PairedResult
from uniqbench.impls.loading.spec import is_function
from uniqbench.validation.settings import UsageError

from ..compare.batch import Side
from ..compare.batch_pool import BatchPool
from ..compare.comparison import ComparisonRun
from ..profiling.causes import ComparisonProfiler
from ..timing.cases import BenchCase
from ..timing.manager import WorkerManager
from .asv_export import AsvExport
from .axes import Axis, Point
from .checkpoint import Checkpoint
from .measure import Measurer, mark_failed, mark_failed_workload
from .settings import TrackSettings
from .validator import failures_of


class MeasurementCache:
    """A position is an index into the axis's points. Call `resume` first."""

    def __init__(
        self,
        settings: TrackSettings,
        axis: Axis,
        manager: WorkerManager,
        checkpoint: Checkpoint,
        asv_folder: Path,
        log: Callable[[str], None],
    ) -> None:
        self.settings, self._axis, self._manager = settings, axis, manager
        self._checkpoint, self._log = checkpoint, log
        self._measurer = Measurer(settings, axis, manager)
        self.validator = self._measurer.validator
        self.end_validator = self._measurer.end_validator
        self._asv = AsvExport(settings, axis.root, asv_folder) if axis.root else None
        """None for releases and interpreters, since asv takes commits only."""
        self.batches = BatchPool()
        """Close it when the comparisons are over."""
        self._last_announced = ""
        self.visited: set[int] = set()
        """The positions whose records this run has asked for."""

    def resume(self, fresh: bool, stage: str) -> None:
        """Measures the newest point, and reuses an earlier run's results if nothing has changed."""
        checkpoint, points, contents = self._checkpoint, self._axis.points, self._axis.contents
        if fresh:
            checkpoint.discard_stored("--fresh was given")
        elif contents is None:
            checkpoint.discard_stored("an interpreter is always measured again")
        elif change := checkpoint.outside_change():
            checkpoint.discard_stored(change)
        else:
            for point in points:
                record = checkpoint.stored.get(point.id)
                if record and record["contents"] != contents(point):
                    del checkpoint.stored[point.id]
        labels = set(map(self.settings.label, self.settings.cases))
        if any(record["times"] and set(record["times"]) != labels for record in checkpoint.stored.values()):
            checkpoint.discard_stored("the kernel now takes other workloads")
        self._measure(points[-1], stage)
        # A build can change though its commit has not, as when a system header is edited. To notice that,
        # the newest stored point is compared with a new measurement of itself.
        latest = next((point for point in reversed(points) if point.id in checkpoint.stored), None)
        if latest is None:
            checkpoint.discard_stored(None)
        elif latest == points[-1] or self._is_compiled(checkpoint.stored[latest.id]):
            if latest != points[-1]:
                self._measure(latest, "[checking]")
            if change := _difference(checkpoint.stored[latest.id], checkpoint.records[latest.id]):
                checkpoint.discard_stored(change)
        checkpoint.reuse_stored()
        checkpoint.save()

    def _is_compiled(self, record: Commit) -> bool:
        """True if the build command, pip or the import itself compiles the point's code."""
        on_import = any(name.startswith("../env/") for name in record["files"])
        by_pip_or_cmake = self._axis.name != "commit" or not is_function(self.settings.spec)
        return bool(self.settings.build) or by_pip_or_cmake or on_import

    def record(self, position: int, stage: str = "[bisecting]") -> Commit:
        """If the point has yet to be measured, `stage` starts its line in the log."""
        point = self._axis.points[position]
        if point.id not in self._checkpoint.records:
            self._measure(point, stage)
            self._checkpoint.save()
        self.visited.add(position)
        return self._checkpoint.records[point.id]

    def baseline_record(self, point: Point) -> Commit:
        """The point may lie outside the range, where `resume` has not checked its stored record."""
        known, contents = self._checkpoint.records.get(point.id), self._axis.contents
        if known is None or (contents and known["contents"] != contents(point)):
            self._measure(point, "[baseline]")
        return self._checkpoint.records[point.id]

    def run_end_profile(self, points: Sequence[Point]) -> bool:
        """Runs the end profile at those of these measured points that lack it. False if none does."""
        records = self._checkpoint.records
        pending = [point for point in dict.fromkeys(points) if "end_failures" not in records[point.id]]
        if not self.end_validator or not pending:
            return False
        self.end_validator.upcoming = iter(pending[1:])
        for point in pending:
            self._log(f"[{self.settings.end_profile} profile] {point.label} {point.subject}")
            try:
                records[point.id]["end_failures"] = failures_of(self.end_validator.run(point))
            except UsageError as error:  # it imported before, so its import is unreliable
                mark_failed(records[point.id], "crashed", str(error), str(error))
                records[point.id]["end_failures"] = {}
            self._checkpoint.save()
        return True

    def _measure(self, point: Point, stage: str) -> None:
        self._log(f"{stage} {point.label} {point.subject}")
        contents = self._axis.contents(point) if self._axis.contents else None
        result = self._measurer.measure(point)
        record = result.record
        if contents:
            record["contents"] = contents
        if self._asv:
            self._asv.save(result)
        self._checkpoint.add(record, result.stamps)
        if record["reason"]:
            self._log(f"    {record['status']}: {record['reason']}")
        for case, timings in result.timings.items():
            for name in self.settings.beside:
                if name in timings and timings[name]["status"] != "ok":
                    status, reason = timings[name]["status"], timings[name]["reason"]
                    self._log(f"    {name} has no time on {self.settings.label(case)}: {status}: {reason}")

    def compare(self, old: int, new: int, case: BenchCase, full: bool) -> PairedResult:
        """Times two points in turns: in one pair of processes or, if `full`, until there is a verdict."""
        before, after = self._axis.points[old], self._axis.points[new]
        stage, label = "confirming" if full else "testing", self.settings.label(case)

        def measure() -> PairedResult:
            line = f"[{stage}] {label}: {before.label} against {after.label}"
            if line != self._last_announced:
                self._log(line)
                self._last_announced = line
            sides = Side(self._measurer.build(before)), Side(self._measurer.build(after))
            comparison = ComparisonRun(
                self._manager, *sides, [case], ["warm"], self.settings.rules, self.batches
            )
            if not full:
                return cast(PairedResult, comparison.run_one_pair())
            comparison.run()
            return comparison.document()["cells"][0]

        result = self._checkpoint.next_comparison(before.id, after.id, f"{stage} {label}", measure)
        for side, problem in result.get("problems", {}).items():
            if problem["status"] in FAILURES:  # an intermittent failure, which the first measurement missed
                record = self.record(old if side == "base" else new)
                mark_failed_workload(record, label, problem["status"], problem["reason"])
                record["times"].get(label, {}).pop(self.settings.spec, None)
        return result

    def explain(self, old: int, new: int, case: BenchCase, evidence: ComparedCase) -> None:
        """Adds causes to a result of `compare`, which the checkpoint then stores with them."""
        if not evidence.get("causes"):
            before, after = self._axis.points[old], self._axis.points[new]
            self._log(f"[profiling] {self.settings.label(case)}: {before.label} against {after.label}")
            sides = self._measurer.build(before), self._measurer.build(after)
            evidence.pop("not_profiled", None)
            with ComparisonProfiler(self._manager, *sides, self.settings.rules.timing) as profiler:
                evidence.update({**evidence, **profiler.profile(case, evidence)})
            self._checkpoint.save()


def _difference(stored: Commit, fresh: Commit) -> str | None:
    """How a point that was measured again differs from its stored record, apart from its times."""
    if stored["status"] != fresh["status"]:
        return f"{fresh['label']} was {stored['status']!r} and is now {fresh['status']!r}"
    # A compiler runs only while its cache is empty. An outside file that has changed is noticed by its stamp.
    unused = {name for name in stored["files"].keys() - fresh["files"].keys() if name.startswith(("/", "~/"))}
    differences = stored["files"].items() ^ fresh["files"].items()
    changed = min((item for item in differences if item[0] not in unused), default=None)
    return changed and f"{changed[0]} is not the same as before at {fresh['label']}"


class WorkloadProbe:
    """One workload's view of the cache: see `search.Probe`."""

    def __init__(self, cache: MeasurementCache, case: BenchCase) -> None:
        self._cache, self._case = cache, case

    def time(self, point: int) -> float | None:
        settings = self._cache.settings
        return self._cache.record(point)["times"].get(settings.label(self._case), {}).get(settings.spec)

    def same_code(self, old: int, new: int) -> bool:
        return self._cache.record(old).get("code") == self._cache.record(new).get("code")

    def ratio(self, old: int, new: int) -> float | None:
        return cast(float | None, self._cache.compare(old, new, self._case, full=False).get("ratio"))

    def compare(self, old: int, new: int) -> ComparedCase:
        return cast(ComparedCase, self._cache.compare(old, new, self._case, full=True))
