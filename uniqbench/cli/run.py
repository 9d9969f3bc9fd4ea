"""`uniqbench run`: the main job."""

from __future__ import annotations

import os
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from ..benchmarks.timing.settings import TimingSettings
from ..harness.formats.documents import Verdicts
from ..harness.readers.options import ReadOptions
from ..impls import registry
from ..impls.arrays import LIBRARIES
from ..validation.settings import UsageError
from . import _input, report, validate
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
    *,
    read_options: ReadOptions,
) -> None:
    """The main job: validate, benchmark, and write DIR/index.html."""
    from ..benchmarks.timing import cases

    named = declare([*(specs or ()), *(impl or ())], convention)
    selection = Selection(workload, size, input, dim, op, [Outputs.all] if input else None, False, device)
    with selection.cases(named, read_options) as chosen:
        user_chose = bool(input or workload or size or op)
        settings = replace(_BRIEF, style=str(style), op=op and chosen[0].op)
        to_run = chosen if user_chose else cases.overview(devices(device))
        raise typer.Exit(_run(to_run, user_chose, named, build, settings, out))


def _run(
    chosen: list[BenchCase],
    user_chose: bool,
    named: list[str],
    build: str | None,
    settings: TimingSettings,
    out: Path,
) -> int:
    """Returns the exit status. `user_chose` is false if the cases are the default overview."""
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

    candidates = resolve(named or _timing.default_specs(chosen), build)

    typer.secho("1/3 Validating", bold=True, err=True)
    with failing_on(UsageError, OSError):
        verdicts, stopped = validate.validate_and_save(
            verdicts_path,
            specs=candidates,
            devices=[case.device for case in chosen],
            ops=[case.op for case in chosen] if user_chose else None,
            style=settings.style,
            profile="quick",
        )
    failed = _summarise(verdicts, named=bool(named))
    earlier = [] if user_chose else reference.sources()
    if stopped:
        report.write([verdicts_path, *earlier], out)
        return stopped

    typer.secho("2/3 Benchmarking", bold=True, err=True)
    timed = [candidate for candidate in candidates if named or _quick_to_time(candidate.spec)]
    stock = [name for case in chosen for name in case.operator.stock]
    if len(named) == 1 and named[0] not in stock and not registry.is_built_in(named[0]):
        timed += resolve(stock, None)  # a user's kernel alone would have nothing to be rated against
    timings, status = _timing.measure(chosen, timed, settings, timings_path, named=named)
    _timing.show(timings, detail=False)

    typer.secho("3/3 Writing the report", bold=True, err=True)
    written = report.build([verdicts_path, timings_path, *earlier], out)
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
