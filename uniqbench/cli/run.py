"""`uniqbench run`: the main job."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..benchmarks.timing.settings import TimingSettings
from ..harness.formats.documents import Verdicts
from ..harness.readers.options import ReadOptions
from ..impls import registry
from ..impls.arrays import LIBRARIES
from ..validation.settings import UsageError
from . import _input, _progress, report, validate
from ._selection import Outputs, Selection, SizeOption, StyleOption, WorkloadOption
from ._shared import (
    DEFAULT_OUT,
    BuildOption,
    ConventionOption,
    DeviceOption,
    DimOption,
    ImplOption,
    InputOption,
    OpOption,
    OutOption,
    SpecArguments,
    Style,
    declare,
    devices,
    failing_on,
    resolve,
)

if TYPE_CHECKING:
    from ..benchmarks.timing.cases import BenchCase

_BRIEF = TimingSettings(budget=0.3)
_QUICK_IMPLEMENTATIONS = ("naive", "thrust", "xla", "tuned")


@dataclass(frozen=True)
class Plan:
    """What a run validates and times."""

    cases: list[BenchCase]
    specs: list[str]
    """If empty, the default implementations of the cases' operators."""
    ops: list[str] | None = None
    """The operators to validate. None for all that an implementation has."""
    with_stored_results: bool = True
    """Whether the report also shows the checkout's results."""
    note: str | None = None
    """What a quick run covers, for the summary and the report."""


@_input.with_read_options
def command(
    specs: SpecArguments = None,
    input: InputOption = None,
    dim: DimOption = None,
    out: OutOption = DEFAULT_OUT,
    impl: ImplOption = None,
    build: BuildOption = None,
    workload: WorkloadOption = None,
    size: SizeOption = None,
    op: OpOption = None,
    style: StyleOption = Style.torch,
    convention: ConventionOption = None,
    device: DeviceOption = None,
    full: Annotated[
        bool, typer.Option("--full", help="Every implementation and operator, on many more workloads.")
    ] = False,
    profile: Annotated[
        validate.ProfileName, typer.Option(help="How thoroughly to validate, as in `uniqbench validate`.")
    ] = validate.ProfileName["quick"],
    *,
    read_options: ReadOptions,
) -> None:
    """The main job: validate, benchmark, and write DIR/index.html.

    It makes a quick run, unless you pass --full or name an implementation, input, workload, size or operator.
    """
    from ..benchmarks.timing import cases

    named = declare([*(specs or ()), *(impl or ())], convention)
    selection = Selection(workload, size, input, dim, op, [Outputs.all] if input else None, False, device)
    with selection.cases(named, read_options) as chosen:
        settings = replace(_BRIEF, style=str(style), op=op and chosen[0].op)
        if input or workload or size or op:
            plan = Plan(chosen, named, ops=[case.op for case in chosen], with_stored_results=False)
        elif full or named:
            plan = Plan(cases.overview(devices(device)), named)
        else:
            plan = quick_plan(cases.quick(devices(device)))
        raise typer.Exit(_run(plan, named, build, profile.value, settings, out))


def quick_plan(cases: list[BenchCase]) -> Plan:
    """The baselines, `tuned`, and the stock libraries that have a backend for the cases' devices."""
    present = {case.device for case in cases}
    stock = [name for name in registry.STOCK if present & registry.get(name).backends.keys()]
    workloads = ", ".join(dict.fromkeys(case.workload for case in cases))
    note = (
        f"This quick run covers only the operator unique, timed on {workloads}. “uniqbench run --full” adds "
        "the other operators, workloads and sizes, and libraries such as pandas and polars."
    )
    return Plan(cases, [*_QUICK_IMPLEMENTATIONS, *stock], ops=[case.op for case in cases], note=note)


def _run(
    plan: Plan, named: list[str], build: str | None, profile: str, settings: TimingSettings, out: Path
) -> int:
    """Returns the exit status. `named` holds the implementations that the user chose."""
    from ..reports.conclusions import closing_lines
    from ..reports.html import page
    from ..reports.load import reference
    from . import _timing

    stem = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.getpid()}"
    verdicts_path = out / report.RUNS / f"{stem}-verdicts.json"
    timings_path = out / report.RUNS / f"{stem}-timings.json"
    with failing_on(OSError):
        page.target(out)
        verdicts_path.parent.mkdir(parents=True, exist_ok=True)

    candidates = resolve(plan.specs or registry.default_specs(case.operator for case in plan.cases), build)

    typer.secho("1/3 Validating", bold=True, err=True)
    with failing_on(UsageError, OSError):
        verdicts, stopped = validate.validate_and_save(
            verdicts_path,
            specs=candidates,
            devices=[case.device for case in plan.cases],
            ops=plan.ops,
            style=settings.style,
            profile=profile,
        )
    failed = _summarise(verdicts, named=bool(named))
    earlier = reference.sources() if plan.with_stored_results else []
    if stopped:
        report.write([verdicts_path, *earlier], out)
        return stopped

    typer.secho("2/3 Benchmarking", bold=True, err=True)
    timed = [candidate for candidate in candidates if named or _quick_to_time(candidate.spec)]
    stock = [name for case in plan.cases for name in case.operator.stock]
    if len(named) == 1 and named[0] not in stock and not registry.is_built_in(named[0]):
        timed += resolve(stock, None)  # a user's kernel alone would have nothing to be rated against
    timings, status = _timing.measure(plan.cases, timed, settings, timings_path, named=named, note=plan.note)
    _timing.show(timings, detail=False)

    typer.secho("3/3 Writing the report", bold=True, err=True)
    with _progress.showing(log_interval=math.inf) as update:
        update(0, 0, "drawing the plots")
        written = report.build([verdicts_path, timings_path, *earlier], out)
    if plan.note:
        typer.echo(f"\n{plan.note}")
    typer.echo("\n".join(["", *closing_lines([verdicts, timings]), f"Report: {written}"]))
    return 1 if failed else status


def _quick_to_time(name: str) -> bool:
    """A stock library that compiles for every shape would take most of the job's time."""
    if not registry.is_built_in(name) or (impl := registry.get(name)).origin != "library":
        return True
    return not any(LIBRARIES[backend.library].compiles_each_shape for backend in impl.backends.values())


def _summarise(verdicts: Verdicts, named: bool) -> bool:
    """Prints each failure. Returns true if one fails the run: a library's does only if the user named it."""
    from ..validation import text

    failing = text.failing(verdicts)
    for finding in failing:
        typer.echo(text.headline(finding))
    typer.echo(text.summary(verdicts) + ("; the report has the reproducers" if failing else ""))
    libraries = {entry["name"] for entry in verdicts["implementations"] if entry["origin"] == "library"}
    return any(named or finding["implementation"] not in libraries for finding in failing)
