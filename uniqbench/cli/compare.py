"""`uniqbench compare`."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..benchmarks.compare.rules import Rules
from ..harness.formats.documents import Comparison
from ..harness.readers.options import ReadOptions
from . import _input
from ._selection import (
    OutputsOption,
    Selection,
    SizeOption,
    StyleOption,
    UnsortedOption,
    WorkloadOption,
    percent_option,
    seconds_option,
)
from ._shared import (
    INTERRUPTED,
    STDOUT,
    BuildOption,
    ConventionOption,
    DeviceOption,
    DimOption,
    InputOption,
    OpOption,
    Style,
    check_outputs,
    declare,
    failing_on,
    rewritable,
    write,
)

if TYPE_CHECKING:
    from ..benchmarks.timing.cases import BenchCase

Caches = enum.StrEnum("Caches", ("warm", "flushed"))
_SIDE = "A SPEC, or SPEC@REVISION. Without a revision, the working tree."


@_input.with_read_options
def command(
    base: Annotated[str, typer.Argument(help=f"Before. {_SIDE}")],
    new: Annotated[str, typer.Argument(help="After, in the same form.")],
    base_python: Annotated[str | None, typer.Option(metavar="PYTHON", help="BASE's interpreter.")] = None,
    new_python: Annotated[str | None, typer.Option(metavar="PYTHON", help="NEW's interpreter.")] = None,
    build: BuildOption = None,
    workload: WorkloadOption = None,
    size: SizeOption = None,
    input: InputOption = None,
    dim: DimOption = None,
    op: OpOption = None,
    outputs: OutputsOption = None,
    unsorted: UnsortedOption = False,
    device: DeviceOption = None,
    style: StyleOption = Style.torch,
    convention: ConventionOption = None,
    caches: Annotated[
        list[Caches] | None, typer.Option(help="Their state before each call. Default: warm.")
    ] = None,
    threshold: Annotated[float, percent_option("A slowdown past this exits 1.")] = 100 * Rules.threshold,
    noise: Annotated[float, percent_option("Stop once a ratio is known this well.")] = 100 * Rules.noise,
    budget: Annotated[float, seconds_option("Else stop a cell after this long.")] = Rules.budget,
    fail_on_noise: Annotated[
        bool, typer.Option("--fail-on-noise", help="Also exit 1 for a cell that stays too noisy.")
    ] = False,
    allow_new: Annotated[
        bool, typer.Option("--allow-new", help="If BASE's revision lacks the function, say so and exit 0.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Also profile both sides, and show what takes longer.")
    ] = False,
    timeout: Annotated[float, seconds_option("Kill a call that takes longer.")] = Rules.timeout,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the table for a pull request; - is stdout.")
    ] = None,
    json: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Store verdicts and raw samples; - is stdout.")
    ] = None,
    *,
    read_options: ReadOptions,
) -> None:
    """Tell whether NEW is faster or slower than BASE. A regression or a failure exits 1."""
    from ..benchmarks.compare.batch import BaseMissingError
    from ..benchmarks.compare.comparison import exit_status

    base, new = declare([base, new], convention)
    check_outputs({"--markdown": markdown, "--json": json}, input)
    selection = Selection(workload, size, input, dim, op, outputs, unsorted, device)
    with selection.cases([base, new], read_options) as chosen:
        op = op and chosen[0].op
        rules = Rules(threshold / 100, noise / 100, budget=budget, timeout=timeout, style=str(style), op=op)
        states = [str(state) for state in caches or [Caches.warm]]
        sides = [(base, base_python), (new, new_python)]
        with failing_on(ValueError, OSError, MemoryError):
            try:
                document = _compare(sides, build, chosen, states, rules, explain, json)
            except BaseMissingError as error:
                if not allow_new:
                    raise
                _report_missing_base(str(error), markdown)
                return
    _deliver(document, markdown, json)
    raise typer.Exit(exit_status(document, fail_on_noise) if document["complete"] else INTERRUPTED)


def _compare(
    named: Sequence[tuple[str, str | None]],
    build: str | None,
    cases: Sequence[BenchCase],
    caches: Sequence[str],
    rules: Rules,
    explain: bool,
    path: Path | None,
) -> Comparison:
    """The document, which is saved to `path` as cells finish. A run that is cut short keeps what it has."""
    from ..benchmarks.compare import batch, comparison
    from ..benchmarks.timing.manager import WorkerManager
    from ..harness import revisions
    from ..harness.candidates import resolve, stale_install
    from ..harness.formats import store

    def save() -> None:
        if path and rewritable(path):
            store.write(path, run.document())

    def progress(text: str) -> None:
        typer.echo(text, err=True)

    revisions.start_run()
    with WorkerManager() as manager:
        base, new = (batch.Side(resolve(text, build, python, in_place=False)) for text, python in named)
        run = comparison.ComparisonRun(manager, base, new, cases, caches, rules)
        with contextlib.suppress(KeyboardInterrupt):
            run.run(progress, save)
            run.profile(explain, progress)
        document = run.document()
    for side, about in ((base, document["base"]), (new, document["new"])):
        if remark := stale_install(side.candidate, about.get("files", {})):
            typer.echo(f"{side.candidate.label} {remark}", err=True)
    return document


def _report_missing_base(reason: str, markdown: Path | None) -> None:
    from ..validation.markdown import code
    from ..validation.text import printable

    typer.echo(f"Nothing was compared: {printable(reason)}", err=True)
    if markdown:
        write(markdown, f"**Nothing was compared:** {code(reason)}\n")


def _deliver(document: Comparison, markdown: Path | None, json: Path | None) -> None:
    from rich.console import Console

    from ..harness.formats import store
    from ..reports.summaries import comparison

    comparison.show(document, Console(stderr=STDOUT in (markdown, json)))
    if json:
        write(json, store.to_json(document))
    if markdown:
        write(markdown, comparison.markdown(document))
