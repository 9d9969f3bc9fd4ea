"""The validator's entry point."""

from __future__ import annotations

import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

from uniqbench.harness import candidates, machine, revisions
from uniqbench.harness.builds import BuildError
from uniqbench.harness.candidates import Candidate
from uniqbench.harness.formats.documents import Finding, Provenance, Verdicts
from uniqbench.harness.process.child import Child, Crashed
from uniqbench.harness.process.forkserver import ForkServer
from uniqbench.impls import availability, registry
from uniqbench.impls.capabilities import Implementation
from uniqbench.impls.contract import ALL_DTYPES, DEVICES
from uniqbench.impls.loading.signatures import STYLES

from . import document, operators
from .baseline import FileBaseline, check_adapter, review_against
from .cases.model import MODES, TAGS
from .execute import sanitizer, worker
from .execute.pool import Pool, PoolWorker, Task
from .execute.sandbox import LOAD_FACTOR
from .execute.shards import TargetRun
from .explain.findings import explain
from .operators import Definition
from .settings import DEFAULT_TIMEOUT, PROFILES, Filters, Settings, Target, UsageError

_BYTES_PER_JOB = 2**31
Review = Callable[[TargetRun, PoolWorker], Iterator[Finding]]
"""Explains a target's failures in the light of a baseline."""


class CaseProgress(NamedTuple):
    label: str
    """What is being worked on."""
    done: int
    total: int
    """Both count cases. The total grows as each operator's cases are planned."""


def validate(
    specs: Sequence[str | Candidate] | None = None,
    *,
    devices: Sequence[str] | None = None,
    ops: Sequence[str] | None = None,
    profile: str = "default",
    style: str = "torch",
    filters: Filters | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    strict: bool = False,
    fail_fast: bool = False,
    sanitize: bool = False,
    build: str | None = None,
    baseline: str | None = None,
    server: ForkServer | None = None,
    progress: Callable[[CaseProgress], None] | None = None,
    checkpoint: Callable[[Verdicts], None] | None = None,
) -> Verdicts:
    """Try each implementation in worker processes, and return the verdicts that `document` describes.

    The defaults are every registered implementation, device present and operator, and a new seed.
    A SPEC may end in `@REVISION`, built by the command `build`. `server` replaces the run's fork servers.
    `fail_fast` stops each implementation at its first failure. Raises UsageError if the run cannot start.
    `baseline`, a file of verdicts or a revision, excuses the failures that it has too.
    `sanitize` reruns a cross-section of the CUDA cases under compute-sanitizer.
    `checkpoint` gets the verdicts so far, marked incomplete: when an operator first fails or is finished,
    and before Ctrl-C or the loss of a worker ends the run.
    """
    if not timeout > 0 or (jobs is not None and jobs < 1):
        raise UsageError("the timeout and the number of jobs must be positive")
    file = FileBaseline(baseline) if baseline and os.path.isfile(baseline) else None
    if file and seed is None:
        seed = file.verdicts["seed"]
    fail_fast = fail_fast and not baseline  # the first failure may be an old one
    chosen = secrets.randbelow(10**6) if seed is None else seed
    settings = Settings(profile, chosen, filters or Filters(), timeout, strict, fail_fast, sanitize)
    devices = tuple(dict.fromkeys(devices or availability.devices()))
    try:
        definitions = list(dict.fromkeys(map(operators.get, ops or ())))
        check_usage(settings, devices, definitions, style)
        named = dict.fromkeys(
            specs or registry.default_specs(d.operator for d in definitions) or registry.names()
        )
        if build:
            revisions.start_run()
        tested = [candidates.resolve(each, build) if isinstance(each, str) else each for each in named]
        bases = _at_revision(tested, baseline, build) if baseline and not file else {}
    except ValueError as error:
        raise UsageError(str(error)) from error
    pool = Pool(jobs or default_jobs(), tested, style, server)
    run = ValidationRun(pool, settings, progress, checkpoint)
    specs_of_ops = [each.spec for each in definitions]
    try:
        with pool:
            run.load(tested, devices, specs_of_ops, style)
            run.try_cases()
            reviews = dict.fromkeys(run.runs, file.review) if file else {}
            for candidate, base in bases.items():
                reviews |= run.try_baseline(candidate, base, devices, specs_of_ops, style)
            run.explain_failures(reviews)
    except (KeyboardInterrupt, ChildProcessError):
        run.save()
        raise
    verdicts = run.verdicts(complete=True)
    if file:
        run.baseline_notes += file.notes(each for each in run.runs if each.tally.fails(strict))
    if baseline:
        mended = [finding for each in run.runs for finding in each.mended]
        verdicts["baseline"] = {"name": baseline, "mended": mended, "notes": run.baseline_notes}
    return verdicts


def _at_revision(
    tested: Sequence[Candidate], revision: str, build: str | None
) -> dict[Candidate, Candidate | BuildError]:
    bases: dict[Candidate, Candidate | BuildError] = {}
    for candidate in tested:
        try:
            bases[candidate] = candidates.resolve(f"{candidate.spec}@{revision}", build)
        except BuildError as error:
            bases[candidate] = error
        except ValueError as error:
            raise UsageError(f"--baseline {revision} is neither a file nor a revision: {error}") from None
    return bases


def default_jobs() -> int:
    return max(1, min(machine.usable_threads(), machine.free_memory() // _BYTES_PER_JOB, 16))


def check_usage(settings: Settings, devices: Sequence[str], ops: Sequence[Definition], style: str) -> None:
    filters = settings.filters
    tags = dict.fromkeys([*TAGS, *(family.__name__ for op in ops for family in op.families)])
    for what, names, known in (
        ("profile", [settings.profile], PROFILES),
        ("device", devices, DEVICES),
        ("style", [style], STYLES),
        ("dtype", filters.dtypes.only | filters.dtypes.skip, ALL_DTYPES),
        ("mode", filters.modes.only | filters.modes.skip, MODES),
        ("tag", filters.tags.only | filters.tags.skip, tags),
    ):
        if unknown := sorted(set(names) - set(known)):
            raise UsageError(f"no {what} named {unknown[0]!r}; choose from {', '.join(known)}")
    if settings.sanitize and "cuda" not in devices:
        raise UsageError("--sanitize checks CUDA kernels, and this run has no cuda device")
    if settings.sanitize and not shutil.which(sanitizer.PROGRAM):
        raise UsageError(f"--sanitize needs {sanitizer.PROGRAM}, from the CUDA Toolkit, on PATH")


def _describe(
    timeout: float, request: worker.LoadRequest, asked: tuple[Any, ...], child: Child
) -> Iterator[Any]:
    try:
        yield child.call(LOAD_FACTOR * timeout, worker.describe, request, *asked)
    except Crashed as error:
        yield ValueError(f"cannot import {request.candidate.label}: {error}")


@dataclass
class ValidationRun:
    """The steps of a validation: `load`, `try_cases` and `explain_failures`."""

    pool: Pool
    settings: Settings
    progress: Callable[[CaseProgress], None] | None = None
    checkpoint: Callable[[Verdicts], None] | None = None

    def __post_init__(self) -> None:
        self.start = time.monotonic()
        self.provenance = machine.describe()
        self.stopped_early = False
        self.implementations: dict[str, Implementation] = {}
        self.runs: list[TargetRun] = []
        self.baseline_notes: list[str] = []

    def save(self) -> None:
        if self.checkpoint and any(run.tally.outcomes for run in self.runs):
            self.checkpoint(self.verdicts(complete=False))

    def _report(self, label: str) -> None:
        done = sum(run.tally.outcomes.total() for run in self.runs)
        if self.progress:
            self.progress(CaseProgress(label, done, sum(run.tally.planned for run in self.runs)))

    def load(self, tested: list[Candidate], devices: Sequence[str], ops: Sequence[str], style: str) -> None:
        self._report("loading")
        only = ops[0] if len(ops) == 1 else None  # otherwise a plain function's name chooses
        describe = partial(_describe, self.settings.timeout)
        jobs = {c: partial(describe, worker.LoadRequest(c, only, style), (devices, ops)) for c in tested}
        described = dict(self.pool.run([Task(c, c, devices[0], job) for c, job in jobs.items()]))
        for candidate in jobs:
            if isinstance(error := described[candidate], ValueError):
                raise UsageError(str(error)) from error
            implementation, skips, version, files = described[candidate]
            self.implementations[candidate.label] = implementation
            for (device, op), skip in skips.items():
                target = Target(candidate, operators.get(op), device, implementation, version, skip)
                self.runs.append(TargetRun(target, self.settings))
                self.runs[-1].tally.files.update(files.items())
        self.provenance |= candidates.users_commit(
            c for c in tested if self.implementations[c.label].origin == "user"
        )

    def try_cases(self) -> None:
        costs = {run: run.target.definition.cost for run in self.runs if run.target.skip is None}
        size = self.pool.size
        runs = sorted(costs, key=lambda run: -costs[run])
        for run in runs:
            run.shards = min(size, max(1, round(2 * size * costs[run] / sum(costs.values()))))
        self._collect([run.task(run.run_shard, shard) for run in runs for shard in range(run.shards)])
        if not self.stopped_early:
            self._collect([run.task(run.run_sanitized, tool=tool) for run in runs for tool in run.sanitizers])
        if PROFILES[self.settings.profile].huge and not self.stopped_early:
            self._collect([run.task(run.run_shard, None) for run in runs], 1)

    def _collect(self, tasks: Sequence[Task], width: int | None = None) -> None:
        for run, tally in self.pool.run(tasks, width):
            if run.target.candidate in self.pool.cancelled:
                continue
            first_failure = tally.failures and not run.tally.failures
            run.tally.add(tally)
            if first_failure or run.finished:
                self.save()
            self._report("{implementation} {op} on {device}".format(**run.target.identity))
            if self.settings.fail_fast and tally.fails(self.settings.strict):
                self.stopped_early = True
                self.pool.cancel(run.target.candidate)

    def try_baseline(
        self,
        candidate: Candidate,
        base: Candidate | BuildError,
        devices: Sequence[str],
        ops: Sequence[str],
        style: str,
    ) -> dict[TargetRun, Review]:
        """Runs the cases on the candidate's baseline. One that cannot run excuses nothing."""
        earlier = ValidationRun(self.pool, self.settings, self.progress)
        try:
            if isinstance(base, BuildError):
                raise base
            earlier.load([base], devices, ops, style)
            earlier.try_cases()
            check_adapter(base, earlier.runs)
        except (UsageError, BuildError) as error:
            self.baseline_notes.append(f"it excuses nothing of {candidate.label}: {error}")
            return {}
        bases = {
            (run.target.device, run.target.definition): run for run in earlier.runs if not run.target.skip
        }
        return {
            run: partial(review_against, bases[key])
            for run in self.runs
            if run.target.candidate == candidate
            and (key := (run.target.device, run.target.definition)) in bases
        }

    def explain_failures(self, reviews: Mapping[TargetRun, Review]) -> None:
        if any(run.tally.failures for run in self.runs):
            self._report("shrinking the failures")
        tasks = []
        for run in self.runs:
            if run in reviews and not run.target.skip:
                tasks.append(run.task(reviews[run], run))
            elif run.tally.failures:
                tasks.append(run.task(explain, run.target, run.settings, run.tally.failures))
        for run, finding in self.pool.run(tasks):
            run.findings.append(finding)

    def verdicts(self, complete: bool) -> Verdicts:
        seconds = round(time.monotonic() - self.start, 1)
        summary = document.RunSummary(
            cast(Provenance, self.provenance), complete, self.stopped_early, seconds
        )
        return document.of_runs(self.runs, self.implementations, self.settings, summary)
